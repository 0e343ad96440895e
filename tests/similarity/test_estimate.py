import itertools
import tracemalloc

import numpy as np
import pytest
import scipy.sparse

from jaccal import Gaps, InputError, calibrate, estimate_jaccard, expected_jaccard
from jaccal.similarity import answers
from jaccal.survey.responses import GAP, GATED, NOT_APPLICABLE, Layout, Responses
from support import partly_observed


def jaccard(a, b, weights=1):
    union = ((a | b) * weights).sum()
    return ((a & b) * weights).sum() / union if union else 0


def same(a, b):
    for name in ("similarity", "lower", "upper"):
        np.testing.assert_allclose(getattr(a, name), getattr(b, name), atol=1e-12)
    assert a.undefined_pairs == b.undefined_pairs


@pytest.mark.parametrize("seed", range(8))
def test_bounds_equal_a_search_of_all_completions(seed):
    random = np.random.default_rng(seed)
    bits, observed = random.random((6, 5)) < 0.4, random.random((6, 5)) < 0.6
    found = estimate_jaccard(bits, observed)
    ways = [
        [
            np.array(way)
            for way in itertools.product(
                *[[b] if o else [False, True] for b, o in zip(*row, strict=True)]
            )
        ]
        for row in zip(bits, observed, strict=True)
    ]
    undefined = 0
    for i, j in itertools.combinations(range(6), 2):
        values = [jaccard(a, b) for a in ways[i] for b in ways[j]]
        both = observed[i] & observed[j]
        undefined += not (bits[i] | bits[j])[both].any()
        assert (found.lower[i, j], found.upper[j, i]) == pytest.approx((min(values), max(values)))
        assert found.similarity[i, j] == pytest.approx(jaccard(bits[i, both], bits[j, both]))
    assert found.undefined_pairs == undefined


@pytest.mark.parametrize("seed", range(8))
def test_survey_bounds_equal_a_search_with_skips_gates_and_a_multi_select(seed):
    random = np.random.default_rng(seed)
    layout = Layout(np.array([3, 2, 1]), np.ones(3, bool), np.array([2, 2]), np.array([0.5, 0.5]))
    states = [
        [0, 1, 2, GAP, NOT_APPLICABLE],
        [0, 1, GAP, GATED, NOT_APPLICABLE],
        [0, 0, GAP, NOT_APPLICABLE],
    ]
    levels = np.column_stack([random.choice(options, 9) for options in states])
    ticks = (random.random((9, 2)) < 0.6) & (levels[:, 2:] >= 0)
    found = answers.estimate(Responses(levels, ticks, layout))

    def ways(row):
        parts = []
        for level, width in zip(levels[row, :2], (3, 2), strict=True):
            choices = {GAP: range(width), GATED: range(-1, width)}.get(level, [level])
            parts.append([np.arange(width) == choice for choice in choices])
        free = [np.array(way) for way in itertools.product([False, True], repeat=2)]
        parts.append(free if levels[row, 2] == GAP else [ticks[row]])
        return [np.concatenate(way) for way in itertools.product(*parts)]

    weights = np.r_[np.ones(5), 0.5, 0.5]
    for i, j in itertools.combinations(range(9), 2):
        values = [jaccard(a, b, weights) for a in ways(i) for b in ways(j)]
        assert (found.lower[i, j], found.upper[i, j]) == pytest.approx((min(values), max(values)))


def test_single_choice_bounds_are_tighter_than_bitwise_ones():
    layout = Layout(np.full(4, 3), np.ones(4, bool), np.arange(0), np.zeros(0))
    levels = np.array([[0, 1, GAP, GAP], [0, 2, 1, GAP]])
    tight = answers.estimate(Responses(levels, np.zeros((2, 0), bool), layout))
    loose = estimate_jaccard(layout.one_hot(levels), layout.spread(levels >= 0))
    assert (tight.lower[0, 1], tight.similarity[0, 1], tight.upper[0, 1]) == pytest.approx(
        (1 / 7, 1 / 3, 3 / 5)
    )
    assert loose.lower[0, 1] < tight.lower[0, 1] < tight.upper[0, 1] < loose.upper[0, 1]


