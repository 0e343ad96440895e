"""Rubin's rules, for any estimates."""

import math
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtri, stdtr, stdtrit

from jaccal.analysis.joint import wald
from jaccal.errors import InputError, suggest
from jaccal.runtime.arrays import Floats

STEADY = 0.05  # The share by which a standard error may change with the seed.
LEVEL = re.compile(r"\[[^\]]*\]")  # As in `region[T.north]`.
ROUNDING = 1e-12  # Estimates this near each other, as a share, are the same.


def pool(
    estimates: Any,
    variances: Any = None,
    *,
    degrees_of_freedom: float | None = None,
    confidence: float = 0.95,
    joint: str | Sequence[str | int] | None = None,
) -> pl.DataFrame:
    """Combine one model's estimates over multiple imputations, by Rubin's rules.

    It warns if more imputations are needed for standard errors that hold within 5% under another
    seed, by von Hippel's (2020) rule.

    Parameters
    ----------
    estimates : array of shape (m, p) or (m,), or a list of m fitted models
        A model needs `params` and `bse`, as statsmodels' results have.
    variances : array of the same shape, optional
        The squared standard errors, unless `estimates` are models.
    degrees_of_freedom : float, optional
        Those of the model on a complete table, for Barnard and Rubin's (1999) adjustment. By
        default those that the models' own tests use, and without any infinite.
    confidence : float
        The coverage of the interval.
    joint : str or list, optional
        Test that these terms are all 0, as mice's `D1` does. Give their names or their places. A
        factor's name, such as `"region"`, stands for all its levels. Models then need
        `cov_params`, or else `variances` must be covariance matrices, of shape (m, p, p).

    Returns
    -------
    polars.DataFrame
        For each `term`: `estimate`, `standard_error`, the interval's `lower` and `upper`,
        `degrees_of_freedom`, `missing_information`, the share of variance due to the gaps, and
        the two-sided `p_value`. With `joint`, one row: `terms`, the F `statistic`, its
        `numerator_degrees_of_freedom` and `degrees_of_freedom`, `relative_increase_in_variance`
        and `p_value`.

    Examples
    --------
    >>> pool([[1.0], [1.1], [0.9]], [[1.0]] * 3).select("estimate", "standard_error").row(0)
    (1.0, 1.0066445913694333)
    """
    if variances is None:
        estimates, variances, freedom = _of_models(list(estimates), whole=joint is not None)
        degrees_of_freedom = freedom if degrees_of_freedom is None else degrees_of_freedom
    terms, means = _aligned(estimates)
    if not (degrees_of_freedom is None or degrees_of_freedom > 0):
        raise InputError("The degrees of freedom must be positive.")
    if joint is not None:
        return _tested(terms, means, variances, joint, degrees_of_freedom or math.inf)
    their_terms, squares = _aligned(variances)
    if means.shape != squares.shape or terms != their_terms:
        raise InputError("The estimates and the variances must have the same shape and terms.")
    if (squares < 0).any():
        raise InputError("No variance may be negative.")
    if len(means) < 2:
        raise InputError(f"Pooling needs at least 2 imputations, and there is {len(means)}.")
    pooled = combined(means, squares, degrees_of_freedom or math.inf, confidence)
    if advice := advice_on(pooled, len(means)):
        warnings.warn(advice, stacklevel=2)
    size = (pooled["estimate"] / pooled["standard_error"]).abs()
    chance = 2 * stdtr(pooled["degrees_of_freedom"].to_numpy(), -size.to_numpy())
    return pooled.select(pl.Series("term", terms, pl.String), pl.all(), p_value=chance)


def combined(
    estimates: Floats, variances: Floats, freedom: Floats | float, confidence: float
) -> pl.DataFrame:
    """Apply the rules to arrays by imputation and estimand. One copy is taken as complete."""
    if not 0 < confidence < 1:
        raise InputError(f"`confidence` must lie between 0 and 1, not {confidence}.")
    m, mean = len(estimates), estimates.mean(axis=0)
    between = (1 + 1 / m) * ((estimates - mean) ** 2).sum(axis=0) / max(m - 1, 1)
    between[between < (ROUNDING * mean) ** 2] = 0
    total = variances.mean(axis=0) + between
    missing = between / np.maximum(total, 1e-300)
    if m == 1:
        inverse, missing = 1 / freedom + 0 * missing, missing * np.nan
    else:
        inverse = missing**2 / (m - 1)
        if np.isfinite(freedom).all():
            complete = (freedom + 1) / (freedom + 3) * freedom
            # Where nearly all is missing, this would tend to 0, and the interval to infinity.
            inverse += 1 / np.maximum(complete * (1 - missing), np.clip(complete, 1e-9, 1))
    with np.errstate(divide="ignore"):
        margin = stdtrit(1 / inverse, (1 + confidence) / 2) * np.sqrt(total)
        columns = {"estimate": mean, "standard_error": np.sqrt(total), "lower": mean - margin}
        columns |= {"upper": mean + margin, "degrees_of_freedom": 1 / inverse}
    return pl.DataFrame(columns | {"missing_information": missing}).fill_nan(None)


