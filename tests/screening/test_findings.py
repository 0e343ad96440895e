"""What the screen finds where something was planted, and that it is quiet where nothing was."""

from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaccal
from jaccal import Settings
from jaccal.pipeline import direct
from jaccal.screening import copies
from support import clean, hide, measurements, read, survey, write

PEOPLE = survey(400, 50, noise=0.6)


def screened(table, codebook=None, **options):
    book = {"codebook": write("book.toml", codebook)} if codebook else {}
    paths = write("in.csv", table), Path("findings.csv"), Path("scores.csv")
    summary = direct.screen_only(*paths, Settings(**book, **options))
    return read("findings.csv"), read("scores.csv"), summary


def copied(table, source, rows):
    """Overwrite some rows' answers with another's."""
    taken = np.arange(len(table))
    taken[rows] = source
    return table[taken].with_columns(table["id"])


def pairs(findings, least=6):
    """Return the copies that are well past the limit, which chance just passes now and then."""
    return set(
        findings.filter(pl.col("score").cast(float) > least, kind="copy")
        .select("id", "other_id")
        .rows()
    )


def on_scales(rows=400, seed=0):
    """Twelve items of two traits, of which every other one is reversed."""
    random = np.random.default_rng(seed)
    traits = (0.8 + random.normal(size=(rows, 2))).repeat(6, axis=1) * np.tile([1, -1], 6)
    items = (3 + traits + 0.6 * random.normal(size=traits.shape)).round().clip(1, 5).astype(int)
    return items, lambda: pl.DataFrame(items, [f"item{n}" for n in range(12)]).with_row_index("id")


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_a_copy_is_named_beside_its_source_with_what_the_bound_proves(gaps):
    findings, scores, _ = screened(hide(copied(PEOPLE, 5, [300]), gaps))
    assert pairs(findings) == {("r300", "r5")}
    assert scores["id"].equals(PEOPLE["id"]) and scores["copy_of"][5] == "r300"
    assert ("at least 100%" in findings["reason"][0]) == (not gaps)


def test_chance_makes_few_copies():
    named = [len(pairs(screened(survey(400, 30, seed=seed, noise=0.6))[0], 0)) for seed in range(5)]
    assert 2 * sum(named) < 0.01 * 5 * 400


def test_a_large_group_does_not_hide_itself():
    findings, *_ = screened(copied(PEOPLE, 5, range(300, 320)))
    assert pairs(findings) == {(f"r{n}", "r5") for n in range(300, 320)}
    assert "among 21 alike" in findings["reason"][0]


def test_copies_are_found_through_the_neighbourhoods(monkeypatch):
    monkeypatch.setattr(copies, "POOL", 120)
    monkeypatch.setattr(copies, "ALL_ANCHORS", 100)
    monkeypatch.setattr(copies, "ANCHORS", 100)
    assert ("r300", "r5") in pairs(screened(copied(PEOPLE, 5, [300]))[0])


def test_shared_skips_and_short_questionnaires_make_no_copies():
    skipping = pl.when(pl.col("q0") == "a0").then(pl.exclude("id", "q0", "q1", "q2"))
    assert not pairs(screened(PEOPLE.with_columns(skipping))[0])
    assert not pairs(screened(survey(600, 4))[0], 0)


def test_a_persons_own_waves_are_no_copies():
    waves = [PEOPLE.with_columns(wave=1), PEOPLE[:8].with_columns(wave=2)]
    book = 'id = ["id", "wave"]\n'
    assert len(pairs(screened(pl.concat(waves), book)[0])) == 8
    assert not pairs(screened(pl.concat(waves), book + 'panel = {person = "id", wave = "wave"}')[0])


def test_a_wave_is_compared_with_its_donors_but_nobody_with_themselves():
    clean(hide(PEOPLE[:300], 0.02), method="mode", save_model=Path("a.jaccal"))
    wave = copied(PEOPLE, 5, [390])[290:]
    findings, scores, _ = screened(wave, model=Path("a.jaccal"))
    assert pairs(findings) == {("r390", "r5")} and len(scores) == 110
    assert "r5 of the earlier table" in findings["reason"][0]


