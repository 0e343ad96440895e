"""A whole table's equations, fitted by filling its gaps and fitting again until they settle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from jaccal.models import draws
from jaccal.models.amounts import NumberDistribution, mean
from jaccal.models.conditional import ConditionalModel, Distribution
from jaccal.models.draws import Draw
from jaccal.models.equations import compatible, echoes, inputs
from jaccal.models.equations.compatible import Compatible
from jaccal.models.equations.echoes import Plain
from jaccal.models.equations.equation import SHRUNK, UNSHRUNK, Equation, Priors
from jaccal.models.equations.inputs import Inputs
from jaccal.models.equations.matching import Possible
from jaccal.models.equations.regression import Resampling
from jaccal.models.equations.terms import Coding
from jaccal.models.training import Training
from jaccal.runtime.arrays import Bools, Floats, Ints, chunks
from jaccal.runtime.threads import in_parallel
from jaccal.survey.responses import GAP, Responses

RESAMPLED_ROUNDS = 3  # Of refitting, for each imputation.
SWEEPS = 2  # Of draws over a recipient's gaps, before the one that counts.
MOST_CELLS, LEAST_ROWS = 2**23, 5000  # Rows times bits to learn from.
ROWS_FOR_THREADS = 10_000  # With fewer, threads would mostly wait for the interpreter.
NUMBERS_ROUNDS, MOST_ROUNDS = 2, 16
SETTLED = 0.85  # An equation that leaves less than this of its best residual is still improving.
Chosen = Sequence[Inputs | None]  # By question: its inputs, or None to leave its equation alone.


@dataclass(frozen=True)
class Equations(ConditionalModel):
    """An equation for each question that anybody answered."""

    name = "equations"
    prior = 0.3
    draw_weight = 1.0

    coding: Coding
    equations: tuple[Equation | None, ...]
    completed: Ints  # The donors, with their gaps as last drawn.
    history: Floats  # By round and question.
    priors: Priors = SHRUNK
    echoes: tuple[int, ...] = ()  # Set only by `for_draws`.
    plain: tuple[Plain | None, ...] = ()  # By question.
    compatible: tuple[Compatible | None, ...] = ()  # Likewise.

    @classmethod
    def fit(cls, training: Training) -> Self:
        """Learn from a table, with its gaps first drawn from the other models' guesses.

        Those say little of a number, so numbers have some rounds of their own first.
        """
        responses, random = _first_rows(training), training.random("equations")
        coding, count = Coding.of(responses), responses.levels.shape[1]
        given, is_number = coding.codes(responses), _is_number(responses)
        start = _at_random(_guessed(given, training, random), random)
        model = cls(coding, (None,) * count, start, np.zeros((0, count)))
        if len(numbers := np.flatnonzero(is_number)):
            chosen = model._choose(training, given, is_number, with_products=False)
            for number in range(NUMBERS_ROUNDS):
                model = model._round(given, chosen, random)
                if number == 0:  # The first fills of numbers were noise: do not draw from them.
                    model.completed[numbers] = given[numbers]
                model = model._redrawn(given, random)
        chosen = model._choose(training, given, np.ones(count, bool))
        return model._round(given, chosen, random)._settled(given, chosen, random)

    def continued(self, training: Training) -> Self:
        """Go on learning from the same rows, with some hidden answers given back."""
        responses, random = _first_rows(training), training.random("more equations")
        given = self.coding.codes(responses)
        restored = replace(self, completed=np.where(given < 0, self.completed, given))
        drawn = restored._redrawn(given, random).completed
        coding = Coding.of(responses)
        start = _at_random(coding.codes(self.coding.filled(responses, drawn)), random)
        model, given = replace(self, coding=coding, completed=start), coding.codes(responses)
        # The first inputs were chosen on guesses, which blur the weaker relationships.
        chosen = model._choose(training, given, np.ones(len(self.equations), bool))
        model = replace(model, equations=(None,) * len(chosen))._round(given, chosen, random)
        if (is_number := _is_number(responses)).any():  # Numbers gain from one more round.
            model = model._redrawn(given, random)._round(given, _only(chosen, is_number), random)
        return model._settled(given, chosen, random)

    def for_draws(self, training: Training) -> Self:
        """Fit some more rounds, under its own bootstrap if this is one of several imputations.

        The bootstrap carries the equations' uncertainty into the variance between imputations.
        It would only add error to a single draw, which instead leaves the coefficients unshrunk,
        so as to keep the donors' covariances.
        """
        random, bootstrap = training.random("equations"), None
        given = self.coding.codes(training.responses.take(slice(self.completed.shape[1])))
        model, every = self, np.ones(len(self.equations), bool)
        chosen = [equation.inputs if equation else None for equation in self.equations]
        if (weights := training.resampling) is None:
            model = replace(self, priors=UNSHRUNK)
        else:
            signs = random.choice([-1.0, 1.0], len(weights))
            bootstrap = Resampling(weights, signs, random)
        has_gaps = (given[: len(chosen)] == GAP).any(axis=1)
        heard = echoes.find(self.coding, given, self.completed, training.computed)
        left_out = echoes.by_question(heard, training.follow_ups, len(chosen))
        model = replace(model, echoes=tuple(heard))
        is_filter = np.isin(np.arange(len(chosen)), [*training.follow_ups])
        for number in range(RESAMPLED_ROUNDS):
            if number:
                model = model._redrawn(given, random)
            if number == 1:  # Which inputs matter is in doubt too, so each copy chooses its own.
                chosen = model._choose(training, given, every)
            if number < 2:
                owners = (self.coding.owners[own.terms] if own else () for own in chosen)
                is_echoed = [np.isin(*pair).any() for pair in zip(owners, left_out, strict=True)]
                plain = model._choose(training, given, np.array(is_echoed), without=left_out)
            # Until the last round, an equation serves only to fill the donors' own gaps.
            needed = has_gaps | (number + 1 == RESAMPLED_ROUNDS)
            model = model._refitted(given, _only(chosen, needed), random, bootstrap, for_draws=True)
            # A filter's chances are weighed again by its follow-ups, which magnifies their noise.
            apart = replace(model, equations=(None,) * len(chosen))
            for priors, own in (model.priors, ~is_filter), (self.priors, is_filter):
                due, apart = _only(plain, needed & own), replace(apart, priors=priors)
                apart = apart._refitted(given, due, random, bootstrap, for_draws=True)
            model = model._with_plain(apart, given, left_out, training)
            fitted = compatible.fit(
                model.coding, given, model.completed, chosen, training, bootstrap
            )
            model = replace(model, compatible=fitted)
        return model

    def _with_plain(
        self, apart: Self, given: Ints, left_out: list[Ints], training: Training
    ) -> Self:
        """Keep the equations of `apart`, which were fitted without echoes, beside its own."""

        def plain(question: int, equation: Equation) -> Plain:
            whole, follow_ups = self.equations[question], training.follow_ups.get(question, [])
            assert whole
            heard = np.intersect1d(self.coding.owners[whole.inputs.terms], left_out[question])
            rivals = echoes.rivals(self.coding, given, question, heard, equation.unexplained)
            equation = equation.linear() if follow_ups else equation
            return Plain(equation, heard, heard[np.isin(heard, [*rivals, *follow_ups])])

        plains = (plain(q, own) if own else None for q, own in enumerate(apart.equations))
        return replace(self, plain=tuple(plains))

    @property
    def unsettled(self) -> list[int]:
        """The questions whose equations were still improving in the last round."""
        best = np.fmin.reduce(self.history[:-1], initial=np.nan)
        return np.flatnonzero(self.history[-1] + 1e-5 < SETTLED * best).tolist()

    def terms(self, question: int) -> list[tuple[int, ...]]:
        """List the questions in an equation, and then the pairs whose products are in it."""
        if not (equation := self.equations[question]):
            return []
        owners = self.coding.owners[equation.inputs.terms]
        pairs = {tuple(sorted(pair)) for pair in owners[equation.inputs.pairs].T.tolist()}
        return [*((own,) for own in np.unique(owners).tolist()), *sorted(pairs)]

    def predict(self, question: int, known: Responses) -> Distribution | None:
        """Return some rows' predictive distribution, if any donor answered the question."""
        if not self.equations[question]:
            return None
        codes, terms = self.coding.codes(known), self.coding.questions[question]
        possible = self._possible(question, codes, codes)
        levels, amounts = terms.levels[possible.codes], terms.amounts[possible.codes]
        expected = terms.origin + terms.unit * possible.expected
        if terms.is_logged:
            expected = mean(amounts, possible.chances)
        answers = NumberDistribution(levels, amounts, possible.chances, expected)
        is_number = question in known.layout.numbers
        return Distribution(answers.by_level(terms.width), answers if is_number else None)

    def first_draws(self, recipients: Responses, draw: Draw) -> Responses:
        """Start the chain with a few sweeps of draws that ignore the rules. Echoes stay gaps."""
        codes = given = self.coding.codes(recipients)
        for _ in range(SWEEPS):
            codes = self._drawn(given, codes, draw)
        codes[list(self.echoes)] = given[list(self.echoes)]
        return self.coding.filled(recipients, codes)

    def _possible(self, question: int, codes: Ints, given: Ints) -> Possible:
        if own := self.compatible and self.compatible[question]:
            return own.possible(self.coding, codes, given, partial(self._regressed, question))
        return self._regressed(question, codes, given)

    def _regressed(self, question: int, codes: Ints, given: Ints) -> Possible:
        """Ask a question's equation or, in rows that lack the echoes in it, its plain one."""
        equation, plain = self.equations[question], self.plain and self.plain[question]
        assert equation
        if not plain:
            return equation.possible(self.coding, codes, question)
        codes, lacking = codes.copy(), plain.suits(given)
        codes[plain.echoes] = given[plain.echoes]
        if lacking.all():
            return plain.equation.possible(self.coding, codes, question)
        whole = equation.possible(self.coding, codes, question)
        if not lacking.any():
            return whole
        return plain.equation.possible(self.coding, codes, question).where(lacking, whole)

    def _choose(
        self,
        training: Training,
        given: Ints,
        wanted: Bools,
        *,
        with_products: bool = True,
        without: Sequence[Ints] = (),
    ) -> list[Inputs | None]:
        if not wanted.any():
            return [None] * len(wanted)
        compared = training.responses.layout.compared
        table = inputs.Completed(self.coding, given, self.completed, compared)

        def choose(question: int) -> Inputs | None:
            if not wanted[question]:
                return None
            barred = without[question] if without else np.arange(0)
            return table.inputs(question, training.wanted_for(question), barred, with_products)

        return list(in_parallel(choose, range(len(wanted)), self._workers))

    @property
    def _workers(self) -> int | None:
        return None if self.completed.shape[1] >= ROWS_FOR_THREADS else 1

    def _round(self, given: Ints, chosen: Chosen, random: np.random.Generator) -> Self:
        model = self._refitted(given, chosen, random, None, for_draws=False)
        left = [equation.unexplained if equation else np.nan for equation in model.equations]
        return replace(model, history=np.vstack([model.history, left]))

    def _settled(self, given: Ints, chosen: Chosen, random: np.random.Generator) -> Self:
        """Fit again, on fresh draws, the equations that still improve."""
        model = self
        for _ in range(MOST_ROUNDS):
            if not (due := np.isin(np.arange(len(chosen)), model.unsettled)).any():
                break
            model = model._redrawn(given, random, due)._round(given, _only(chosen, due), random)
        return model

    def _redrawn(self, given: Ints, random: np.random.Generator, due: Bools | None = None) -> Self:
        def draw(chances: Floats, _: Ints) -> Ints:
            return draws.independent(chances, random)

        return replace(self, completed=self._drawn(given, self.completed, draw, due))

    def _drawn(self, given: Ints, start: Ints, draw: Draw, due: Bools | None = None) -> Ints:
        codes = start.copy()
        for question, equation in enumerate(self.equations):
            if equation and (due is None or due[question]):
                gaps = np.flatnonzero(given[question] == GAP)
                for rows in (gaps[part] for part in chunks(len(gaps), 2048)):
                    possible = self._possible(question, codes[:, rows], given[:, rows])
                    picks = np.arange(len(rows)), draw(possible.chances, rows)
                    codes[question, rows] = possible.codes[picks]
        return codes

    def _refitted(
        self,
        given: Ints,
        chosen: Chosen,
        random: np.random.Generator,
        bootstrap: Resampling | None,
        *,
        for_draws: bool,
    ) -> Self:
        def fitted(question: int) -> Equation | None:
            if not (selected := chosen[question]):
                return self.equations[question]
            rows = self.coding.answered(given, question)
            codes, own = self.completed[:, rows], bootstrap and bootstrap.take(rows)
            expected, drawn = selected.in_clusters(self.coding, codes, question, random)
            equation = Equation.fit(self.coding, codes, question, drawn, self.priors, own)
            return equation if for_draws else replace(equation, inputs=expected)

        # The bootstrap and clusters draw from one stream, so there the order must be kept.
        workers = 1 if bootstrap or self.coding.units is not None else self._workers
        equations = in_parallel(fitted, range(len(chosen)), workers)
        return replace(self, equations=tuple(equations))