def advice_on(pooled: pl.DataFrame, m: int) -> str:
    """Say how many imputations it would take, if that is more.

    A few imputations may understate the missing information, so the rule takes its upper bound.
    """
    missing = float(np.nanmax([0, *pooled["missing_information"].to_numpy()]))
    bound = float(expit(logit(missing) + ndtri(0.975) * math.sqrt(2 / m)))
    needed = math.ceil(1 + (bound / STEADY) ** 2 / 2)
    if needed <= m:
        return ""
    return (
        f"Up to {bound:.0%} of the information may be missing, so with {m} imputations a standard "
        f"error may change by over {STEADY:.0%} with the seed. Use about {needed}."
    )


def _tested(
    terms: list[str], means: Floats, matrices: Any, joint: str | Sequence[str | int], freedom: float
) -> pl.DataFrame:
    places: dict[int, None] = {}
    for name in map(str, [joint] if isinstance(joint, str) else joint):
        matches = [
            n
            for n, term in enumerate(terms)
            if name == term or (not LEVEL.search(name) and _factors(term) == _factors(name))
        ]
        if not (matches or (name.isdecimal() and int(name) < len(terms))):
            raise InputError(f"There is no term {name!r}.{suggest(name, terms)}")
        places |= dict.fromkeys(matches or [int(name)])
    try:
        named = (
            m.loc[terms, terms] if isinstance(getattr(m, "columns", [0])[0], str) else m
            for m in matrices
        )
        covariances = np.array([*named], float).reshape(len(means), len(terms), len(terms))
    except (AttributeError, KeyError, TypeError, ValueError):
        raise InputError("A joint test needs a covariance matrix for each imputation.") from None
    if not (chosen := [*places]) or len(means) < 2:
        raise InputError("A joint test needs a term, and at least 2 imputations.")
    test = wald(means[:, chosen], covariances[:, chosen][:, :, chosen], freedom)
    return pl.DataFrame([{"terms": ", ".join(terms[place] for place in chosen), **test}])


def _factors(term: str) -> set[str]:
    """Name the factors of a term such as `C(region)[T.north]:age`."""
    return {re.sub(r"^C\((\w+).*", r"\1", own) for own in LEVEL.sub("", term).split(":")}


def _of_models(models: list[Any], *, whole: bool) -> tuple[list[Any], list[Any], float | None]:
    if not all(hasattr(model, "params") and hasattr(model, "bse") for model in models):
        raise InputError("Give the variances too, or a list of results with `params` and `bse`.")
    # Under clustering, `df_resid` far overstates the degrees of freedom.
    stated = (getattr(m, "df_resid_inference", None) or getattr(m, "df_resid", 0) for m in models)
    freedoms = [float(freedom) for freedom in stated if freedom > 0]
    has_matrices = whole and all(hasattr(model, "cov_params") for model in models)
    variances = [model.cov_params() if has_matrices else np.square(model.bse) for model in models]
    return [model.params for model in models], variances, min(freedoms, default=None)


def _aligned(rows: Any) -> tuple[list[str], Floats]:
    """Return the terms' names, and a matrix. Rows with names are matched by those."""
    if hasattr(rows, "columns"):
        return list(map(str, rows.columns)), _aligned(rows.to_numpy())[1]
    try:
        rows = list(rows)
        names = list(rows[0].keys()) if rows and hasattr(rows[0], "keys") else []
        if names and any({*row.keys()} != {*names} for row in rows):
            raise ValueError("a term is not in every one")
        matrix = np.array([[row[name] for name in names] if names else row for row in rows], float)
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        if matrix.ndim != 2:
            raise ValueError(f"they have {matrix.ndim} dimensions")
    except (TypeError, ValueError) as error:
        raise InputError(f"Each imputation must give one number for each term: {error}.") from None
    return list(map(str, names or range(matrix.shape[1]))), matrix
