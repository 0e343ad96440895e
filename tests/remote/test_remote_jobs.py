import hashlib
import io
import json
from pathlib import Path
from urllib.parse import quote

import polars as pl
import pytest

from servers import PASSWORD, S3_SECRET
from support import clean, finish, hide, read, start, stored_text, survey, write

pytestmark = pytest.mark.usefixtures("stored")
MASKED = hide(survey(80, 5))
KINDS = "disk", "bucket", "database"


def job(source, target, more=""):
    write("book.toml", 'id = "id"')
    return write(
        "job.toml",
        f'{source}\n{target}\ncodebook = "book.toml"\nfill = "draw"\nsettle_seconds = 0\n{more}',
    )


@pytest.mark.parametrize("target", KINDS)
@pytest.mark.parametrize("source", KINDS)
def test_a_job_from_each_to_each_gives_the_values_of_a_local_run(
    cli, bucket, database, source, target
):
    expected = clean(MASKED, fill="draw", blank_respondents="leave")
    (
        write("drop/wave.csv", MASKED),
        bucket.put("drop/wave.csv", MASKED),
        database.load("wave", MASKED),
    )
    sources = {
        "disk": 'input = "drop/*.csv"',
        "bucket": f'input = "{bucket.url}/drop/*.csv"',
        "database": f'input = "{database.url}"\nfile.table = "wave"',
    }
    targets = {
        "disk": 'output = "clean/{stem}.csv"',
        "bucket": f'output = "{bucket.url}/clean/{{stem}}.csv"',
        "database": f'output = "{database.url}"\noutput_table = "clean.{{stem}}"',
    }
    words = "impute", "--job", job(sources[source], targets[target]), "--json"
    assert len(json.loads(cli(*words).out)["cleaned"]) == 1
    if target == "database":
        table, flags = database.read("clean.wave"), database.read("clean.wave_flags")
        manifest = json.loads(database.sql("TABLE clean.wave_manifest"))
    else:
        get = bucket.get if target == "bucket" else lambda key: Path(key).read_bytes()
        table, flags = (read(io.BytesIO(get(f"clean/wave{end}.csv"))) for end in ("", ".flags"))
        manifest = json.loads(get("clean/wave.manifest.json"))
        assert manifest["output"]["sha256"] == hashlib.sha256(get("clean/wave.csv")).hexdigest()
    numbers = {"probability": pl.Float64}
    assert table.equals(expected.table) and flags.cast(numbers).equals(expected.flags.cast(numbers))
    assert manifest["counts"]["filled"] == expected.summary.filled
    assert len(json.loads(cli(*words).out)["skipped"]) == 1
    if source == target == "database":
        for edit in (
            "DELETE FROM clean.wave_flags WHERE id = 'r3'; DELETE FROM clean.wave WHERE id = 'r3'",
            "UPDATE wave SET q0 = 'new' WHERE id = 'r0'",
        ):
            database.sql(edit)
            assert len(json.loads(cli(*words).out)["cleaned"]) == 1


@pytest.mark.usefixtures("server")
def test_no_password_is_written_anywhere(bucket, database, prefect_home):
    database.load("wave", MASKED)
    raw = database.url.replace(quote(PASSWORD, safe=""), PASSWORD)
    keyed = f"{database.server.url(database.name, password='')}?password={quote(PASSWORD, safe='')}"
    job(
        f'input = "{raw}"\nfile.table = "wave"',
        f'output = "{bucket.url}/o.csv"',
        'report = "r.html"',
    )
    into = "-o", keyed, "--output-table", "clean", "--method", "mode"
    said = [
        *finish(start("impute", "--job", "job.toml", "--json")),
        *finish(start("impute", database.url, "--table", "wave", *into, "--report", "s.html")),
        *finish(start("impute", raw, "--query", "SELECT nope", "-o", "o.csv"), 2),
        *finish(
            start("impute", database.url + "&sslmode=odd", "--table", "wave", "-o", "o.csv"), 2
        ),
        *finish(start("check", "in.csv", database.url), 2),
        *finish(start("status", "job.toml", "--json")),
        *finish(start("runs", "--json")),
    ]
    from jaccal.flows import impute_flow

    impute_flow(Path(database.url), "api.csv", {"file": {"table": "wave"}, "method": "mode"})
    Path("job.toml").unlink()
    files = [
        path for folder in (Path(), prefect_home) for path in folder.rglob("*") if path.is_file()
    ]
    written = [
        *map(str.encode, said),
        *(path.read_bytes() for path in files),
        *map(bucket.get, bucket.keys()),
    ]
    written.append(stored_text("jaccal.duckdb").encode())
    assert any(
        f"analyst@127.0.0.1:{database.server.port}".encode() in path.read_bytes()
        for path in prefect_home.glob("*.db*")
    )
    for secret in (PASSWORD[:8], PASSWORD[-4:], S3_SECRET):
        assert not any(secret.encode() in content for content in written), secret