def _first_rows(training: Training) -> Responses:
    """Return as many as are worth learning from. They come in no meaningful order."""
    bits = int(training.responses.layout.widths.sum())
    return training.responses.take(slice(max(LEAST_ROWS, MOST_CELLS // bits)))


def _is_number(responses: Responses) -> Bools:
    return np.isin(np.arange(responses.levels.shape[1]), responses.layout.numbers)


def _only(chosen: Chosen, wanted: Bools) -> list[Inputs | None]:
    return [own if wanted[question] else None for question, own in enumerate(chosen)]


def _guessed(given: Ints, training: Training, random: np.random.Generator) -> Ints:
    """Draw all gaps but those of numbers from other models' guesses, among the levels given."""
    if (guess := training.guess) is None:
        return given
    codes, responses = given.copy(), _first_rows(training)
    chances = np.vstack([guess(responses.levels[rows]) for rows in chunks(len(responses), 2048)])
    for question in np.flatnonzero(~_is_number(responses)).tolist():
        column, width = responses.levels[:, question], responses.layout.widths[question]
        if (seen := np.bincount(column[column >= 0], minlength=width) > 0).any():
            gaps = np.flatnonzero(column == GAP)
            own = chances[gaps, responses.layout.bits(question)] * seen
            codes[question, gaps] = draws.independent(own, random)
    return codes


def _at_random(given: Ints, random: np.random.Generator) -> Ints:
    codes = given.copy()
    for column in codes:
        if len(answers := column[column >= 0]):
            column[column == GAP] = random.choice(answers, np.sum(column == GAP))
    return codes
