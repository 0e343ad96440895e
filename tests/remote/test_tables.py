"""Each way of writing a table, in PostgreSQL and in DuckDB, among other people's tables."""

import json
from pathlib import Path

import duckdb
import polars as pl
import pytest

from support import hide, read, survey, write

EVERYONE = hide(survey(90, 4))
FIRST, SECOND = EVERYONE[:50], EVERYONE[50:]
QUICK = "--method", "mode", "--direct"
MODES = "replace", "merge", "append"


class DuckDB:
    url = "db.duckdb"

    def sql(self, statements):
        with duckdb.connect(self.url) as connection:
            return "".join(
                f"{'|'.join(map(str, r))}\n" for r in connection.execute(statements).fetchall()
            )

    def read(self, table):
        self.sql(f"COPY {table} TO 'copy.csv'")
        return read("copy.csv")


@pytest.fixture(params=["duckdb", pytest.param("postgres", marks=pytest.mark.slow)])
def either(request):
    return DuckDB() if request.param == "duckdb" else request.getfixturevalue("database")


@pytest.fixture
def load(cli, either):
    def call(name, frame, mode, *more, status=0):
        into = "-o", either.url, "--output-table", "clean", "--write", mode
        return cli("impute", write(name, frame), *into, *QUICK, *more, status=status)

    return call


def assert_flags_follow(database, *key):
    """Each fill that the flags list stands in the table, once."""
    table, flags = database.read("clean"), database.read("clean_flags").drop_nulls("value")
    table = table.rename({"jaccal_row": "id"}, strict=False)
    cells = table.unpivot(index=["id", *key], variable_name="question")
    on = ["id", *key, "question"]
    assert (
        not flags.select(on).is_duplicated().any()
        and not table.select("id", *key).is_duplicated().any()
    )
    assert flags.join(cells, [*on, "value"], "anti").is_empty()
    return flags.height


def gaps(*frames):
    return sum(frame.null_count().sum_horizontal().item() for frame in frames)


def corrected(frame):
    """The first respondent's gaps are answered, and the last respondent is taken out."""
    first = pl.int_range(pl.len()) == 0
    return frame.with_columns(
        pl.when(first).then(pl.lit(f"a{n}")).otherwise(f"q{n}").alias(f"q{n}") for n in range(4)
    )[:-1]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("mode", MODES[1:])
def test_nights_gather_and_neither_a_retry_nor_a_correction_doubles_a_row(either, load, mode):
    key = ["jaccal_input"] * (mode == "append")
    for name, frame in [
        ("a.csv", FIRST),
        ("b.csv", SECOND),
        ("b.csv", SECOND),
        ("again.csv", FIRST),
    ]:
        load(name, frame, mode)
    assert sorted(either.read("clean")["id"]) == sorted(EVERYONE["id"])
    assert assert_flags_follow(either, *key) == gaps(EVERYONE)
    load("b.csv", corrected(SECOND), mode)
    found, stays = either.read("clean"), SECOND[-1:] if mode == "merge" else SECOND[:0]
    assert found.height == 89 + stays.height
    assert found.filter(id="r50").row(0)[1:5] == ("a0", "a1", "a2", "a3")
    assert assert_flags_follow(either, *key) == gaps(FIRST, corrected(SECOND), stays)


@pytest.mark.slow
def test_append_keeps_other_people_who_have_the_same_ids_or_the_same_files_name(either, load):
    load("today.csv", FIRST, "append")
    load("today.csv", SECOND, "append")
    load("other.csv", hide(survey(50, 4, seed=5), seed=6), "append")
    load("today.csv", corrected(SECOND), "append")
    assert either.read("clean").height == 50 + 39 + 50
    assert_flags_follow(either, "jaccal_input")
    assert "max_row_loss" in load("today.csv", SECOND[:3], "append", status=3).err
    assert either.read("clean").height == 139
    load("today.csv", SECOND[:3], "append", "--accept-changes")
    assert either.read("clean").height == 103


