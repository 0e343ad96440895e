"""Numbers and scales: as what is filled, and as evidence."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import isotonic_regression

from jaccal import JaccardImputer
from jaccal.codebook.codebook import QuestionSpec
from jaccal.hotdeck import masking
from jaccal.models.equations import chained
from jaccal.models.equations.matching import Links
from jaccal.survey.answers import Answers
from jaccal.survey.kinds import KINDS
from jaccal.survey.responses import GAP
from jaccal.survey.table import Column
from support import clean, responses, write


def table(rows=600, share=0.3, seed=0, **columns):
    """Columns from functions of the earlier ones; and which rows lose the last."""
    random, found = np.random.default_rng(seed), {}
    for name, make in columns.items():
        found[name] = np.round(make(random, rows, *found.values()), 2)
    return pl.DataFrame(found).with_row_index("id"), random.random(rows) < share


def without(truth, gone, *names):
    return truth.with_columns(truth[name].set(pl.Series(gone), None) for name in names)


def numbers(found, name="y"):
    return found.table[name].cast(float).to_numpy()


def skewed(random, rows, *_):
    return random.lognormal(4, 0.5, rows)


def normal(random, rows, *_):
    return random.normal(size=rows)


@pytest.mark.parametrize(
    ("law", "most"),
    [
        (lambda x, z: 1.2 * x, 0.03),
        (lambda x, z: x * z, 0.05),
        (lambda x, z: 900 + 0.2 * (x - 60) ** 2, 0.05),
    ],
    ids=["line", "product", "curve"],
)
def test_a_near_exact_relation_is_restored_with_donors_own_numbers(law, most):
    truth, gone = table(x=skewed, z=skewed, y=lambda r, n, x, z: law(x, z) * r.normal(1, 0.02, n))
    filled, y = numbers(clean(without(truth, gone, "y"))), truth["y"].to_numpy()
    assert np.mean(np.abs(filled / y - 1)[gone]) < most
    assert set(filled[gone]) <= set(y[~gone])


def test_a_typing_error_does_not_decide_the_slope():
    truth, gone = table(x=skewed, y=lambda r, n, x: 1.2 * x * r.normal(1, 0.02, n))
    masked = without(truth, gone, "y")
    masked[int(np.flatnonzero(~gone)[0]), "y"] = 9_999_999
    off = np.abs(numbers(clean(masked)) / truth["y"].to_numpy() - 1)
    assert np.median(off[gone]) < 0.05


def test_draws_keep_a_heap_at_zero_the_skew_and_the_slope():
    truth, gone = table(
        1500,
        x=normal,
        y=lambda r, n, x: (x + r.normal(size=n) > 0) * np.exp(3 + x / 2 + r.normal(size=n) / 2),
    )
    drawn = numbers(clean(without(truth, gone, "y"), fill="draw"))[gone]
    x, y = truth["x"].to_numpy()[gone], truth["y"].to_numpy()[gone]
    assert np.mean(drawn == 0) == pytest.approx(np.mean(y == 0), abs=0.06)
    assert np.quantile(drawn, 0.9) == pytest.approx(np.quantile(y, 0.9), rel=0.2)
    slopes = [np.polyfit(x, np.log1p(values), 1)[0] for values in (drawn, y)]
    assert slopes[0] == pytest.approx(slopes[1], rel=0.15)


def test_imputations_keep_a_coefficient_whose_two_sides_have_gaps():
    truth, gone = table(1000, x=normal, z=normal, y=lambda r, n, x, z: x + r.normal(size=n))
    other = np.random.default_rng(1).random(len(truth)) < 0.3
    long = clean(without(without(truth, gone, "y"), other, "x"), imputations=5).table.cast(float)
    slopes = [np.polyfit(c["x"], c["y"], 1)[0] for c in long.partition_by("imputation")]
    assert np.mean(slopes) == pytest.approx(np.polyfit(truth["x"], truth["y"], 1)[0], abs=0.07)
    assert 0.005 < np.std(slopes) < 0.06


def items(rows=1000):
    random = np.random.default_rng(0)
    latent = 0.6 * random.normal(size=(rows, 1)) + 0.8 * random.normal(size=(rows, 6))
    return pl.DataFrame(np.digitize(latent, [-1.2, -0.4, 0.4, 1.2]) + 1).with_row_index("id")


def test_draws_keep_a_scales_alpha_and_best_says_that_it_inflates_it():
    def alpha(frame):
        x = frame.drop("id").cast(float).to_numpy()
        return 1.2 * (1 - x.var(axis=0).sum() / x.sum(axis=1).var())

    masked, random = items(), np.random.default_rng(1)
    for name in masked.columns[1:]:
        masked = without(masked, random.random(len(masked)) < 0.3, name)
    drawn, best = clean(masked, fill="draw"), clean(masked, fill="best")
    assert alpha(drawn.table) == pytest.approx(alpha(items()), abs=0.025)
    assert alpha(best.table) > alpha(items()) + 0.04
    assert "inflate correlations" in best.said
    assert "inflate" not in drawn.said
    assert drawn.summary.unsettled == []


def test_an_order_given_by_value_labels_is_the_scale():
    column = Column("q", value_labels={"1": "Low", "2": "High", "8": "Unsure"})
    keys = ("1", "2", "8")
    answers = Answers(keys, keys, tuple((key,) for key in keys), np.ones(3, int))
    spec = QuestionSpec(kind="ordinal", levels=("Low", "High"))
    assert KINDS["ordinal"].scale(spec, answers, column, 20).ranks == {"1": 0, "2": 1}


def test_numbers_that_go_missing_together_are_scored_and_stated_as_such():
    truth, gone = table(1200, z=normal, x=skewed, y=lambda r, n, z, x: 1.2 * x)
    masked = without(truth, gone, "x", "y")
    found = clean(masked, fill="best")
    real = np.sqrt(np.mean((numbers(found) - truth["y"].to_numpy())[gone] ** 2))
    y = found.summary.questions[-1]
    assert y.held_out.error == pytest.approx(real, rel=0.3)
    assert y.missing_information == pytest.approx(gone.mean(), abs=0.03)
    assert "'x', 'y' were restored no better" in found.said

    drawn = clean(masked, fill="draw")
    assert np.median(np.abs(numbers(drawn) / numbers(drawn, "x") - 1.2)[gone]) < 0.02
    assert drawn.flags["probability"].cast(float).mean() < 0.2

    alone = clean(without(truth, gone, "y"), fill="best")
    assert alone.summary.questions[-1].held_out.error < real / 3
    assert alone.summary.questions[-1].missing_information < 0.05
    assert "no better" not in alone.said


@pytest.mark.parametrize("seed", range(5))
def test_the_holdout_copies_the_tables_own_patterns(seed):
    random = np.random.default_rng(seed)
    levels = random.integers(3, size=(500, 5))
    levels[random.random(500) < 0.3, :2] = GAP
    levels[random.random(500) < 0.3, 2] = GAP
    hidden = masking.like_its_gaps(responses(levels), np.ones(5, bool), 0.1, random)
    assert not (hidden & (levels == GAP)).any()
    assert (hidden[:, 0] == hidden[:, 1]).all()
    assert hidden.sum(axis=0) / (levels >= 0).sum(axis=0) == pytest.approx(0.1, abs=0.01)
    assert not (hidden[:, :3].any(axis=1) & hidden[:, 3:].any(axis=1)).any()


@pytest.mark.parametrize("seed", range(5))
def test_a_link_has_the_donors_share_and_covariance_and_keeps_the_impossible(seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=300)
    stops = (random.random(300) < 0.3 + 0.1 * x) * (x > -1.0) * 1.0
    scores, order = np.polyval(np.polyfit(x, stops, 1), x), np.argsort(x)
    link = Links.of(np.zeros(300, int), scores, stops, np.ones(300))
    before = (isotonic_regression(stops[order]).x - stops[order]) @ scores[order]
    after = link(scores[None])[0] - stops
    assert abs(after @ scores) < 0.01 * before
    assert after.mean() == pytest.approx(0, abs=1e-9)
    assert not link(scores[None, x < -1.0]).any()


def test_equations_that_run_out_of_rounds_say_so(monkeypatch):
    truth, gone = table(x=skewed, z=skewed, y=lambda r, n, x, z: x * z)
    assert clean(without(truth, gone, "y"), fill="draw").summary.unsettled == []
    monkeypatch.setattr(chained, "MOST_ROUNDS", 0)
    found = clean(without(truth, gone, "y"), fill="draw")
    # They were fitted to y's first fills, and y to the holdout's sketch of its neighbours.
    assert found.summary.unsettled == ["x", "z", "y"]
    assert "did not settle" in found.said


@pytest.mark.parametrize("fill", ["best", "draw"])
def test_a_rule_on_a_number_binds_its_expectation_and_its_draws(fill):
    truth, _ = table(x=skewed, y=lambda r, n, x: 1.2 * x)
    gone = (truth["x"] > 60).to_numpy() & (np.arange(len(truth)) % 3 == 0)
    masked = without(truth, gone, "y").with_columns(capped=pl.Series(np.where(gone, "yes", "no")))
    book = write("book.toml", '[[forbidden]]\ncapped = ["yes"]\ny = { min = 70 }')
    filled = JaccardImputer(codebook=book, fill=fill).fit_transform(masked)["y"].filter(gone)
    assert 60 < filled.median() <= filled.max() < 70


def test_the_likeliest_number_is_a_heap_that_is_nearly_sure():
    random = np.random.default_rng(0)
    works, age = random.random(700) < 0.55, random.integers(20, 60, 700)
    hours = works * random.integers(10, 3000, 700)
    truth = pl.DataFrame({"works": np.where(works, "yes", "no"), "age": age, "hours": hours})
    masked = truth.with_columns(pl.when(pl.int_range(700) >= 150).then("hours"))
    filled = clean(masked, "rules = []", fill="best").table[:150]
    assert ((filled["hours"] == "0") == (filled["works"] == "no")).all()


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("seed", range(3))
def test_recipients_who_are_alike_draw_on_all_the_donors_who_are(seed):
    random = np.random.default_rng(seed)
    groups = {name: random.choice(["a", "b"], 3000) for name in "xz"}
    truth = pl.DataFrame(groups | {"y": random.lognormal(10, 0.75, 3000).round()})
    masked = truth.with_columns(pl.when(pl.int_range(3000) >= 1200).then("y"))
    drawn = clean(masked, skips="fill").table["y"][:1200].cast(float)
    assert drawn.mean() == pytest.approx(truth["y"][1200:].mean(), rel=0.04)


def test_imputations_give_no_effect_to_a_group_of_which_nobody_answered():
    random, site = np.random.default_rng(0), np.repeat([*"ABCD"], [98, 98, 98, 6])
    said = random.normal(172, 9, 300).round()
    measured = np.where(site == "D", np.nan, (said + random.normal(0, 2, 300)).round(1))
    table = pl.DataFrame({"site": site, "said": said, "measured": measured}).fill_nan(None)
    filled = clean(table, 'skips = "fill"', imputations=10).table.filter(site="D")
    errors = filled["measured"].cast(float) - filled["said"].cast(float)
    assert len(errors) == 60 and errors.std() < 3.5 and errors.abs().max() < 10
