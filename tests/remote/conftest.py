import os
import uuid
from dataclasses import dataclass
from importlib.util import find_spec

import polars as pl
import pytest

import servers
from jaccal.places import retries


def running(kind, library, missing):
    """Without the server the tests are skipped, but never in CI."""
    if not (kind.programs() and find_spec(library)):
        assert not os.environ.get("CI"), missing
        pytest.skip(missing)
    with kind.running() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    missing = "PostgreSQL, or the extra `postgres`, is not installed"
    yield from running(servers.Postgres, "adbc_driver_postgresql", missing)


@pytest.fixture(scope="session")
def s3():
    missing = "SeaweedFS's `weed`, or the extra `s3`, is not installed"
    yield from running(servers.S3, "s3fs", missing)


@pytest.fixture(autouse=True)
def _no_long_waits(monkeypatch):
    monkeypatch.setattr(retries, "SECONDS", [0.01] * 3)


@dataclass
class Database:
    server: servers.Postgres
    name: str

    @property
    def url(self):
        return self.server.url(self.name)

    def sql(self, statements, **options):
        return self.server.sql(self.name, statements, **options)

    def load(self, table, frame):
        self.server.load(self.name, table, frame)

    def read(self, table):
        return pl.read_csv(
            self.sql(f"COPY {table} TO STDOUT CSV HEADER").encode(), infer_schema=False
        )


@pytest.fixture
def database(postgres):
    postgres.sql("postgres", f"CREATE DATABASE {(name := f'd{uuid.uuid4().hex}')}")
    return Database(postgres, name)


class Bucket:
    def __init__(self, client):
        self.client, self.name = client, f"b{uuid.uuid4().hex}"
        self.url = f"s3://{self.name}"
        client.create_bucket(Bucket=self.name)

    def put(self, key, content):
        content = content.write_csv() if isinstance(content, pl.DataFrame) else content
        self.client.put_object(Bucket=self.name, Key=key, Body=content)

    def get(self, key):
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def keys(self):
        return [o["Key"] for o in self.client.list_objects_v2(Bucket=self.name).get("Contents", [])]


@pytest.fixture
def bucket(s3, monkeypatch):
    for name, value in s3.environment.items():
        monkeypatch.setenv(name, value)
    return Bucket(s3.client())