def test_without_ids_append_goes_by_the_file_and_merge_is_refused(either, load):
    first, second = FIRST.drop("id"), SECOND.drop("id")
    assert "Name it with --id" in load("a.csv", first, "merge", status=2).err
    for name, frame in [("a.csv", first), ("b.csv", second), ("a.csv", corrected(first))]:
        load(name, frame, "append")
    assert either.read("clean").height == 89
    assert assert_flags_follow(either, "jaccal_input") == gaps(corrected(first), second)
    assert "name of its own" in load("b.csv", first.reverse()[:40], "append", status=3).err


def test_imputations_merge_copy_by_copy(either, load):
    for name, frame, copies in [("a.csv", FIRST, 3), ("b.csv", SECOND, 2), ("a.csv", FIRST, 2)]:
        load(name, frame, "merge", "--imputations", copies)
    assert either.read("clean").height == 180
    assert assert_flags_follow(either, "imputation") == 2 * gaps(EVERYONE)


def test_a_foreign_key_stands_under_merge_and_refuses_replace(either, load):
    either.sql(
        "CREATE TABLE clean (id text PRIMARY KEY, q0 text, note text); "
        "INSERT INTO clean VALUES ('r0', 'old', 'mine'); "
        "CREATE TABLE coding (id text REFERENCES clean); INSERT INTO coding VALUES ('r0')"
    )
    assert "--write merge" in load("a.csv", FIRST, "replace", status=2).err
    load("a.csv", corrected(FIRST), "merge")
    assert either.sql("SELECT q0, note FROM clean JOIN coding USING (id)") == "a0|mine\n"


def test_a_strangers_table_or_file_is_not_taken_for_the_flags(cli, either, load):
    either.sql(
        "CREATE TABLE clean_flags (id int, note text); INSERT INTO clean_flags VALUES (1, 'hm')"
    )
    assert "holds something else" in load("a.csv", FIRST, "merge", status=2).err
    load("a.csv", FIRST, "merge", "--flags", "flags.csv")
    load("a.csv", FIRST, "replace", "--no-flags")
    assert either.sql("TABLE clean_flags") == "1|hm\n"
    notes = write("out.flags.csv", "id,reviewer\nr1,somebody\n")
    assert "holds something else" in cli("impute", "a.csv", "-o", "out.csv", *QUICK, status=2).err
    assert "somebody" in notes.read_text() and not Path("out.csv").exists()


def test_flags_of_ours_never_outlive_their_rows(either, load):
    load("a.csv", FIRST, "merge")
    load("b.csv", SECOND, "replace", "--no-flags")
    assert either.read("clean_flags").is_empty() and either.read("clean").height == 40


def test_headers_find_their_columns_and_no_value_is_cut_to_fit(either, load):
    either.sql("CREATE TABLE clean (id text, q0 text, sent_on date, price numeric(6, 1))")
    table = FIRST.rename({"q0": "Q0"}).with_columns(
        **{"Sent On": pl.lit("2026-01-02"), "price": 1.5}
    )
    load("a.csv", table, "merge")
    found = either.read("clean")
    assert found.columns == ["id", "q0", "sent_on", "price", "q1", "q2", "q3"]
    assert not any(column.has_nulls() for column in found)
    for change in ({"Sent On": pl.lit("2026-01-02 10:30")}, {"price": 1.25}):
        assert (
            "would cut or round"
            in load("a.csv", table.with_columns(**change), "merge", status=2).err
        )
    assert either.read("clean").equals(found)


def test_a_trigger_of_duckdbs_that_writes_elsewhere_is_refused(cli):
    (database := DuckDB()).sql(
        "CREATE TABLE clean (id text); CREATE TABLE audit (n int); "
        "CREATE TRIGGER t AFTER INSERT ON clean FOR EACH STATEMENT INSERT INTO audit VALUES (1)"
    )
    into = "-o", database.url, "--output-table", "clean", "--write", "append"
    assert "changes audit" in cli("impute", write("a.csv", FIRST), *into, *QUICK, status=2).err


def function(name, body, returns="trigger"):
    return f"CREATE FUNCTION {name}() RETURNS {returns} LANGUAGE plpgsql AS $$BEGIN {body}; END$$;"


def on_every_change(body):
    fired = "AFTER INSERT OR UPDATE OR DELETE ON clean FOR EACH ROW"
    declared = function("fired", f"{body}; RETURN NULL")
    return f"{declared} CREATE TRIGGER t {fired} EXECUTE FUNCTION fired()"


