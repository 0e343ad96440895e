import csv
import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

from jaccal.imputation import budget
from jaccal.publishing import loading
from support import clean, hide, survey, write

pytestmark = pytest.mark.slow
MASKED = hide(survey(60, 4))
QUICK = "--method", "mode", "--direct"


def into(database, table="clean"):
    return "-o", database.url, "--output-table", table


def test_types_and_values_come_back_as_they_were(cli, database):
    database.sql("""
        CREATE TYPE mood AS ENUM ('sad', 'glad');
        CREATE TABLE raw (
            id int PRIMARY KEY, mood mood, price numeric(6, 2), code varchar(3), ok boolean,
            day date, ever date, moment timestamptz, naive timestamp(3), span interval, at time,
            uid uuid, doc jsonb, tags text[], raw bytea, big bigint, share real, note text
        );
        INSERT INTO raw SELECT n, CASE WHEN n % 5 > 0 THEN 'glad' END::mood,
            CASE WHEN n % 7 > 0 THEN 1.5 END, 'a', true, date '2020-01-01' + n, 'infinity',
            '2020-01-01 10:00:00.123456+02', '2020-01-01 10:00:00.5', '1 mon 40:00', '24:00',
            gen_random_uuid(), jsonb_build_object('n', n), ARRAY['a,b', NULL, n::text], '\\x00ff',
            9007199254740993, 0.1, CASE WHEN n > 1 THEN repeat('é"', n) ELSE '' END
        FROM generate_series(40, 1, -1) n;
    """)
    write("book.toml", "\n".join(f'questions.{n}.kind = "ignore"' for n in ("note", "raw")))
    cli(
        "impute", database.url, "--table", "RAW", *into(database), "--codebook", "book.toml", *QUICK
    )
    types = "SELECT format_type(atttypid, atttypmod) FROM pg_attribute "
    types += "WHERE attrelid = '{}'::regclass ORDER BY attnum"
    assert database.sql(types.format("clean")) == database.sql(types.format("raw"))
    database.sql("UPDATE raw SET mood = 'glad', price = 1.5")
    assert database.sql("TABLE clean") == database.sql("TABLE raw ORDER BY id")
    assert database.read("clean_flags").height == 8 + 5
    cli("impute", database.url, "--table", "raw", "-o", "out.parquet", *QUICK)
    assert pl.read_parquet("out.parquet").schema["day"] == pl.Date


def test_grants_and_views_go_on_working_and_an_early_reader_keeps_its_rows(cli, database):
    write("in.csv", MASKED)
    cli("impute", "in.csv", *into(database, "mart.clean"), *QUICK)
    database.sql(f"""
        CREATE ROLE r{database.name}; GRANT SELECT ON mart.clean TO r{database.name};
        CREATE VIEW seen AS SELECT id FROM mart.clean;
    """)
    psql = [database.server.programs() / "psql", "-XqAt", database.url]
    with subprocess.Popen(psql, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as early:
        print("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1;", file=early.stdin, flush=True)
        assert early.stdout.readline() == "1\n"
        cli(
            "impute",
            write("in.csv", MASKED[:40].with_columns(new=pl.col("q0"))),
            *into(database, "mart.clean"),
            *QUICK,
        )
        assert early.communicate("SELECT count(*) FROM seen;")[0] == "60\n"
    assert database.sql("SELECT count(*) FROM seen") == "40\n"
    assert (
        database.sql(f"SELECT has_table_privilege('r{database.name}', 'mart.clean', 'SELECT')")
        == "t\n"
    )
    assert database.read("mart.clean").columns[-1] == "new"


def test_a_value_that_does_not_fit_leaves_the_table_and_its_flags_as_they_were(cli, database):
    cli("impute", write("in.csv", MASKED), *into(database), *QUICK)
    database.sql("ALTER TABLE clean_flags ALTER id TYPE varchar(3)")
    before = database.sql("TABLE clean; TABLE clean_flags")
    write("in.csv", MASKED.with_columns(id="long-" + pl.col("id")))
    assert "too long" in cli("impute", "in.csv", *into(database), *QUICK, status=2).err
    assert database.sql("TABLE clean; TABLE clean_flags") == before


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (("--table", "raw"), "public.RAW"),
        (("--table", "seen"), "raw"),
        (("--query", "SELECT * FROM seen WHERE id > 'r';"), "raw"),
        (("--table", "raw"), "seen"),
        (("--table", "x_flags"), "x"),
    ],
)
def test_the_input_is_never_replaced(cli, database, source, target):
    database.load("raw", MASKED)
    database.sql("CREATE VIEW seen AS TABLE raw; CREATE TABLE x_flags AS TABLE raw")
    alias = database.url.replace("127.0.0.1", "localhost")
    said = cli("impute", alias, *source, *into(database, target), *QUICK, status=2).err
    assert "would replace a view, or what is read" in said
    assert database.read("raw").equals(MASKED)


