import warnings

import numpy as np
import pytest

from jaccal import ConvergenceWarning, InputError, calibrate, calibrate_blocks, estimate_jaccard
from jaccal.similarity import answers, cone, projector
from jaccal.similarity.measures import Calibrated
from jaccal.similarity.subspace import Subspace
from jaccal.survey.responses import GAP, Layout, Responses
from support import partly_observed

SOLVERS = ["auto", "dykstra"]
norm = np.linalg.norm


def sets(rows, features, share, seed=0, copies=1):
    bits, observed = (np.tile(a, (copies, 1)) for a in partly_observed(rows, features, share, seed))
    found = estimate_jaccard(bits, observed)
    return (found.similarity, found.lower, found.upper), estimate_jaccard(bits).similarity


def responses(rows, questions, hidden, seed):
    random = np.random.default_rng(seed)
    levels = np.where(
        random.random((rows, questions)) < hidden, GAP, random.integers(3, size=(rows, questions))
    )
    layout = Layout(np.full(questions, 3), np.ones(questions, bool), np.arange(0), np.zeros(0))
    return Responses(levels.astype(np.int16), np.zeros((rows, 0), bool), layout)


def survey_problem(*arguments):
    found = answers.estimate(responses(*arguments))
    return found.similarity, found.lower, found.upper


def correlations(rows, seed):
    noise = np.random.default_rng(seed).uniform(-1, 1, (rows, rows))
    return (noise + noise.T) / 2, 2 * np.eye(rows) - 1, 1


KINDS = {
    "many gaps": lambda seed: sets(230, 60, 0.2, seed)[0],
    "few gaps": lambda seed: sets(230, 40, 0.93, seed)[0],
    "high rank": lambda seed: sets(230, 300, 0.45, seed)[0],
    "duplicate rows": lambda seed: sets(70, 50, 0.5, seed, copies=3)[0],
    "survey": lambda seed: survey_problem(230, 12, 0.3, seed),
    "small": lambda seed: sets(12, 20, 0.4, seed)[0],
    "correlations": lambda seed: correlations(210, seed),
    "scalar bounds": lambda seed: (correlations(60, seed)[0], -0.2, 0.6),
    "no upper bound": lambda seed: (correlations(60, seed)[0], 0, np.inf),
}


@pytest.mark.parametrize("solver", SOLVERS)
def test_highams_example(solver):
    fit = calibrate([[1, 1, 0], [1, 1, 1], [0, 1, 1]], 2 * np.eye(3) - 1, 1, 1e-6, solver)
    assert fit.matrix[np.triu_indices(3, 1)] == pytest.approx([0.7607, 0.1573, 0.7607], abs=5e-5)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("problem", [sets(40, 25, 0.4)[0], survey_problem(40, 8, 0.35, 0)])
def test_solvers_agree_with_scs(solver, problem):
    import cvxpy

    start, lower, upper = problem
    x = cvxpy.Variable(start.shape, PSD=True)
    cvxpy.Problem(cvxpy.Minimize(cvxpy.sum_squares(x - start)), [x >= lower, x <= upper]).solve(
        "SCS", eps=1e-8
    )
    assert norm(calibrate(*problem, 1e-4, solver).matrix - x.value) < 2e-4 * norm(x.value - start)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_the_fast_solver_finds_algorithm_1s_projection(kind, seed):
    start, lower, upper = KINDS[kind](seed)
    exact, fit = (
        calibrate(start, lower, upper, 1e-3, "dykstra").matrix,
        calibrate(start, lower, upper),
    )
    distance = norm(exact - start)
    assert fit.converged and fit.iterations > 0
    assert norm(fit.matrix - exact) <= 0.01 * distance
    assert (fit.matrix == fit.matrix.T).all()
    assert (lower <= fit.matrix).all() and (fit.matrix <= upper).all()
    assert norm(np.linalg.eigvalsh(fit.matrix).clip(max=0)) <= 0.01 * distance


@pytest.mark.parametrize("problem", [sets(800, 60, 0.25)[0], survey_problem(800, 12, 0.5, 0)])
@pytest.mark.slow
def test_following_a_subspace_needs_no_full_decomposition_and_finds_the_same(problem, monkeypatch):
    decompose, sizes = cone.decompose, []
    monkeypatch.setattr(cone, "decompose", lambda m: sizes.append(len(m)) or decompose(m))
    followed = calibrate(*problem)
    assert followed.converged and max(sizes) < 300
    monkeypatch.setattr(projector, "LEAST_ROWS_TO_FOLLOW", 10**6)
    exact = calibrate(*problem, tol=2e-3).matrix
    assert norm(followed.matrix - exact) <= 0.01 * norm(exact - problem[0])
    assert 0.9 < followed.guaranteed_gain / norm(exact - problem[0]) ** 2 < 1.001


