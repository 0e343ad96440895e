"""A table is judged alike whether it is filled whole or in pieces."""

import numpy as np
import polars as pl
import pytest

from jaccal import CheckError
from jaccal.imputation import budget
from jaccal.inference import sampling
from support import clean, hide, read, survey, write

ROWS, VOTE = 2400, {"method": "knn", "similarity": "initial"}
BOOK = 'id = "id"\nclasses = ["region"]\nrules = ["low <= high"]\n'
BOOK += 'forbidden = [{ q0 = "a0", q1 = "a1" }]'


def table(seed):
    """A few nurses are never asked about a car, and some regions have a handful of people."""
    random, base = np.random.default_rng(seed), survey(ROWS, 3, seed=seed)
    is_nurse = np.isin(np.arange(ROWS), random.choice(ROWS, random.integers(20, 40), replace=False))
    region = random.choice(["north", "south"], ROWS).astype(object)
    region[random.choice(ROWS, 24, replace=False)] = np.repeat([f"isle {n}" for n in "abcd"], 6)
    low = random.integers(0, 50, ROWS)
    answers = base.with_columns(
        q1=pl.when(q0="a0").then(pl.lit("b1")).otherwise("q1"),
        low=low,
        high=low + random.integers(0, 50, ROWS),
        car=pl.Series(random.choice(["none", "small", "large"], ROWS)).set(
            pl.Series(is_nurse), None
        ),
    )
    job = np.where(is_nurse, "nurse", random.choice(["clerk", "driver", "teacher"], ROWS))
    known = pl.DataFrame({"region": region.tolist(), "job": job})
    return known.hstack(hide(answers, random.uniform(0.05, 0.15), seed))


def cut_small(monkeypatch):
    monkeypatch.setattr(budget, "PER_ANY_CELL", 10**6)
    monkeypatch.setattr(budget, "LEAST_PIECE_ROWS", 300)


def stopped_by(frame, **gates):
    try:
        clean(frame, BOOK, method="mode", gates=gates)
    except CheckError as error:
        return error.gist
    return None


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("seed", range(6))
def test_the_same_cells_are_left_the_same_gates_fire_and_no_rule_is_broken(seed, monkeypatch):
    if seed % 2:  # The table is also far larger than the sample that its blanks are judged on.
        monkeypatch.setattr(sampling, "JUDGED_CELLS", 1)
        monkeypatch.setattr(sampling, "LEAST_JUDGED_ROWS", 500)
    frame = table(seed)
    whole = clean(frame, BOOK, **VOTE)
    share = whole.summary.sure_gaps / (8 * ROWS - (frame["job"] == "nurse").sum())
    gates = [{"stop_on_routing": True}, *({"max_gap_share": share + d} for d in (-1e-4, 1e-4))]
    fired = [stopped_by(frame, **own) for own in gates]
    assert list(map(bool, fired)) == [True, True, False]

    cut_small(monkeypatch)
    found = clean(frame, BOOK, **VOTE)
    assert (whole.summary.pieces, found.summary.pieces) == (1, 8)
    assert found.flags["id", "question", "status"].equals(whole.flags["id", "question", "status"])
    assert found.table["car"].is_null().equals(frame["job"] == "nurse", check_names=False)
    assert found.table.filter(q0="a0", q1="a1").is_empty()
    assert (found.table["low"].cast(int) <= found.table["high"].cast(int)).all()
    assert [stopped_by(frame, **own) for own in gates] == fired


def test_rare_answers_are_drawn_no_more_often_for_being_sought_out(monkeypatch):
    cut_small(monkeypatch)
    rare = pl.when(pl.int_range(ROWS) % 20 == 0).then(
        pl.format("rare {}", pl.int_range(ROWS) // 400)
    )
    frame = hide(survey(ROWS, 5).with_columns(q0=rare.otherwise("q0")), 0.3)
    fills = clean(frame, method="mode").flags.filter(question="q0")["value"]
    assert fills.str.starts_with("rare").mean() == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("way", ["model", pytest.param("job", marks=pytest.mark.slow)])
def test_a_row_that_is_added_moves_nobody_in_any_piece(cli, monkeypatch, request, way):
    cut_small(monkeypatch)
    frame = hide(survey(901, 5))
    if way == "model":
        before = clean(frame[1:], method="mode", save_model="m.jaccal")
        found = clean(frame, model="m.jaccal")
        assert found.summary.pieces == 3 and found.table[1:].equals(before.table)
        return
    request.getfixturevalue("stored")
    write("book.toml", 'id = "id"')
    keys = 'input = "in.csv"\noutput = "out.csv"\ncodebook = "book.toml"\n'
    keys += 'fill = "draw"\nmethod = "mode"'
    outputs = []
    for rows in frame[2:], frame:  # The second has a piece more.
        write("in.csv", rows)
        assert (
            "pieces" in cli("impute", "--job", write("job.toml", f"{keys}\nsettle_seconds = 0")).out
        )
        outputs.append(read("out.csv"))
    assert outputs[1][2:].equals(outputs[0])
