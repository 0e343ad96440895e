"""Large tables, in miniature: the limits are shrunk so that a few hundred rows need many blocks."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from jaccal import InputError, Settings
from jaccal.encoding import evidence
from jaccal.imputation import budget, fit
from jaccal.imputation.budget import Budget
from jaccal.pipeline import direct
from jaccal.pipeline.run import Run
from support import accuracy, clean, hide, survey, write

TRUTH = survey(1200, 10)
MASKED = hide(TRUTH, 0.3)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(budget, "POOL", 150)
    monkeypatch.setattr(budget, "EXACT_ROWS", 150)


@pytest.mark.slow
def test_blocks_lose_little_and_say_what_is_guaranteed(request):
    exact = clean(MASKED, method="knn")
    request.getfixturevalue("small_blocks")
    blocked = clean(MASKED, method="knn")
    assert (exact.summary.calibration.mode, blocked.summary.calibration.mode) == (
        "exact",
        "blocked",
    )
    assert (
        "300 anchor rows" in blocked.summary.calibration.guarantee and blocked.summary.blocks > 10
    )
    assert accuracy(TRUTH, MASKED, blocked.table) > accuracy(TRUTH, MASKED, exact.table) - 0.02


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.slow
def test_the_result_depends_on_neither_the_cores_nor_the_row_order(monkeypatch):
    expected = clean(MASKED, fill="draw").table.sort("id")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert clean(MASKED.reverse(), fill="draw").table.sort("id").equals(expected)


@pytest.mark.slow_after(1)
@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("method", "size"), [("knn", 300), ("auto", 75)])
def test_pools_stay_small_yet_each_holds_every_level(method, size):
    rare = pl.Series("rare", ["unique", *[None] * 1199])
    _, encoded = direct.read(write("in.csv", MASKED.with_columns(rare)), Settings(skips="fill"))
    plan = fit.plan(encoded, Settings(method=method).for_fit())
    for home in range(len(plan.centres)):
        pool = plan.pool(home)
        assert size <= len(pool) < size + 30
        assert (
            evidence.responses(encoded)
            .layout.one_hot(evidence.responses(encoded).levels[pool])
            .any(axis=0)
            .all()
        )
    assert set(clean(MASKED.with_columns(rare), method=method, skips="fill").table["rare"]) == {
        "unique"
    }


@pytest.mark.usefixtures("small_blocks")
def test_classes_large_and_small_keep_their_own_donors():
    random = np.random.default_rng(0)
    regions = np.where(random.random(1200) < 0.6, 0, random.integers(1, 15, 1200))
    columns = pl.DataFrame(
        {"region": [f"r{r}" for r in regions], "office": [f"r{r}" for r in regions]}
    )
    table = MASKED.hstack(hide(columns, 0.3, seed=2))
    found = clean(table, 'classes = ["region"]', method="mode", fill="draw").table
    filled = found.filter(table["office"].is_null())
    assert filled["office"].to_list() == filled["region"].to_list()


@pytest.mark.usefixtures("small_blocks")
def test_more_duplicates_than_a_pool_holds():
    table = pl.DataFrame({"a": ["x"] * 1500, "b": ["bus"] * 700 + ["tram"] * 300 + [None] * 500})
    found = clean(table, fill="draw")
    assert (found.table["b"][1000:] == "bus").mean() == pytest.approx(0.7, abs=0.1)


def test_memory_decides_between_exact_and_blocked_or_refuses():
    _, encoded = direct.read(write("in.csv", survey(2000, 3)), Settings())
    assert Budget.of(encoded, "4GB", "knn").exact
    assert not Budget.of(encoded, "1G", "knn").exact
    assert Budget.of(encoded, "4GB").anchors == 256
    assert Run("similarity", Path("in.csv"), None, Settings()).fit_settings.budget(encoded).exact
    with pytest.raises(
        InputError, match=r"needs about ([\d.]+) GB, and --memory allows 100MB"
    ) as refusal:
        direct.fill(Path("in.csv"), Path("out.csv"), Settings(memory="100MB"))
    Budget.of(encoded, str(refusal.value).split("Pass --memory ")[1].split(",")[0])


def test_the_holdout_shrinks_with_the_memory():
    _, encoded = direct.read(write("in.csv", survey(4000, 3)), Settings())

    def cells_hidden(memory):
        settings = Settings(method="mode", memory=memory)
        return len(fit.tune(encoded, settings.for_fit()).held_out.truth)

    assert cells_hidden("1GB") == pytest.approx(cells_hidden("4GB") / 2, rel=0.05)
