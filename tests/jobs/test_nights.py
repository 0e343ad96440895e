"""A job is driven through random nights, beside a model of what its readers must see."""

import json
import random
from pathlib import Path

import duckdb
import polars as pl
import pytest

from jaccal.imputation import budget
from support import hide, read, stored_text, survey, write

pytestmark = pytest.mark.usefixtures("stored")
EVERYONE = hide(survey(400, 4, seed=3)).with_columns(id=pl.format("person{}x", pl.int_range(400)))
QUESTIONS = EVERYONE.columns[1:]
PASS = "impute", "--job", "job.toml"
USUAL = 'input = "drop/*.csv"\ncodebook = "book.toml"\nfill = "draw"\nmethod = "mode"\n'
USUAL += "settle_seconds = 0\n"
FILES = 'output = "clean/{stem}.csv"\n'
MERGED = 'output = "clean.duckdb"\nwrite = "merge"\n'
WAVES = 'donors = "latest"\n'


def set_up(cli, keys):
    write("book.toml", 'id = "id"\nskips = "leave"')
    write("job.toml", USUAL + keys)
    Path("drop").mkdir()
    if WAVES in keys:
        base = write("base.csv", EVERYONE[:100]), "-o", "base-out.csv"
        cli("impute", *base, "--codebook", "book.toml", "--method", "mode")


def published():
    """Return each output's rows, by id."""
    if Path("clean.duckdb").exists():
        with duckdb.connect("clean.duckdb", read_only=True) as database:
            tables = {"clean": database.sql("FROM clean").fetchall()}
    else:
        tables = {
            p.stem: read(p).rows() for p in Path("clean").glob("*.csv") if "flags" not in p.name
        }
    assert all(len(rows) == len({row[0] for row in rows}) for rows in tables.values())
    return {name: {row[0]: row for row in rows} for name, rows in tables.items()}


@pytest.mark.parametrize(
    "keys", [FILES, FILES + WAVES, MERGED, MERGED + WAVES], ids=["files", "waves", "merge", "both"]
)
def test_after_each_pass_nobody_unchanged_has_moved_and_nobody_forgotten_is_back(cli, keys):
    set_up(cli, keys)
    chance, files, values, forgotten, count = random.Random(keys), {}, {}, set(), 100
    later = ["night", "correct", "correct", "grow", "cut", "recode", "empty", "forget", "touch"]
    for event in ["night", "night", *chance.sample(later, len(later)), "touch"]:
        name, before, broken = chance.choice([*files] or ["a"]), published(), None
        table = files.get(name)
        if event in ("night", "grow"):
            name = f"night{count}" if event == "night" else name
            fresh, count = EVERYONE[count : count + 50], count + 50
            table = fresh if event == "night" else pl.concat([fresh, table])
        elif event == "correct":
            row, question = chance.randrange(table.height), chance.randrange(4)
            table = table.clone()
            table[row, QUESTIONS[question]] = f"{chance.choice('abcd')}{question}"
        elif event == "forget":
            forgotten.add(gone := chance.choice(table["id"].to_list()))
            cli("forget", gone)
            if MERGED in keys:
                with duckdb.connect("clean.duckdb") as database:
                    database.execute("DELETE FROM clean WHERE id = ?", [gone])
            table = table.reverse()  # They are still in it.
        elif event == "touch":
            table = table.sample(fraction=1, shuffle=True, seed=count)
        else:
            broken = {
                "cut": table[:3],
                "recode": table.with_columns(pl.col("q0") + "!"),
                "empty": table.with_columns(q1=None),
            }[event]
        if broken is not None:
            write(f"drop/{name}.csv", broken)
            is_harmless = event == "cut" and MERGED in keys
            cli(*PASS, status=0 if is_harmless else 3)
            assert published() == before
        files[name] = table
        write(f"drop/{name}.csv", table)
        cli(*PASS)

        now = published()
        for name, table in files.items():
            rows = now["clean" if MERGED in keys else name]
            assert not forgotten & rows.keys()
            for given in table.remove(pl.col("id").is_in(forgotten)).rows():
                row = rows[given[0]]
                assert all(ours in (None, theirs) for ours, theirs in zip(given, row, strict=True))
                assert None not in row or not any(given[1:])
                assert values.setdefault(given, row) == row, event
        assert not forgotten or not any(id_ in stored_text("jaccal.duckdb") for id_ in forgotten)