def test_names_and_answers_stay_data(cli, database):
    database.sql("CREATE TABLE bystander (n int)")
    evil, long = (
        'x"); DROP TABLE bystander; -- $1 ?',
        "How much do you agree with this very long wording " * 2,
    )
    table = MASKED.rename({"q0": evil, "q1": f"{long}a", "q2": f"{long}b", "q3": "ctid"})
    table = table.with_columns(pl.col(evil) + "'); DROP TABLE bystander; --")
    said = cli("impute", write("in.csv", table), *into(database, evil), *QUICK).out
    assert "PostgreSQL cannot take these names" in said
    cli("impute", database.url, "--table", evil, "-o", "back.csv", *QUICK)
    back = pl.read_csv("back.csv", infer_schema=False)
    assert back.rows() == clean(table, method="mode").table.rows()
    assert next(csv.reader(Path("back.csv").read_text().splitlines()))[1] == evil
    query = "WITH gone AS (DELETE FROM bystander RETURNING n) TABLE gone"
    cli("check", database.url, "--query", query, status=2)
    assert database.sql("SELECT count(*) FROM bystander") == "0\n"


def test_every_command_reads_a_table_or_a_query(cli, database):
    database.load("raw", MASKED)
    query = database.url, "--query", "SELECT id, q0, q1 FROM raw -- the first two"
    assert json.loads(cli("check", *query, "--json").out)["questions"] == 2
    cli("codebook", *query, "-o", "book.toml")
    cli("similarity", *query, "--top", 2, *into(database, "near"), "--direct")
    assert database.read("near").height == 120
    cli("classify", *query, "--label", "q0", *into(database, "labelled"), *QUICK)
    cli("impute", *query, "--imputations", 2, *into(database, "many"), *QUICK)
    assert "q0" in cli("pool", database.url, "q0", "--table", "many").out


def test_a_table_in_pieces_goes_both_ways(cli, database, monkeypatch):
    monkeypatch.setattr(budget, "PER_ANY_CELL", 10**6)
    monkeypatch.setattr(budget, "LEAST_PIECE_ROWS", 100)
    database.load("raw", table := hide(survey(900, 6)))
    said = cli("impute", database.url, "--table", "raw", *into(database), *QUICK).out
    expected = clean(table, method="mode")
    assert "pieces" in said and database.read("clean").equals(expected.table)
    assert database.read("clean_flags")[:, :4].equals(expected.flags[:, :4])


def test_faults_have_their_status_and_their_remedy(cli, database, monkeypatch):
    server, read = database.server, ("--table", "raw")
    database.load("raw", MASKED)
    for url in (
        server.url(password="wrong-one"),
        server.url(user="other", password=""),
        server.url("absent"),
    ):
        said = cli("check", url, *read, status=2).err
        assert "PGPASSWORD" in said and "wrong-one" not in said
    assert "Did you mean 'raw'?" in cli("check", database.url, "--table", "rav", status=2).err
    assert "--table or --query" in cli("check", database.url, status=2).err
    assert "nope" in cli("check", database.url, "--query", "SELECT nope", status=2).err
    assert (
        "--output-table" in cli("impute", write("in.csv", MASKED), "-o", database.url, status=2).err
    )
    assert "63 bytes" in cli("impute", "in.csv", *into(database, "n" * 60), status=2).err
    wide = write("wide.csv", pl.DataFrame({f"c{n}": ["a", None] for n in range(1601)}))
    assert "1,600" in cli("impute", wide, *into(database), *QUICK, status=2).err
    absent = database.url.replace(str(server.port), "1")
    assert "tried 4 times" in cli("check", absent, *read, status=75).err
    monkeypatch.setitem(sys.modules, "adbc_driver_postgresql", None)
    assert "'.[postgres]'" in cli("check", database.url, *read, status=2).err


def test_the_password_may_come_from_the_environment(cli, database, monkeypatch):
    database.load("raw", MASKED)
    database.sql(f"CREATE ROLE u{database.name} LOGIN SUPERUSER PASSWORD 'from-there'")
    monkeypatch.setenv("PGPASSWORD", "from-there")
    cli("check", database.server.url(database.name, f"u{database.name}", ""), "--table", "raw")


def test_a_connection_that_drops_while_publishing_is_made_again(cli, database, monkeypatch):
    real, calls = loading._insert, []

    def dropping(*words):
        calls.append(None)
        if len(calls) == 2:
            database.sql(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid != pg_backend_pid()"
            )
            assert database.sql("SELECT to_regclass('clean')") == "\n"
        return real(*words)

    monkeypatch.setattr(loading, "_insert", dropping)
    assert "Trying again" in cli("impute", write("in.csv", MASKED), *into(database), *QUICK).err
    assert database.read("clean").equals(clean(Path("in.csv").read_text(), method="mode").table)


def test_a_banner_comes_from_a_table_with_its_flags_and_goes_to_a_table_or_a_bucket(
    cli, database, bucket
):
    cli("impute", write("in.csv", MASKED), *into(database), *QUICK)
    words = database.url, "q0", "--table", "clean"
    for command in "table", "pool":
        assert "filled only once" in cli(command, *words, *into(database, f"of_{command}")).err
    assert database.read("of_table")["estimate"].equals(database.read("of_pool")["estimate"])
    answered = MASKED.filter(pl.any_horizontal(pl.exclude("id").is_not_null()))
    assert float(database.read("of_table")["filled"][0]) == answered["q0"].is_null().mean()
    cli("table", *words, "-o", f"{bucket.url}/banner.xlsx")
    assert bucket.get("banner.xlsx").startswith(b"PK")
