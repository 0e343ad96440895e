"""One suite that every method passes, then what is particular to each."""

import numpy as np
import polars as pl
import pytest

from jaccal.hotdeck import votes
from jaccal.hotdeck.block import BARRED, Block, Request
from jaccal.hotdeck.holdout import Holdout
from jaccal.hotdeck.methods import METHODS
from jaccal.models import blend, draws
from jaccal.models.training import Training
from jaccal.similarity.measures import Initial
from jaccal.survey.responses import GAP
from support import accuracy, clean, hide, repeated, responses, survey

every_method = pytest.mark.parametrize("method", METHODS)


@pytest.mark.slow_after(4)
@every_method
@pytest.mark.parametrize("fill", ["best", "draw"])
def test_only_gaps_change_each_to_a_given_answer_in_any_row_order(method, fill):
    masked = hide(survey(150))
    found = clean(masked, method=method, fill=fill)
    for name in masked.columns:
        assert (found.table[name] == masked[name]).all()
        assert set(found.table[name]) == set(masked[name].drop_nulls())
    assert found.flags.height == masked.null_count().sum_horizontal().item()
    assert found.flags["probability"].cast(float).is_between(1e-9, 1).all()
    shuffled = clean(masked.sample(fraction=1, shuffle=True, seed=3), method=method, fill=fill)
    assert shuffled.table.sort("id").equals(found.table.sort("id"))


def test_without_ids_shuffling_changes_nothing_either():
    masked = hide(survey(150)).drop("id")
    order = np.random.default_rng(0).permutation(150)
    assert clean(masked[order], fill="best").table.equals(clean(masked, fill="best").table[order])


@pytest.mark.slow
def test_the_methods_beat_the_mode_and_auto_beats_the_plain_vote():
    # Three unrelated topics, so that it matters which questions a donor agrees on.
    topics = [survey(800, 5, seed=seed).drop("id") for seed in range(3)]
    truth = pl.DataFrame(np.hstack(topics).tolist(), orient="row")
    masked = hide(truth, 0.4)
    scores = {
        method: accuracy(truth, masked, clean(masked, method=method, fill="best").table)
        for method in METHODS
    }
    assert min(score for method, score in scores.items() if method != "mode") > scores["mode"] + 0.1
    assert scores["auto"] > scores["knn"]
    assert scores["knn"] > accuracy(
        truth, masked, clean(masked, method="knn", similarity="initial").table
    )


@pytest.mark.parametrize("method", ["auto", "knn"])
def test_the_similarity_takes_part_in_a_vote(method):
    masked = hide(survey(200), 0.4)
    stated = {
        tuple(clean(masked, method=method, similarity=name, k=15, fill="best").flags["probability"])
        for name in ("calibrated", "initial", "expected")
    }
    assert len(stated) == 3


@pytest.mark.parametrize("fill", ["best", "draw"])
def test_under_auto_the_similarity_changes_no_level(fill):
    masked = hide(survey(200), 0.4)
    first, second = (
        clean(masked, similarity=name, fill=fill) for name in ("calibrated", "initial")
    )
    assert first.table.equals(second.table)


def test_held_out_accuracy_speaks_of_the_questions_that_were_filled():
    table = survey(400)
    noise = pl.Series("noise", np.random.default_rng(0).choice(list("abcd"), 400))
    summary = clean(table.with_columns(hide(table.with_columns(noise))["noise"])).summary
    assert summary.held_out == summary.questions[-1].held_out
    assert summary.held_out.accuracy < summary.questions[0].held_out.accuracy


def test_stated_probabilities_and_held_out_accuracy_come_true():
    truth = survey(1200, 10, noise=0.4)
    masked = hide(truth, 0.3)
    found = clean(masked, fill="best")
    really = accuracy(truth, masked, found.table)
    assert found.flags["probability"].cast(float).mean() == pytest.approx(really, abs=0.04)
    assert found.summary.held_out.accuracy == pytest.approx(really, abs=0.06)


@every_method
def test_held_out_accuracy_is_chance_on_noise_so_nothing_leaks(method):
    found = clean(hide(survey(600, 10, noise=1), 0.1), method=method)
    assert found.summary.held_out.accuracy == pytest.approx(0.25, abs=0.06)


def test_a_holdout_hides_its_cells_from_the_similarity_too():
    table = responses(np.random.default_rng(0).integers(3, size=(80, 5)))
    holdout = Holdout(Training(table, np.ones(80, np.float32), np.ones(5, bool)))
    assert len(holdout.truth) == 40
    for seen in (holdout.block.donors, holdout.block.measure.anchors):
        assert (seen.levels[holdout.rows, holdout.questions] == GAP).all()