def test_a_cut_file_is_stopped_with_a_notice_until_it_is_accepted(cli, inbox):
    set_up(cli, f'{FILES}quarantine = "bad"\nnotify = "json://{inbox[0]}"')
    assert "has ever matched" in cli("status", "job.toml", status=3).out
    write("drop/a.csv", EVERYONE[:300])
    cli(*PASS)
    write("drop/a.csv", EVERYONE[:3])
    assert "3 rows, and would replace an output of 300" in cli(*PASS, status=3).err
    assert read("clean/a.csv").height == 300 and "max_row_loss" in inbox[1][0]
    cli(*PASS)
    assert "its correction is in quarantine" in cli("status", "job.toml", status=3).out
    listed = json.loads(cli("forget", "person1x", "--json").out)["still_held_by"]
    assert [Path(path).name for path in listed["copies in quarantine"]] == ["a.csv"]
    cli(*PASS, "--accept-changes")
    assert read("clean/a.csv")["id"].to_list() == ["person0x", "person2x"]
    assert "Skipped" in cli(*PASS).out
    cli("status", "job.toml")


def test_a_typo_that_is_corrected_leaves_every_nights_output(cli):
    set_up(cli, FILES + WAVES)
    base = EVERYONE[:100].with_columns(
        pl.when(pl.int_range(100) % 4 > 0).then("q0").fill_null("tpyo")
    )
    cli(
        "impute",
        write("drop/a.csv", base),
        "-o",
        "a.csv",
        "--codebook",
        "book.toml",
        "--method",
        "mode",
    )
    write("drop/b.csv", EVERYONE[100:300])
    cli(*PASS)
    before = read("clean/b.csv")
    assert "tpyo" in before["q0"]
    write("drop/a.csv", base.with_columns(pl.col("q0").replace("tpyo", "a0")))
    cli(*PASS)
    after = read("clean/b.csv")
    assert "tpyo" not in after["q0"] and after.drop("q0").equals(before.drop("q0"))
    assert after.filter(before["q0"] != "tpyo").equals(before.filter(before["q0"] != "tpyo"))
    assert "Filled" not in cli(*PASS).out
    id_ = EVERYONE[100:300].filter(pl.col("q1").is_null(), pl.col("q2").is_not_null())["id"][0]
    assert (
        json.loads(cli("explain", id_, "q1", "--json").out)["value"]
        == after.filter(id=id_)["q1"][0]
    )


@pytest.mark.parametrize("is_there", [True, False])
def test_a_job_of_waves_refits_when_its_codebook_changes(cli, is_there):
    set_up(cli, FILES + WAVES)
    write("drop/a.csv", EVERYONE[100:200])
    write("drop/b.csv", EVERYONE[200:300])
    cli(*PASS)
    write("book.toml", 'id = "id"\nskips = "leave"\nmissing = ["a0"]')
    Path("base.csv").unlink() if not is_there else None
    said = cli(*PASS).out
    assert said.count(f"{'base' if is_there else 'a'}.csv afresh") == said.count("afresh") == 1
    assert "a0" not in read("clean/b.csv")["q0"] and "Filled" not in cli(*PASS).out


def test_without_ids_a_file_that_lost_a_row_keeps_the_others_and_explains_them(cli):
    set_up(cli, FILES)
    write("book.toml", 'skips = "leave"')
    table = hide(survey(200, 8)).drop("id")
    write("drop/a.csv", table)
    cli(*PASS)
    before = read("clean/a.csv")
    write("drop/a.csv", table[1:])
    cli(*PASS)
    assert read("clean/a.csv").equals(before[1:])
    id_, question, value = read("clean/a.flags.csv").row(0)[:3]
    assert (
        f"now holds {value!r}" in (said := cli("explain", id_, question).out) and "is kept" in said
    )


def test_ticks_whose_only_donor_has_left_are_kept(cli):
    set_up(cli, FILES)
    boxes = {
        f"uses_{n}": pl.Series([(row * 37 % 61) >> n & 1 for row in range(80)]) for n in range(6)
    }
    table = EVERYONE[:80].with_columns(**boxes)
    table = table.with_columns(pl.when(pl.int_range(80) % 4 > 0).then(name) for name in boxes)
    write(
        "book.toml",
        f'id = "id"\n[questions.uses]\ncolumns = {[*boxes]}\nnone_ticked = "gap"\nblank = "gap"',
    )
    write("drop/a.csv", table)
    cli(*PASS)
    before = read("clean/a.csv")
    with duckdb.connect("jaccal.duckdb", read_only=True) as store:
        donors = [
            row[0]
            for row in store.sql(
                "SELECT donor FROM fills WHERE question = 'uses' AND donor NOTNULL"
            ).fetchall()
        ]
    write("drop/a.csv", table.remove(pl.col("id").is_in(donors)))
    cli(*PASS, "--accept-changes")
    assert donors and read("clean/a.csv").equals(before.remove(pl.col("id").is_in(donors)))