KEY = "ALTER TABLE other ADD FOREIGN KEY ({}) REFERENCES clean ({}) ON {}"
ACTIONS = "CASCADE", "SET NULL", "SET DEFAULT", "RESTRICT", "NO ACTION"
# What else there is, and the ways of writing that can still be carried out.
NEIGHBOURS = {
    **{f"delete {a}": (KEY.format("id", "id", f"DELETE {a}"), ["merge"]) for a in ACTIONS},
    **{f"update {a}": (KEY.format("q0", "q0", f"UPDATE {a}"), []) for a in ACTIONS},
    "trigger": (on_every_change("DELETE FROM other"), []),
    "hidden trigger": (
        function("hidden", "TRUNCATE other", "void") + on_every_change("PERFORM hidden()"),
        [],
    ),
    "harmless trigger": (on_every_change("PERFORM count(*) FROM other"), MODES),
    "rule": ("CREATE RULE r AS ON INSERT TO clean DO ALSO UPDATE other SET id = NULL", []),
    "views": ("CREATE VIEW v AS TABLE clean; CREATE MATERIALIZED VIEW m AS TABLE clean", MODES),
    "heir": ("ALTER TABLE other ALTER id SET NOT NULL, INHERIT clean", MODES),
    "flags": ("CREATE TABLE clean_flags AS TABLE other", []),
}


@pytest.mark.slow
@pytest.mark.parametrize("neighbour", NEIGHBOURS)
def test_every_other_table_is_unchanged_after_each_way_of_writing(cli, database, neighbour):
    (sql, possible), ids = (
        NEIGHBOURS[neighbour],
        ", ".join(f"('r{n}', 'old{n}')" for n in range(50)),
    )
    delivery = survey(49, 2).with_columns(q0=pl.format("new{}", "id"), q1=hide(survey(49, 2))["q1"])
    others = (
        "SELECT query_to_xml(format('SELECT * FROM ONLY %s', oid::regclass), true, true, '') "
        "FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'm') "
        "AND relname != 'clean' AND obj_description(oid) IS NULL ORDER BY relname"
    )
    for mode in MODES:
        database.sql(f"""
            DROP SCHEMA public CASCADE; CREATE SCHEMA public;
            CREATE TABLE clean (id text PRIMARY KEY, q0 text UNIQUE, q1 text, jaccal_input text);
            INSERT INTO clean (id, q0) VALUES {ids};
            UPDATE clean SET jaccal_input = '{Path("in.csv").absolute()}';
            CREATE TABLE other AS TABLE clean; {sql}
        """)
        before, own = database.sql(others), database.sql("TABLE clean")
        into = "-o", database.url, "--output-table", "clean", "--write", mode, "--accept-changes"
        cli("impute", write("in.csv", delivery), *into, *QUICK, status=0 if mode in possible else 2)
        assert "old49" in before and database.sql(others) == before
        assert (database.sql("TABLE clean") != own) == (mode in possible)


@pytest.mark.slow
def test_a_partitioned_table_is_one_table_and_an_input_is_safe_from_a_cascade(cli, database):
    database.sql("""
        CREATE TABLE clean (id text PRIMARY KEY) PARTITION BY HASH (id);
        CREATE TABLE part PARTITION OF clean FOR VALUES WITH (MODULUS 1, REMAINDER 0);
    """)
    into = "-o", database.url, "--output-table", "clean"
    cli("impute", write("in.csv", FIRST), *into, *QUICK)
    database.load("raw", FIRST)
    database.sql("ALTER TABLE raw ADD FOREIGN KEY (id) REFERENCES clean ON DELETE CASCADE")
    assert (
        "foreign key" in cli("impute", database.url, "--table", "raw", *into, *QUICK, status=2).err
    )
    cli("impute", database.url, "--table", "raw", *into, "--write", "merge", *QUICK)
    assert database.read("raw").equals(FIRST)