def test_the_proof_catches_an_eigenvector_that_the_subspace_missed():
    matrix = np.diag(np.r_[np.linspace(9, 1, 20), np.full(680, -1)]).astype(np.float32)
    subspace = Subspace(matrix)
    for _ in range(3):
        subspace.refine()
    assert subspace.is_complete(0.01)
    outside = np.random.default_rng(1).standard_normal(700).astype(np.float32)
    outside -= subspace.vectors @ (subspace.vectors.T @ outside)
    matrix += 1.1 * np.outer(outside, outside) / (outside @ outside)
    assert not subspace.is_complete(0.01)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("rows", [30, 220])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_the_gain_on_the_truth_is_at_least_the_guarantee_wherever_it_stops(solver, rows, share):
    problem, truth = sets(rows, 40, share)
    for options in ({"tol": 0.5}, {"tol": 0.05}, {"max_iter": 1}):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fit = calibrate(*problem, solver=solver, **options)
        gain = norm(problem[0] - truth) ** 2 - norm(fit.matrix - truth) ** 2
        assert gain >= fit.guaranteed_gain >= 0


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_guarantee_holds_for_the_hardest_truth_which_is_the_projection_itself(solver):
    problem, _ = sets(60, 30, 0.3)
    exact, fit = calibrate(*problem, tol=1e-6).matrix, calibrate(*problem, 0.2, solver)
    gain = norm(problem[0] - exact) ** 2 - norm(fit.matrix - exact) ** 2
    assert gain >= fit.guaranteed_gain > 0.8 * gain


@pytest.mark.parametrize("solver", SOLVERS)
def test_complete_data_is_a_fixed_point_returned_at_once(solver):
    problem, truth = sets(40, 30, 1.0, copies=2)
    for bounds in (problem[1:], (0, 1)):
        fit = calibrate(truth, *bounds, solver=solver)
        assert (fit.matrix == truth).all() and fit.matrix is not truth
        assert (fit.converged, fit.iterations, fit.guaranteed_gain) == (True, 0, 0)


@pytest.mark.parametrize("solver", SOLVERS)
def test_with_no_bounds_it_clips_the_eigenvalues(solver):
    fit = calibrate([[0, 1], [1, 0]], solver=solver)
    assert fit.converged and fit.matrix == pytest.approx(np.full((2, 2), 0.5))


@pytest.mark.parametrize("size", [1, 7, 25, 100])
def test_divide_and_conquer_is_never_worse(size):
    problem, truth = sets(60, 30, 0.3)
    fit = calibrate_blocks(*problem, block_size=size)
    gain = norm(problem[0] - truth) ** 2 - norm(fit.matrix - truth) ** 2
    assert gain >= fit.guaranteed_gain >= 0
    assert (gain > 0) == (size > 1)
    assert (fit.matrix[:size, size:] == problem[0][:size, size:]).all()


@pytest.mark.parametrize("solver", SOLVERS)
def test_stopping_short_is_said(solver):
    with pytest.warns(ConvergenceWarning, match="after 2 iterations"):
        assert not calibrate(*sets(50, 30, 0.3)[0], 1e-6, solver, max_iter=2).converged


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 0.5], [0.2, 1]],), r"`similarity` is not symmetric at \[0, 1\]"),
        (([[1, np.nan], [np.nan, 1]],), "not finite"),
        ((np.eye(2), np.nan), "`lower` is NaN"),
        ((np.eye(2), [[0, 0], [1, 0]], 1), "`lower` is not symmetric"),
        ((np.ones((2, 3)),), "square"),
        ((np.eye(2), np.zeros(2)), "scalar or have shape"),
        ((np.eye(2), 1, 0), "cross"),
        ((np.eye(2), -2, -1), "infeasible"),
        ((np.eye(3), *[np.array([[1, 1, 0], [1, 1, 1], [0, 1, 1.0]])] * 2), "infeasible"),
        ((np.eye(3), 2 * np.eye(3) - 1, 1.8 * np.eye(3) - 0.8), "infeasible"),
    ],
)
def test_bad_problems_are_refused(solver, arguments, message):
    with pytest.raises(InputError, match=message):
        calibrate(*arguments, solver=solver)


def test_rows_placed_from_anchors_are_nearer_the_truth_than_their_estimate():
    whole = responses(500, 10, 0, 0)
    masked = whole.hiding(*np.nonzero(np.random.default_rng(1).random((500, 10)) < 0.5))
    anchors = masked.take(slice(250))
    measure = Calibrated.fit(anchors, answers.estimate(anchors), exact=False, tol=0.05)
    others = measure.locate(masked.take(slice(250, None)))
    truth, initial = (answers.estimate(r.take(slice(250, None))) for r in (whole, masked))
    placed, apart = measure.between(others, others), ~np.eye(250, dtype=bool)
    assert norm((placed - truth.similarity)[apart]) < 0.9 * norm(
        initial.similarity - truth.similarity
    )
    assert (initial.lower <= placed)[apart].all() and (placed <= initial.upper).all()