def test_random_answers_score_high_and_a_straight_line_is_named():
    items, table = on_scales()
    items[:10], items[10] = np.random.default_rng(1).integers(1, 6, (10, 12)), 5
    findings, scores, _ = screened(table())
    ranks = scores["careless"].cast(float).rank(descending=True)
    assert ranks[:10].max() < 100 and ranks[:10].median() < 30
    reason = findings.filter(kind="careless", id="10")["reason"].item()
    assert reason == "It gave '5' to all 12 questions from 'item0' to 'item11'."
    assert findings.filter(pl.col("id").cast(int) > 10, kind="careless").height < 20


def test_never_to_every_symptom_is_no_straight_line():
    random = np.random.default_rng(0)
    items = (random.normal(size=(300, 1)) + 0.5 * random.normal(size=(300, 10))).round().clip(0, 3)
    table = pl.DataFrame(items.astype(int)).with_row_index("id")
    reasons = screened(table)[0]["reason"]
    assert (items == 0).all(axis=1).sum() > 30 and not reasons.str.contains("gave '0'").any()


@pytest.mark.parametrize(
    "spelt", ["%Y-%m-%dT%H:%M:%S+03:00", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%Y %H:%M", None], ids=str
)
def test_a_speeder_is_found_by_durations_or_times_but_one_who_broke_off_is_not(spelt):
    minutes = np.r_[3, 3, np.random.default_rng(0).integers(15, 40, 98)]
    starts = [datetime(2024, 3, 20, 23, 58) + timedelta(hours=n) for n in range(100)]
    ends = [start + timedelta(minutes=int(m)) for start, m in zip(starts, minutes, strict=True)]
    times = {"Duration (in seconds)": 60 * minutes}
    if spelt:
        times = {
            n: [t.strftime(spelt) for t in own]
            for n, own in [("Start Date", starts), ("End Date", ends)]
        }
    table = PEOPLE[:100].with_columns(
        pl.when(pl.col("id") != "r1").then(pl.col(r"^q([4-9]|\d\d)$"))
    )
    findings, *_ = screened(table.hstack(pl.DataFrame(times)))
    assert findings.filter(kind="speeder")["id"].to_list() == ["r0"]


def test_an_outlier_is_judged_by_the_rest_of_its_row_and_its_slip_is_named():
    random = np.random.default_rng(0)
    staff = random.lognormal(3, 1, 500).round() + 1
    pay, fee = (staff * random.lognormal(10, 0.1, 500)).round(), random.integers(9, 60, 500) * 1000
    row = np.abs(staff - 8).argmin()
    pay[row], fee[1] = 10 * pay[row], 45
    assert pay[row] < np.quantile(pay, 0.97)
    findings, *_ = screened(
        pl.DataFrame({"id": range(500), "staff": staff, "pay": pay, "fee": fee})
    )
    said = {(id_, name): why for id_, name, why in findings["id", "question", "reason"].rows()}
    assert {id_ for id_, _ in said} == {str(row), "1"}
    assert "10 times too large" in said[str(row), "pay"]
    assert "1,000 times too small, for 45,000" in said["1", "fee"]


def test_a_clean_table_has_next_to_no_findings_and_says_what_was_not_sought():
    findings, _, summary = screened(hide(measurements()))
    assert findings.height <= 1 and sum("not s" in note for note in summary.notes) == 2


def test_an_interviewer_whose_work_is_copied_stands_out():
    table = copied(PEOPLE, 0, range(10, 100, 10)).with_columns(by=pl.int_range(400) % 10)
    book = 'questions.by.kind = "ignore"'
    workloads = screened(table, book, interviewer="by")[2].screening.interviewers
    assert [own.name for own in workloads if own.stands_out] == ["0"] and len(workloads) == 10
    with pytest.raises(jaccal.InputError, match=r"no column\. Did you mean 'by'"):
        screened(table, interviewer="By ")


def test_python_gives_what_the_command_gives():
    table = copied(PEOPLE, 5, [300])
    findings, scores, _ = screened(table)
    ours = jaccal.screen(table)
    assert ours.findings["id", "reason"].equals(findings["id", "reason"])
    assert ours.scores["copy"].equals(scores["copy"].cast(float))
    frame = pd.DataFrame(table.to_dict(as_series=False), index=range(1000, 1400))
    assert jaccal.screen(frame, {"id": "id"}).findings.index[0] == 1300


@pytest.mark.parametrize("rows", [1, 2, 12, 31])
def test_a_tiny_table_is_screened_as_far_as_can_be(rows):
    table = hide(PEOPLE[:rows, :4].hstack(measurements(rows).drop("id")), 0.3 * (rows > 2))
    assert screened(table, 'id = "id"')[1].height == rows