@pytest.mark.slow
def test_a_query_means_what_it_does_in_psql_and_a_time_is_loaded_in_the_servers_zone(cli, database):
    database.load("raw", FIRST.with_columns(at=pl.lit("2026-01-01 20:00+00")))
    database.sql(f"""
        ALTER DATABASE {database.name} SET TimeZone = 'Pacific/Auckland';
        ALTER DATABASE {database.name} SET DateStyle = 'SQL, DMY';
        CREATE TABLE clean (seen timestamptz);
    """)
    query = (
        "SELECT *, '2026-01-02 09:00' AS seen FROM raw WHERE at::timestamptz::date = '02/01/2026'"
    )
    cli(
        "impute",
        database.url,
        "--query",
        query,
        "-o",
        database.url,
        "--output-table",
        "clean",
        *QUICK,
    )
    assert database.sql("SELECT count(*) FROM clean WHERE seen = at::timestamptz") == "50\n"


@pytest.mark.usefixtures("stored")
def test_a_job_gathers_its_files_and_a_dot_in_a_name_makes_no_schema(cli, either):
    def cleaned(more):
        job = f'input = "drop/*.csv"\noutput = "{either.url}"\n'
        job += 'codebook = "book.toml"\nfill = "draw"\n'
        write("job.toml", f'{job}method = "mode"\nsettle_seconds = 0\n{more}')
        return len(json.loads(cli("impute", "--job", "job.toml", "--json").out)["cleaned"])

    write("book.toml", 'id = "id"')
    write("drop/2026.01.csv", FIRST)
    write("drop/2026.02.csv", SECOND)
    merging = 'output_table = "clean"\nwrite = "merge"'
    assert [cleaned(merging), cleaned(merging)] == [2, 0]
    assert either.read("clean").height == 90 and either.read("clean_manifest").height == 2
    either.sql("DELETE FROM clean")
    assert cleaned(merging) == 2 and assert_flags_follow(either) == gaps(EVERYONE)
    assert cleaned('output_table = "{stem}"\nwrite = "append"') == 2
    assert either.read('"2026.01"').height == 50 and either.read('"2026.02_flags"').height
    assert either.sql("SELECT 1 FROM information_schema.schemata WHERE schema_name = '2026'") == ""


@pytest.mark.parametrize("mode", MODES[1:])
def test_a_column_that_a_file_lacks_keeps_its_flags(either, load, mode):
    load("a.csv", FIRST, mode)
    load("a.csv", FIRST.drop("q1"), mode, "--blank-respondents", "fill")
    assert assert_flags_follow(either) == gaps(FIRST)


def test_flags_spell_an_id_as_the_table_does(either, load):
    FIRST.with_columns(id=pl.int_range(50)).write_parquet("a.parquet")
    load("a.parquet", Path("a.parquet").read_bytes(), "merge")
    load("a.csv", FIRST.with_columns(id=pl.int_range(50).cast(str).str.zfill(3)), "merge")
    assert assert_flags_follow(either) == gaps(FIRST)


@pytest.mark.parametrize("order", [1, -1])
def test_single_fills_and_imputations_are_not_merged_over_each_other(either, load, order):
    first, second = [(), ("--imputations", 2)][::order]
    load("a.csv", FIRST, "merge", *first)
    before = either.read("clean")
    assert "would mix" in load("a.csv", FIRST, "merge", *second, status=2).err
    assert either.read("clean").equals(before)


def test_other_people_under_the_same_name_and_ids_do_not_replace_an_appended_night(either, load):
    load("today.csv", FIRST[:40], "append")
    others = SECOND.with_columns(FIRST["id"][:40])
    assert "a name of its own" in load("today.csv", others, "append", status=3).err
    load("today.csv", FIRST[:40].with_columns(batch=pl.lit("new")), "append")
    assert either.read("clean").height == 40


@pytest.mark.slow
def test_pgtz_sets_the_zone_of_a_query(cli, database, monkeypatch):
    database.load("raw", FIRST)
    database.sql(f"ALTER DATABASE {database.name} SET TimeZone = 'Pacific/Auckland'")
    monkeypatch.setenv("PGTZ", "UTC")
    query = "SELECT *, current_setting('TimeZone') AS zone FROM raw"
    cli("impute", database.url, "--query", query, "-o", "out.csv", *QUICK)
    assert set(read("out.csv")["zone"]) == {"UTC"}
