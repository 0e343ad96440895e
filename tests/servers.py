"""A real PostgreSQL and a real S3 server, each on loopback and in a folder of its own."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

PASSWORD = "marked-P@ss/w0rd"
S3_KEY, S3_SECRET = "made-up-key", "marked-s3-secret"


def free_ports(count):
    with ExitStack() as stack:
        listeners = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]


class Server:
    """It runs in a process group of its own, so that a kill takes all of it."""

    user = None

    @classmethod
    @contextmanager
    def running(cls):
        with tempfile.TemporaryDirectory() as folder:
            server = cls(Path(folder)).start()
            try:
                yield server
            finally:
                server.kill()

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                self.command,
                stdout=log,
                stderr=log,
                user=self.user,
                cwd=self.folder,
                start_new_session=True,
            )
        deadline = time.monotonic() + 120
        while not self.answers():
            assert self.process.poll() is None, (self.folder / "log").read_text()[-2000:]
            assert time.monotonic() < deadline, "the server did not start"
            time.sleep(0.2)
        return self

    def kill(self):
        import psutil

        family = psutil.Process(self.process.pid).children(recursive=True)
        os.killpg(self.process.pid, signal.SIGKILL)
        for child in family:  # PostgreSQL's each have a group of their own.
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self.process.wait()
        psutil.wait_procs(family, timeout=3)


class Postgres(Server):
    @staticmethod
    def programs():
        found = shutil.which("initdb") or max(
            Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
        )
        return found and Path(found).resolve().parent

    def __init__(self, folder):
        self.folder, (self.port,), programs = folder, free_ports(1), self.programs()
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:  # It refuses to run as root.
            self.user = "nobody"
            shutil.chown(folder, "nobody")
        made = [programs / "initdb", "data", "-U", "analyst", "--pwfile", "password", "-E", "UTF8"]
        made += ["-A", "scram-sha-256", "--no-locale", "--no-sync"]
        subprocess.run(made, check=True, capture_output=True, user=self.user, cwd=folder)
        self.command = [
            programs / "postgres",
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-k",
            "",
            "-p",
            str(self.port),
        ]

    def url(self, database="postgres", user="analyst", password=PASSWORD):
        secret = f":{quote(password, safe='')}" if password else ""
        return f"postgresql://{user}{secret}@127.0.0.1:{self.port}/{database}"

    def psql(self, database, *words, user="analyst", **options):
        command = [
            self.programs() / "psql",
            "-XqAt",
            "-v",
            "ON_ERROR_STOP=1",
            self.url(database, user),
            *words,
        ]
        return subprocess.run(command, capture_output=True, text=True, **options)

    def sql(self, database, statements, **options):
        """Run statements through psql, which shares no code with jaccal's driver."""
        done = self.psql(database, input=statements, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def load(self, database, table, frame):
        columns = ", ".join(f'"{name}" text' for name in frame.columns)
        self.sql(
            database,
            f"CREATE TABLE {table} ({columns}); "
            f"COPY {table} FROM STDIN CSV HEADER;\n{frame.write_csv()}\\.\n",
        )

    def answers(self):
        return self.psql("postgres", "-c", "SELECT 1").returncode == 0


class S3(Server):
    @staticmethod
    def programs():
        return shutil.which("weed")

    def __init__(self, folder):
        self.folder, ports = folder, iter(free_ports(8))
        rights = {"name": "analyst", "actions": ["Admin", "Read", "Write", "List"]}
        rights["credentials"] = [{"accessKey": S3_KEY, "secretKey": S3_SECRET}]
        (folder / "s3.json").write_text(json.dumps({"identities": [rights]}))
        self.command = [
            self.programs(),
            "server",
            f"-dir={folder}",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
        ]
        self.command += [
            "-s3",
            "-s3.config=s3.json",
            "-master.telemetry=false",
            "-s3.port.iceberg=0",
        ]
        self.command += ["-volume.max=200", "-master.volumeSizeLimitMB=64", "-master.raftHashicorp"]
        for part in ("master", "volume", "filer", "s3"):
            port = next(ports)
            self.command += [f"-{part}.port={port}", f"-{part}.port.grpc={next(ports)}"]
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": S3_KEY,
            "AWS_SECRET_ACCESS_KEY": S3_SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }

    def client(self):
        import botocore.config
        import botocore.session

        config = botocore.config.Config(retries={"total_max_attempts": 1}, proxies={})
        endpoint = self.environment["AWS_ENDPOINT_URL"]
        return botocore.session.get_session().create_client(
            "s3", "us-east-1", None, False, None, endpoint, S3_KEY, S3_SECRET, config=config
        )

    def answers(self):
        with suppress(Exception):
            client = self.client()
            if not any(b["Name"] == "ready" for b in client.list_buckets()["Buckets"]):
                client.create_bucket(Bucket="ready")
            return bool(client.put_object(Bucket="ready", Key="probe", Body=b"x" * 5000))
        return False
