"""What near neighbours add to the equations, and the ways in which they could mislead them."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from jaccal.models.kernel import Kernel
from jaccal.models.latent_classes import LatentClasses
from jaccal.models.training import Training
from jaccal.survey.responses import GAP
from support import clean, hide, responses, survey


def training(levels):
    table = responses(levels)
    return Training(table, np.ones(len(table), np.float32), np.ones(table.levels.shape[1], bool))


@pytest.mark.parametrize("fill", [{"fill": "best"}, {}, {"imputations": 2}], ids=str)
def test_an_answer_that_follows_from_a_table_of_two_others_is_restored(fill):
    random = np.random.default_rng(0)
    a, b = random.integers(6, size=(2, 1200))
    words, looked_up = np.array([*"pqrstu"]), random.integers(3, size=(6, 6))[a, b]
    truth = pl.DataFrame({"a": words[a], "b": words[b], "c": words[looked_up]})
    masked = truth.with_columns(c=pl.when(pl.int_range(1200) >= 200).then("c"))
    assert (clean(masked, **fill).table["c"][:200] == truth["c"][:200]).mean() > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_a_donors_score_does_not_give_its_own_answer_away(seed):
    levels = np.random.default_rng(seed).integers(2, size=(800, 3))
    levels[:, 0] |= levels[:, 1] & levels[:, 2]
    scores = Kernel.fit(training(levels)).scorer()(0, np.arange(800))
    cells = np.eye(4)[2 * levels[:, 1] + levels[:, 2]]
    with_scores, without = (
        np.linalg.lstsq(x, levels[:, 0])[1].item() for x in (np.c_[cells, scores.T], cells)
    )
    assert len(scores) and with_scores > 0.93 * without


def test_leaving_a_question_out_completes_a_row_as_if_it_were_a_gap():
    table = hide(survey(200, 5), 0.3).drop("id").select(pl.all().rank("dense").cast(int) - 1)
    given = training(table.fill_null(GAP).to_numpy())
    classes, levels = LatentClasses.fit(given).thinned(3), given.responses.levels
    hidden, others = np.where(np.arange(5) == 0, GAP, levels), np.arange(4, 20)
    expected = classes.completed(hidden)[:, others]
    assert classes.leaving_out(levels, np.asarray)(0, np.arange(200), others) == pytest.approx(
        expected, abs=1e-4
    )


def test_a_row_that_lacks_far_more_than_any_donor_has_no_score():
    levels = survey(300, 6).drop("id").select(pl.all().rank("dense").cast(int) - 1).to_numpy()
    given = training(levels)
    recipients = replace(given.responses.take(slice(2)), levels=levels[:2].astype(np.int16))
    recipients.levels[:, 0], recipients.levels[1, :5] = GAP, GAP
    scores = Kernel.fit(given).scorer(recipients)(0, np.arange(2))
    assert np.isfinite(scores[:, 0]).all() and np.isnan(scores[:, 1]).all()


def test_a_page_that_is_blank_as_a_whole_keeps_its_correlations():
    random = np.random.default_rng(0)
    traits = random.normal(size=(1500, 2)).repeat(4, axis=1)
    items = (3 + traits + 0.8 * random.normal(size=traits.shape)).round().clip(1, 5).astype(int)
    truth = pl.DataFrame(items, [*"abcdefgh"])
    masked = truth.with_columns(pl.when(pl.int_range(1500) >= 600).then(pl.col(*"abcd")))
    filled = clean(masked, skips="fill").table[:600].select(*"abcd").cast(int)
    drawn, true = (own.corr().to_numpy()[np.triu_indices(4, 1)] for own in (filled, truth[:, :4]))
    assert drawn.mean() == pytest.approx(true.mean(), abs=0.07)


@pytest.mark.parametrize("fill", [{"fill": "best"}, {}], ids=str)
def test_follow_ups_that_may_not_apply_say_nothing_to_their_filter(fill):
    random = np.random.default_rng(0)
    car = random.choice(["yes", "no"], 1500, p=[0.35, 0.65])
    table = pl.DataFrame({"car": car, "region": random.choice([*"abc"], 1500)}).with_columns(
        fuel=pl.when(pl.col("car") == "yes").then(pl.Series(random.choice(["gas", "oil"], 1500)))
    )
    masked = table.with_columns(pl.when(pl.int_range(1500) >= 300).then(pl.col("car", "fuel")))
    filled = clean(masked, 'questions.fuel.asked_if = {car = "yes"}', **fill).table[:300]
    assert (filled["car"] == "yes").mean() == pytest.approx(0 if fill else 0.35, abs=0.05)