def test_the_manifest_has_the_kinds_of_the_warnings_and_not_their_words(cli):
    set_up(cli, FILES + WAVES)
    write("drop/a.csv", EVERYONE[100:].with_columns(extra=pl.lit("x")))
    cli(*PASS)
    assert "new_question" in json.loads(Path("clean/a.manifest.json").read_text())["warnings"]
    assert "extra" not in Path("clean/a.manifest.json").read_text()


def test_a_pass_that_is_overdue_is_unhealthy(cli, monkeypatch):
    from datetime import timedelta

    from jaccal.jobs import health, intake
    from jaccal.jobs.job import Job
    from jaccal.store import runs

    set_up(cli, f"{FILES}timeout_minutes = 30")
    write("drop/a.csv", EVERYONE[:50])
    job, real = Job.read(Path("job.toml")), runs.now
    with intake.alone(job), health.recorded_pass(job):
        cli("status", "job.toml")
        monkeypatch.setattr(runs, "now", lambda: real() + timedelta(minutes=31))
        assert "still under way" in cli("status", "job.toml", status=3).out


def test_a_small_night_does_not_become_the_standard_and_files_may_come_by_area(cli):
    set_up(cli, MERGED)
    area = pl.when(pl.int_range(pl.len()) > 1).then
    for name, rows in {"a": EVERYONE[:150], "b": EVERYONE[150:250], "c": EVERYONE[250:253]}.items():
        write(f"drop/{name}.csv", rows.with_columns(area=area(pl.lit(f"town {name}"))))
        cli(*PASS)
    write("drop/d.csv", EVERYONE[253:].with_columns(pl.col("q0").str.replace("0", " (new)")))
    assert "'q0' seems recoded" in cli(*PASS, status=3).err
    assert len(published()["clean"]) == 253


def test_correcting_an_older_file_does_not_undo_a_newer_ones_rows(cli):
    set_up(cli, MERGED)
    for name, rows in {"b": EVERYONE[:50], "a": EVERYONE[49:100]}.items():
        rows = rows.clone()
        rows[-1 if name == "b" else 0, "q0"] = f"{name}0"
        write(f"drop/{name}.csv", rows)
        cli(*PASS)
    before = published()["clean"]
    assert before["person49x"][1] == "a0"
    write("drop/b.csv", pl.concat([read("drop/b.csv"), EVERYONE[100:101]]))
    cli(*PASS)
    after = published()["clean"]
    assert len(after) == 101 and after.items() >= before.items()
    assert "Filled" not in cli(*PASS).out


def test_in_pieces_a_typo_that_is_corrected_over_two_nights_is_given_up(cli, monkeypatch):
    monkeypatch.setattr(budget, "PER_ANY_CELL", 10**7)
    monkeypatch.setattr(budget, "LEAST_PIECE_ROWS", 130)
    set_up(cli, FILES)
    rows = pl.int_range(400)
    for holders in (rows % 5 == 0, rows == 5, rows < 0):
        typed = pl.when(holders).then(pl.lit("tpyo")).otherwise("q0").alias("q0")
        write("drop/a.csv", table := EVERYONE.with_columns(typed))
        assert " pieces" in cli(*PASS).out
        assert ("tpyo" in read("clean/a.csv")["q0"].filter(table["q0"].is_null())) == (
            "tpyo" in table["q0"]
        )


@pytest.mark.usefixtures("server")
def test_a_mistyped_cluster_quarantines_no_input_and_an_empty_id_forgets_nobody(cli):
    set_up(cli, f'{FILES}quarantine = "bad"\ncluster = "nonsense://here"')
    write("drop/a.csv", EVERYONE[:50])
    assert "not a scheduler's address" in cli(*PASS, status=2).err
    assert not list(Path().glob("bad/*"))
    assert "is empty" in cli("forget", " ", status=2).err


@pytest.mark.parametrize("fate", ["gone", "in quarantine"])
def test_an_older_file_waits_for_a_newer_one_that_cannot_be_merged_again(cli, fate):
    set_up(cli, f'{MERGED}quarantine = "bad"')
    newer = EVERYONE[49:100].with_columns(q0=pl.col("q0").fill_null("b0").reverse())
    for name, rows in {"a": EVERYONE[:50], "b": newer}.items():
        write(f"drop/{name}.csv", rows)
        cli(*PASS)
    before = published()["clean"]
    assert "person3x" in cli("explain", "person3x", "q0").out
    if fate == "gone":
        Path("drop/b.csv").unlink()
    else:
        write("drop/b.csv", "id,q0\n1,a,b\n")
        cli(*PASS, status=2)
    write("drop/a.csv", pl.concat([EVERYONE[:50], EVERYONE[100:101]]))
    assert f"b.csv, which is {fate}" in cli(*PASS, status=3).err
    assert published()["clean"] == before
    write("drop/b.csv", newer)
    cli(*PASS)
    after = published()["clean"]
    assert len(after) == 101 and after.items() >= before.items()
