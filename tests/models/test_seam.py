"""A model is one file and one entry in a list, and none of them is indispensable."""

import json
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest

from jaccal.models import MODELS
from models.boosted_trees import BoostedTrees
from support import clean, hide, survey, write

FILLS = pytest.mark.parametrize("fill", [{"fill": "best"}, {}, {"imputations": 2}], ids=str)
BOOK = 'skips = "fill"\n' + "".join(f'questions.{n}.kind = "numeric"\n' for n in ("a", "b", "gap"))


@pytest.fixture(autouse=True)
def _models_in_their_order():
    with patch.dict(MODELS):
        yield


def curved():
    """Two answers that follow from the numbers by steps, and by no smooth curve."""
    a, b = np.random.default_rng(0).uniform(0, 100, (2, 600)).round(1)
    truth = pl.DataFrame(
        {"id": range(600), "a": a, "b": b, "same": np.where((a > 37) == (b > 58), "yes", "no")}
    )
    truth = truth.with_columns(gap=(60 * (a % 22 > 11) + b / 20).round(1))
    late = pl.col("id") >= 500
    return truth, truth.with_columns(pl.when(~late).then(pl.col("gap", "same")))


@pytest.mark.slow_after(1)
@FILLS
def test_boosted_trees_shape_categories_and_numbers_under_every_fill(fill, monkeypatch):
    truth, masked = curved()

    def errors():
        done = clean(masked, BOOK, **fill)
        filled = done.table.cast({"id": int, "gap": float}).filter(pl.col("id") >= 500)
        both = filled.join(truth, "id")
        wrong = (both["same"] != both["same_right"]).mean()
        return done.summary.blend, wrong, (both["gap"] - both["gap_right"]).abs().mean()

    _, *before = errors()
    monkeypatch.setitem(MODELS, BoostedTrees.name, BoostedTrees)
    blend, *after = errors()
    assert blend[BoostedTrees.name] > 0.1
    assert after[0] < before[0] and after[1] < before[1]


@pytest.mark.slow
@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize("fill", ["best", "draw"])
def test_they_are_explained_stored_and_saved(cli, monkeypatch, fill):
    monkeypatch.setitem(MODELS, BoostedTrees.name, BoostedTrees)
    words = write("in.csv", curved()[1]), "--codebook", write("book.toml", BOOK), "--fill", fill
    cli("impute", *words, "-o", "first.csv", "--save-model", "a.jaccal")
    assert BoostedTrees.name in cli("explain", 550, "same").out
    for way in (["--donors", 1], ["--model", "a.jaccal"]):
        said = cli("impute", "in.csv", "-o", "out.csv", *way, "--json").out
        assert BoostedTrees.name in json.loads(said)["blend"]

    monkeypatch.delitem(MODELS, BoostedTrees.name)
    assert BoostedTrees.name in cli("explain", 550, "same", "--run", 1).out
    for way in (["--donors", 1], ["--model", "a.jaccal"]):
        said = cli("impute", "in.csv", "-o", "out.csv", *way, "--json").out
        assert BoostedTrees.name not in json.loads(said)["blend"]
        assert pl.read_csv("out.csv").equals(pl.read_csv("first.csv"))


@pytest.mark.slow_after(3)
@FILLS
@pytest.mark.parametrize("name", [*MODELS])
def test_any_one_model_can_be_removed(name, fill):
    del MODELS[name]
    truth = survey(200, 6).with_columns(size=pl.int_range(200) % 50)
    done = clean(masked := hide(truth), **fill)
    assert name not in done.summary.blend and done.summary.filled == done.summary.gaps
    filled = [
        (done.table[:200][q] == truth[q]).filter(masked[q].is_null()) for q in truth.columns[1:-1]
    ]
    assert pl.concat(filled).mean() > 0.4  # Chance is 0.25.
