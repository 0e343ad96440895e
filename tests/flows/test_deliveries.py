"""A broken delivery is stopped, and a sound one moves nobody's values."""

from pathlib import Path

import polars as pl
import pytest

from jaccal import CheckError, JaccardImputer
from support import clean, hide, measurements, read, repeated, survey, write

TRUTH = survey(700, 5).with_columns(size=measurements(700)["own"].cast(pl.String))
EVERYONE = hide(TRUTH)
FIRST, SECOND, THIRD = EVERYONE[:300], EVERYONE[300:500], EVERYONE[500:]
MODEL = {"model": "m.jaccal"}
BROKEN = {
    "recoded": pl.col("q0").replace({"a0": "1", "b0": "2", "c0": "3", "d0": "4"}),
    "one level renamed": pl.col("q0").replace("b0", "B (new)"),
    "other units": (pl.col("size").cast(float) / 100).cast(str),
    "empty": pl.lit(None, pl.String).alias("q0"),
}


@pytest.fixture
def first():
    return clean(FIRST, save_model="m.jaccal", method="knn")


def changed(table, row, **cells):
    is_theirs = pl.int_range(pl.len()) == row
    return table.with_columns(
        pl.when(is_theirs).then(pl.lit(v)).otherwise(k).alias(k) for k, v in cells.items()
    )


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_wave_is_stopped_and_if_accepted_its_question_stays_unfilled(first, fault):
    wave, name = SECOND.with_columns(BROKEN[fault]), BROKEN[fault].meta.output_name()
    with pytest.raises(
        CheckError, match=f"'{name}' (seems recoded|is blank)(.|\n)*--accept-changes"
    ):
        clean(wave, **MODEL)
    assert read("out.csv").equals(first.table)
    found = clean(wave, **MODEL, accept_changes=True)
    assert found.table[name].equals(wave[name]) and not found.table["q1"].has_nulls()
    assert set(found.flags.filter(question=name)["status"]) == {"not_imputed"}


def test_the_donors_own_table_is_broken_too_if_it_comes_recoded_or_with_few_columns(first):
    swapped = pl.col("q0").replace({"a0": "b0", "b0": "c0", "c0": "d0", "d0": "a0"})
    for wave in (FIRST.with_columns(BROKEN["recoded"]), FIRST.with_columns(swapped), FIRST[:, :3]):
        with pytest.raises(CheckError):
            clean(wave, **MODEL)


def test_sound_waves_of_any_size_pass_with_a_column_that_is_new_each_time():
    clean(FIRST.with_columns(month=pl.lit("May")), save_model="m.jaccal", method="knn")
    for start, size in enumerate([1, 1, 1, 2, 3, 5, 8, 13, 30, 100, 300]):
        wave = EVERYONE[300 + 7 * start :][:size].with_columns(month=pl.lit("June"))
        assert not clean(wave, **MODEL).summary.left_because


def test_an_estimator_never_fills_in_the_old_words():
    imputer, wave = JaccardImputer("mode").fit(FIRST), SECOND.with_columns(BROKEN["recoded"])
    with pytest.warns(UserWarning) as said:
        assert imputer.transform(wave)["q0"].equals(wave["q0"])
    assert any("seems recoded" in str(warning.message) for warning in said)


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".dta"])
def test_headers_that_differ_in_case_or_spacing_are_matched_and_kept(cli, first, suffix):
    from jaccal.formats.files import read_table

    expected, spelt = clean(SECOND, **MODEL).table, {"id": "ID", "q0": "Q_0", "size": "SIZE"}
    output = Path(f"upper{suffix}")
    cli(
        "impute",
        write("in.csv", SECOND.rename(spelt)),
        "-o",
        output,
        "--model",
        "m.jaccal",
        "--direct",
    )
    found = read_table(output)
    assert list(found.positions) == expected.rename(spelt).columns
    assert found.text("Q_0").to_list() == expected["q0"].to_list()


def test_new_routing_in_a_wave_is_left_as_in_a_first_run(first):
    wave = TRUTH[300:].with_columns(q3=pl.when(pl.col("q0") != "b0").then(EVERYONE[300:]["q3"]))
    found, skipped = clean(wave, **MODEL), wave["q0"] == "b0"
    assert skipped.sum() > 40 and found.table["q3"].is_null().equals(skipped, check_names=False)
    assert found.flags["id", "status"].equals(clean(wave, method="knn").flags["id", "status"])


@pytest.mark.parametrize("way", ["files", "chain", "star", "direct"])
def test_a_correction_to_an_earlier_night_moves_nobody_else(cli, way, request):
    request.getfixturevalue("stored") if way != "files" else None
    words = {
        "files": ["--model", "m.jaccal", "--save-model", "n.jaccal", "--direct"],
        "star": ["--donors", 1],
    }.get(way, ["--donors", "latest"])

    def night(table, *more):
        cli("impute", write("in.csv", table), "-o", "out.csv", *more)
        Path("n.jaccal").replace("m.jaccal") if way == "files" else None
        return read("out.csv")

    base = night(FIRST, "--method", "knn", *words[2:])
    second, _ = night(SECOND, *words), night(THIRD, *words)
    again = night(changed(SECOND, 0, q1="a1", q2="a2"), *words, *["--direct"] * (way == "direct"))
    assert again[1:].equals(second[1:]) and again.row(0)[2:4] == ("a1", "a2")
    assert night(pl.concat([FIRST, SECOND[1:]]), *words).equals(pl.concat([base, second[1:]]))


@pytest.mark.parametrize("right", ["a0", "brand new"])
@pytest.mark.parametrize("options", [{}, {"imputations": 2}], ids=str)
def test_only_the_fills_of_a_value_that_was_corrected_are_redone(right, options):
    typo = FIRST.with_columns(
        q0=pl.when(pl.int_range(300) % 5 == 0).then(pl.lit("tpyo")).otherwise("q0")
    )
    before = clean(typo, save_model="m.jaccal", method="knn", **options).flags
    mended = typo.with_columns(pl.col("q0").replace("tpyo", right))
    after = clean(mended, **MODEL, save_model="n.jaccal", **options).flags
    both = before.join(after, [c for c in ("id", "question", "imputation") if c in before])
    unchanged = both.filter(pl.col("id").str.slice(1).cast(int) % 5 > 0)
    moved = unchanged.filter(pl.col("value") != pl.col("value_right"))
    assert moved.height and moved.equals(unchanged.filter(value="tpyo"))
    later = clean(SECOND, model="n.jaccal", **options).flags
    assert right in later["value"] and "tpyo" not in pl.concat([after, later])["value"]


def test_a_fill_that_is_redone_takes_along_what_rules_tie_to_it():
    rows = (40, "1,2,3"), (20, "11,2,13"), (40, "2,3,5"), (20, ",,5"), (20, ",2,")
    text, book = repeated("a,b,total", *rows), 'rules = ["a + b = total"]'
    assert "11" in clean(text, book, save_model="m.jaccal").flags["value"]
    found = clean(text.replace(",11,2,13", ",1,2,3"), **MODEL).table.cast(int)
    assert (found["a"] + found["b"] == found["total"]).all() and 11 not in found["a"][120:]


def test_ids_that_start_again_in_each_file_correct_nobody(first):
    found = clean(SECOND.with_columns(FIRST["id"][:200]), **MODEL)
    assert found.summary.corrected == 0 and not found.summary.left