@pytest.mark.parametrize("method", ["knn", "hamming"])
def test_k_follows_the_table_unless_given(method):
    twins = pl.concat([survey(150, 10, noise=1).drop("id")] * 2)
    assert clean(hide(twins, 0.02), method=method).summary.k <= 3
    assert clean(hide(survey(600, noise=0.6)), method=method).summary.k >= 20
    assert clean(hide(twins), method=method, k=7).summary.k == 7


def test_hamming_counts_differing_bits_and_a_donors_gap_as_one():
    table = responses([[0, 1, GAP, GAP], [0, 1, 1, 0], [1, 1, 0, 1], [GAP, 0, 1, 1]])
    block = Block(
        table.take(slice(1)),
        table.take(slice(1, None)),
        np.ones(3, np.float32),
        Initial(),
    )
    prediction = METHODS["hamming"](2).predictor(block)(
        Request(3, np.arange(1), table.take(slice(1)), np.zeros(3))
    )
    assert prediction.closeness.tolist() == [[0, -2, -3]]
    assert prediction.probabilities.tolist() == [[0.5, 0.5]]


@pytest.mark.parametrize("vote", [votes.equal, votes.steep])
def test_tied_donors_count_alike_and_barred_ones_not_at_all(vote):
    closeness = np.array([[0.5, 0.5, 0.5, 0.1, 0.9 + BARRED], [BARRED] * 5], np.float32)
    offers = np.eye(4, dtype=np.float32)[[0, 1, 1, 2, 3]]
    one, all_ = vote(closeness, offers, (1, 99))
    assert one == pytest.approx(np.array([[1 / 3, 2 / 3, 0, 0], [0, 0, 0, 0]]))
    assert all_[0, 3] == 0 < all_[0, 2]


def test_the_blend_finds_the_part_that_knows():
    random = np.random.default_rng(0)
    knows, noise = random.dirichlet(np.ones(3), (2, 4000))
    weights = blend.fit(
        np.stack([knows, noise, np.full_like(noise, 1 / 3)]),
        draws.independent(knows, random),
        np.array([0.5, 0.5]),
    )
    assert weights == pytest.approx([1, 0], abs=0.08)


def test_balanced_draws_keep_each_chance_and_land_on_the_totals():
    random = np.random.default_rng(0)
    chances = random.dirichlet(np.ones(4), 60)
    chances[:20, 1] = 0
    chances /= chances.sum(axis=1, keepdims=True)
    found = np.eye(4)[[draws.balanced(chances, np.ones(60), random) for _ in range(1500)]]
    assert found.mean(axis=0) == pytest.approx(chances, abs=0.05)
    assert not found[:, :20, 1].any()
    alone = np.eye(4)[[draws.independent(chances, random) for _ in range(300)]]
    assert found.sum(axis=1).var(axis=0).sum() < alone.sum(axis=1).var(axis=0).sum() / 3


@pytest.mark.parametrize("method", ["auto", "knn", "hamming", "gaussian"])
def test_a_respondents_draws_hang_together(method):
    found = clean(
        repeated("same,x,y", (100, "s,a,a"), (100, "s,b,b"), (100, "s,,")),
        method=method,
        fill="draw",
    )
    drawn = found.table.tail(100)
    assert (drawn["x"] == drawn["y"]).mean() > 0.85
    assert (drawn["x"] == "a").mean() == pytest.approx(0.5, abs=0.05)


def test_best_warns_when_it_moves_shares_and_the_seed_moves_draws():
    text = repeated("same,mode", (70, "s,bus"), (30, "s,tram"), (100, "s,"))
    assert "'mode' by 15.0 points" in clean(text, fill="best").said
    assert "--fill draw" in clean(text, fill="best").said
    assert "--fill draw" not in clean(text).said
    assert not clean(text, fill="draw", seed=1).table.equals(clean(text, fill="draw").table)


@every_method
def test_imputations_carry_the_uncertainty_of_the_donors_themselves(method):
    text = repeated("same,mode", (12, "s,bus"), (12, "s,tram"), (400, "s,"))
    long = clean(text, method=method, imputations=16, skips="fill").table
    assert long.columns == ["id", "same", "mode", "imputation"]
    shares = long.group_by("imputation").agg((pl.col("mode") == "bus").mean())["mode"]
    assert len(shares) == 16
    assert shares.std() > 2 * np.sqrt(0.25 / 400)