def test_unobserved_bits_are_ignored_whatever_they_hold():
    bits, observed = partly_observed(20, 30, 0.5)
    for junk in (np.nan, 7, 1):
        messy = np.where(observed, bits, junk)
        same(estimate_jaccard(messy, observed), estimate_jaccard(bits, observed))
        same(
            estimate_jaccard(scipy.sparse.csr_array(messy), observed),
            estimate_jaccard(bits, observed),
        )


@pytest.mark.parametrize(
    "sparse_bits", [np.asarray, scipy.sparse.csr_array, scipy.sparse.coo_matrix]
)
def test_every_way_to_state_a_mask_agrees(sparse_bits):
    bits, by_group = partly_observed(15, 24, 0.6)[0], partly_observed(15, 6, 0.6)[1]
    groups = np.arange(24) % 6
    observed = by_group[:, groups]
    masks = [
        scipy.sparse.csr_array(observed),
        Gaps(~observed),
        Gaps(scipy.sparse.csr_array(~observed)),
        Gaps(~by_group, groups),
        Gaps(scipy.sparse.csr_array(~by_group), groups),
    ]
    for mask in masks:
        same(estimate_jaccard(sparse_bits(bits), mask), estimate_jaccard(bits, observed))
        np.testing.assert_allclose(
            expected_jaccard(sparse_bits(bits), mask), expected_jaccard(bits, observed), atol=1e-5
        )


@pytest.mark.slow
def test_sixteen_million_features_are_never_made_dense():
    random, rows, features = np.random.default_rng(0), 200, 16_000_000
    columns = random.integers(40_000, size=(rows, 1000)) * 400
    at = np.arange(rows).repeat(1000), columns.ravel()
    bits = scipy.sparse.csr_array((np.ones(columns.size, bool), at), shape=(rows, features))
    mask = Gaps(random.random((rows, 101)) < 0.4, (np.arange(features) % 101).astype(np.int8))
    tracemalloc.start()
    found, expected = estimate_jaccard(bits, mask), expected_jaccard(bits, mask)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows * features / 4
    truth = estimate_jaccard(bits).similarity
    assert (found.lower <= truth).all() and (truth <= found.upper).all()
    assert np.abs(expected - truth).mean() < truth.mean() / 2


def test_the_expected_index_beats_calibration_on_clustered_sets():
    bits, observed = partly_observed(300, 80, 0.3)
    truth, found = estimate_jaccard(bits).similarity, estimate_jaccard(bits, observed)
    calibrated = calibrate(found.similarity, found.lower, found.upper).matrix
    assert ((expected_jaccard(bits, observed) - truth) ** 2).mean() < (
        (calibrated - truth) ** 2
    ).mean()
    np.testing.assert_allclose(expected_jaccard(bits), truth, atol=1e-6)


def test_sets_with_no_known_member_are_not_alike():
    for function in (lambda *a: estimate_jaccard(*a).similarity, expected_jaccard):
        assert function(np.zeros((2, 3)), np.eye(2, 3, dtype=bool)).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("bits", "observed", "message"),
    [
        ([[0, 2]], None, "only 0 and 1, but holds 2"),
        ([[0, np.nan]], None, "holds nan"),
        ([0, 1], None, "rows and columns"),
        ([[0, 1]], [[True]], "shape"),
        ([[0, 1]], [[0.5, 1]], "The mask"),
        ([[0, 1]], Gaps([[True]], [0, 1]), "`groups`"),
    ],
)
def test_bad_sets_are_refused(bits, observed, message):
    with pytest.raises(InputError, match=message):
        estimate_jaccard(bits, observed)
