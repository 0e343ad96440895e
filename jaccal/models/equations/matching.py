"""Predictive mean matching: from a regression's score to chances, by donors of similar score.

Nothing is assumed of the answers' distribution.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import isotonic_regression

from jaccal.runtime.arrays import Bools, Floats, Ints, nearest

MATCHED_DONORS, MATCHES = 1024, 32  # Those that are kept, and those that a row is matched with.
SAME_SCORE = 0.25  # Within this many residual deviations, a number is taken as it is.
LOCAL_PULL = 0.2  # How far the matched donors' mean residual moves an expectation.
APART = 64.0  # Far more than a score, which estimates a chance, ever is.
# For draws, donors of nearly the same score take turns. Or like recipients would all get the same.
TURNS = 0.1 * np.random.default_rng(0).random((64, MATCHED_DONORS), np.float32)
ERRORS = 20  # Turns also reach two standard errors of a mean, as folds' scores differ by about one.


@dataclass(frozen=True)
class Possible:
    """Codes that each row might have, and their chances. Both are by row and possibility."""

    codes: Ints
    chances: Floats
    expected: Floats  # By row: the mean size, if the answer has one.

    def where(self, rows: Bools, otherwise: "Possible") -> "Possible":
        """Return these in some rows, and the others in the rest."""
        chances = self.chances * rows[:, None], otherwise.chances * ~rows[:, None]
        expected = np.where(rows, self.expected, otherwise.expected)
        return Possible(np.hstack([self.codes, otherwise.codes]), np.hstack(chances), expected)


@dataclass(frozen=True)
class Links:
    """For each step, the share of donors who stop there, as a rising function of their score.

    The steps lie end to end, each APART from the last, so that one call serves them all.
    """

    scores: Floats
    shares: Floats
    ends: Floats  # The least and the greatest score, by step.

    @classmethod
    def of(cls, steps: Ints, scores: Floats, stops: Floats, weights: Floats) -> "Links":
        """Fit them by isotonic regression, given each donor in each step. Ties count together.

        One step of a logistic regression then tilts each, and leaves a share of 0 or 1 as it is.
        Its slope ends between the donors' own, which is overfitted, and the score's shrunken one.
        """
        placed = (scores.clip(-APART / 3, APART / 3) + APART * steps).round(9)
        order = np.argsort(placed)
        firsts = np.flatnonzero(np.diff(placed[order], prepend=-np.inf))
        placed, steps = placed[order[firsts]], steps[order[firsts]]
        totals, stopped = (
            np.add.reduceat(own[order], firsts) for own in (weights, weights * stops)
        )
        distinct, shares = placed - APART * steps, stopped / totals
        fit = isotonic_regression(shares + 2 * steps, weights=totals)
        fitted, starts = (fit.x - 2 * steps).round(9), np.searchsorted(steps, range(steps[-1] + 1))

        def by_step(values: Floats) -> Floats:
            return np.asarray(np.add.reduceat(values, starts)[steps])

        give = fitted * (1 - fitted)
        held = totals * give
        apart = distinct - by_step(held * distinct) / (by_step(held) + 1e-12)
        slopes = by_step(totals * ((distinct + shares) / 2 - fitted) * apart)
        slopes /= by_step(held * apart**2) + 1e-12
        kept = np.column_stack([fit.blocks[:-1], fit.blocks[1:] - 1]).ravel()
        tilted = (fitted + slopes * apart * give)[kept].clip(0, 1)
        return cls(placed[kept], tilted, placed[[starts, np.append(starts[1:], 0) - 1]])

    @classmethod
    def straight(cls, count: int) -> "Links":
        """Take each score for the share itself."""
        ends = APART * np.arange(count) + np.array([[0.0], [1.0]])
        return cls(ends.T.ravel(), np.tile([0.0, 1.0], count), ends)

    def __call__(self, scores: Floats) -> Floats:
        """Return the shares, by step and row as the scores are."""
        placed = scores + APART * np.arange(len(scores))[:, None]
        return np.asarray(np.interp(placed.clip(*self.ends[:, :, None]), self.scores, self.shares))


@dataclass(frozen=True)
class Stretch:
    """A range of numbers, and donors in it, in groups that each span all the scores."""

    slopes: Floats
    noise: float
    centre: Floats
    mean: float
    inputs: Floats  # By input, group and donor.
    codes: Ints  # By group and donor.
    weights: Floats
    # The unit of TURNS. It is small beside the scores' spread, or slopes would shrink.
    reach: float
    takes_turns: bool = False

    @classmethod
    def of(cls, x: Floats, y: Floats, slopes: Floats, codes: Ints, weights: Floats) -> "Stretch":
        """Keep the donors, or a sample that spans their residuals."""
        scores, centre = slopes @ x, x.mean(axis=1)
        groups = int(np.clip(np.sqrt(len(y)), 1, MATCHES))
        count = min(len(y), MATCHED_DONORS) // groups * groups
        evenly = (np.arange(count) * 2 + 1) * len(y) // (2 * count)
        # Rows are in a shuffled order, so in that order equal scores fall at random.
        kept = np.sort(np.argsort(y - scores, kind="stable")[evenly])
        grouped = kept[np.argsort(scores[kept], kind="stable")].reshape(-1, groups).T
        inputs = np.ascontiguousarray(x[:, grouped] - centre[:, None, None], np.float32)
        noise, donors = float(np.std(y - scores)), (inputs, codes[grouped], weights[grouped])
        reach = min(noise, float(scores.std()) + ERRORS * noise / len(y) ** 0.5)
        return cls(slopes, noise, centre, float(y.mean()), *donors, reach)

    def possible(self, x: Floats, slopes: Floats, sizes: Floats) -> Possible:
        """Take each group's donor of the nearest score, moved by the difference in scores.

        Each row has its own slopes, and donors are scored by those: that is, on what it answered.
        """
        scores, (groups, each) = np.einsum("ij,ij->i", x - self.centre, slopes), self.codes.shape
        inputs = self.inputs.reshape(len(self.slopes), self.codes.size)
        is_own = (slopes != self.slopes).any(axis=1)
        gaps = self.slopes.astype(np.float32) @ inputs - scores[:, None].astype(np.float32)
        gaps[is_own] += (slopes[is_own] - self.slopes).astype(np.float32) @ inputs
        apart = np.abs(gaps)
        if self.takes_turns:
            turns = self.reach * TURNS[:, : groups * each]
            np.maximum(apart, turns[np.arange(len(x)) % len(TURNS)], out=apart)
        place = apart.reshape(len(x), groups, each).argmin(axis=2) + each * np.arange(groups)
        shifts, codes = -np.take_along_axis(gaps, place, axis=1), self.codes.take(place)
        chances = self.weights.take(place)
        chances /= chances.sum(axis=1, keepdims=True)
        moved, (low, high) = sizes[codes] + shifts, (self.codes.min(), self.codes.max())
        far = np.abs(shifts) > SAME_SCORE * self.noise
        codes[far] = low + nearest(sizes[low : high + 1], moved[far])
        line = (self.mean + scores).clip(sizes[low], sizes[high])
        local = (sizes[codes] * chances).sum(axis=1)
        return Possible(codes, chances, line + LOCAL_PULL * (local - line))
