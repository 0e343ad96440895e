"""A whole table's equations, fitted by filling its gaps and fitting again until they settle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from jaccal.models import draws
from jaccal.models.amounts import NumberDistribution, mean
from jaccal.models.conditional import Ask, ConditionalModel, Distribution
from jaccal.models.draws import Draw
from jaccal.models.equations import compatible, echoes, inputs
from jaccal.models.equations.compatible import Compatible
from jaccal.models.equations.echoes import Plain
from jaccal.models.equations.equation import Equation
from jaccal.models.equations.inputs import Inputs
from jaccal.models.equations.matching import Possible
from jaccal.models.equations.regression import Resampling
from jaccal.models.equations.terms import Coding
from jaccal.models.kernel import Kernel, Scorer
from jaccal.models.training import Training
from jaccal.runtime.arrays import Bools, Floats, Ints, chunks
from jaccal.runtime.threads import in_parallel
from jaccal.survey.responses import GAP, Responses

RESAMPLED_ROUNDS, PRODUCT_ROUNDS = 3, 8  # Of refitting: for each imputation, and for an analysis.
ROWS_FOR_THREADS = 10_000  # With fewer, threads would mostly wait for the interpreter.
NUMBERS_ROUNDS, MOST_ROUNDS = 2, 16
SETTLED = 0.85  # An equation that leaves less than this of its best residual is still improving.
Chosen = Sequence[Inputs | None]  # By question: its inputs, or None to leave its equation alone.


@dataclass(frozen=True)
class Equations(ConditionalModel):
    """An equation for each question that anybody answered."""

    name = "equations"
    prior = 0.2
    draw_weight = 1.0

    coding: Coding
    kernel: Kernel
    equations: tuple[Equation | None, ...]
    completed: Ints  # The donors, with their gaps as last drawn.
    history: Floats  # By round and question: the share of variance that is left.
    means: tuple[Floats, ...] = ()  # By draw of the donors' gaps, and question.
    echoes: tuple[int, ...] = ()  # Set only by `for_draws`.
    plain: tuple[Plain | None, ...] = ()  # By question.
    compatible: tuple[Compatible | None, ...] = ()  # Likewise.

    @classmethod
    def fit(cls, training: Training) -> Self:
        """Learn from a table, with its gaps first drawn by latent classes. Numbers take longer."""
        responses, random = training.first_rows, training.random("equations")
        coding, every = Coding.of(responses), np.ones(responses.levels.shape[1], bool)
        given, is_number = coding.codes(responses), np.zeros_like(every)
        is_number[responses.layout.numbers] = True
        kernel, history = training.fitted(Kernel), np.zeros((0, len(every)))
        start = _first_fills(coding, given, kernel.classes.predict_bits(responses.levels), random)
        model = cls(coding, kernel, (None,) * len(every), start, history)
        model = model._traced(given)
        for number in range(NUMBERS_ROUNDS * is_number.any()):
            chosen = model._choose(training, given, is_number, with_products=False)
            model = model._round(given, chosen, random)
            if number == 0:  # The first fills of numbers were noise: do not draw from them.
                model.completed[responses.layout.numbers] = given[responses.layout.numbers]
            model = model._redrawn(given, random)
        return model._round(given, model._choose(training, given, every), random)

    def continued(self, training: Training) -> Self:
        """Draw the gaps again beside the holdout's answers, and go on until it settles."""
        random = training.random("more equations")
        given = self.coding.codes(training.responses.take(slice(self.completed.shape[1])))
        model = replace(self, completed=np.where(given < 0, self.completed, given))
        model = replace(model._redrawn(given, random), kernel=self.kernel.continued(training))
        # A few more answers hardly change what a choice depends on. A number's curves need them.
        anew = np.array([not own for own in self.equations])
        anew[training.responses.layout.numbers] = True
        fresh = zip(model._choose(training, given, anew), self.equations, strict=True)
        chosen = [new or (old.inputs if old else None) for new, old in fresh]
        model = model._round(given, chosen, random)
        for _ in range(MOST_ROUNDS):  # Those that still improve are fitted again, on fresh draws.
            if not (due := np.isin(np.arange(len(chosen)), model.unsettled)).any():
                break
            model = model._redrawn(given, random, due)._round(given, _only(chosen, due), random)
        return model

    def for_draws(self, training: Training) -> Self:
        """Add what draws need. One of several imputations goes on under its own bootstrap.

        The bootstrap carries the equations' uncertainty into the variance between imputations.
        It would only add error to a single draw.
        """
        random, bootstrap = training.random("equations"), None
        given = self.coding.codes(training.responses.take(slice(self.completed.shape[1])))
        every = np.ones(len(self.equations), bool)
        chosen = [equation.inputs if equation else None for equation in self.equations]
        if (weights := training.resampling) is not None:
            bootstrap = Resampling(weights, random.choice([-1.0, 1.0], len(weights)), random)
        heard = echoes.find(self.coding, given, self.completed, training.computed)
        left_out = echoes.by_question(heard, training.follow_ups, len(chosen))
        drawing = tuple(own and own.for_draws() for own in self.equations)
        model = replace(self, equations=drawing, echoes=tuple(heard))
        # The donors' gaps were drawn without the analyst's products, which return only slowly.
        is_additive = all(own.is_additive for own in training.analyses)
        rounds = PRODUCT_ROUNDS if not is_additive else RESAMPLED_ROUNDS if bootstrap else 1
        has_gaps = (given[: len(chosen)] == GAP).any(axis=1)
        for number in range(rounds):
            if number:
                model = model._redrawn(given, random)
            if number == 1:  # Which inputs matter is in doubt too, so each copy chooses its own.
                chosen = model._choose(training, given, every)
            if number < 2:
                owners = (self.coding.owners[own.terms] if own else () for own in chosen)
                is_echoed = [np.isin(*pair).any() for pair in zip(owners, left_out, strict=True)]
                plain = model._choose(training, given, np.array(is_echoed), without=left_out)
            # Until the last round, an equation serves only to fill the donors' own gaps.
            needed = has_gaps | (number + 1 == rounds)
            refit = partial(
                Equations._refitted, given=given, random=random, bootstrap=bootstrap, for_draws=True
            )
            if rounds > 1 or self.coding.units is not None:
                model = refit(model, chosen=_only(chosen, needed))
            # The neighbours have heard the echoes too, so a plain equation does without them.
            deaf = replace(self.kernel, regressions=(None,) * len(chosen))
            apart = replace(model, kernel=deaf, equations=(None,) * len(chosen))
            model = model._with_plain(refit(apart, chosen=_only(plain, needed)), left_out, training)
            fitted = compatible.fit(
                model.coding, given, model.completed, chosen, training, bootstrap
            )
            model = replace(model, compatible=fitted)
        return model

    def _with_plain(self, apart: "Equations", left_out: list[Ints], training: Training) -> Self:
        """Keep the equations of `apart`, which were fitted without echoes, beside its own."""

        def plain(question: int, equation: Equation) -> Plain:
            whole = self.equations[question]
            assert whole
            heard = np.intersect1d(self.coding.owners[whole.inputs.terms], left_out[question])
            # A filter's chances are weighed again by its follow-ups, which magnifies their noise.
            return Plain(equation.linear() if question in training.follow_ups else equation, heard)

        plains = (plain(q, own) if own else None for q, own in enumerate(apart.equations))
        return replace(self, plain=tuple(plains))

    @property
    def unsettled(self) -> list[int]:
        """The questions whose equations were still improving in the last round."""
        best = np.fmin.reduce(self.history[:-1], initial=np.nan)
        return np.flatnonzero(self.history[-1] + 1e-5 < SETTLED * best).tolist()

    @property
    def trace(self) -> Floats:
        """The course of its chain."""
        return np.array(self.means)

    def terms(self, question: int) -> list[tuple[int, ...]]:
        """List the questions in an equation, and then the pairs whose products are in it."""
        if not (equation := self.equations[question]):
            return []
        owners = self.coding.owners[equation.inputs.terms]
        pairs = {tuple(sorted(pair)) for pair in owners[equation.inputs.pairs].T.tolist()}
        return [*((own,) for own in np.unique(owners).tolist()), *sorted(pairs)]

    def asker(self, recipients: Responses) -> Ask:
        """Prepare to be asked many times about one table's rows."""
        return partial(self._predicted, self.kernel.scorer(recipients))

    def _predicted(
        self, scorer: Scorer, question: int, rows: Ints, known: Responses
    ) -> Distribution | None:
        if not self.equations[question]:
            return None
        codes = self.coding.codes(known, self._needed(question))
        terms = self.coding.questions[question]
        possible = self._possible(question, scorer(question, rows), codes, codes)
        levels, amounts = terms.levels[possible.codes], terms.amounts[possible.codes]
        expected = terms.origin + terms.unit * possible.expected
        if terms.is_logged:
            expected = mean(amounts, possible.chances)
        answers = NumberDistribution(levels, amounts, possible.chances, expected)
        is_number = question in known.layout.numbers
        return Distribution(answers.by_level(terms.width), answers if is_number else None)

    def drawing(self, recipients: Responses, draw: Draw) -> tuple[Responses, Ask]:
        """Start the chain with draws that ignore the rules. Echoes stay gaps."""
        codes = given = self.coding.codes(recipients)
        scorer = self.kernel.scorer(recipients)
        for _ in range(3 if self.compatible else 1):  # A product needs both its terms drawn first.
            codes = self._drawn(given, codes, scorer, draw)
        codes[list(self.echoes)] = given[list(self.echoes)]
        return self.coding.filled(recipients, codes), partial(self._predicted, scorer)

    def _needed(self, question: int) -> Ints | None:
        """Return the questions that one is predicted from, unless that may be any."""
        plain = self.plain and self.plain[question]
        each = (
            own.inputs.terms for own in (self.equations[question], plain and plain.equation) if own
        )
        return None if self.compatible else self.coding.owners[np.concatenate([*each])]

    def _possible(self, question: int, scores: Floats, codes: Ints, given: Ints) -> Possible:
        if own := self.compatible and self.compatible[question]:
            # The neighbours know of the outcome, which must be heeded only once.
            regressed = partial(self._regressed, question, scores * np.nan)
            return own.possible(self.coding, codes, given, regressed)
        return self._regressed(question, scores, codes, given)

    def _regressed(self, question: int, scores: Floats, codes: Ints, given: Ints) -> Possible:
        """Ask a question's equation or, in rows that lack the echoes in it, its plain one."""
        equation, plain = self.equations[question], self.plain and self.plain[question]
        assert equation
        if not plain:
            return equation.possible(self.coding, codes, question, scores)
        codes, lacking = codes.copy(), np.asarray((given[plain.echoes] < 0).all(axis=0))
        codes[plain.echoes] = given[plain.echoes]
        unheard = partial(plain.equation.possible, self.coding, codes, question, scores[:0])
        if lacking.all():
            return unheard()
        whole = equation.possible(self.coding, codes, question, scores)
        return unheard().where(lacking, whole) if lacking.any() else whole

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

        asked = {
            question: training.wanted_for(question) for question in np.flatnonzero(wanted).tolist()
        }
        terms = table.terms(asked, without)

        def completed(question: int) -> Inputs | None:
            if question not in terms:
                return None
            return (
                table.with_products(question, terms[question])
                if with_products
                else Inputs(terms[question])
            )

        return list(in_parallel(completed, range(len(wanted)), self._workers))

    @property
    def _workers(self) -> int | None:
        return None if self.completed.shape[1] >= ROWS_FOR_THREADS else 1

    def _round(self, given: Ints, chosen: Chosen, random: np.random.Generator) -> Self:
        model = self._refitted(given, chosen, random, None, for_draws=False)
        left = [equation.unexplained if equation else np.nan for equation in model.equations]
        return replace(model, history=np.vstack([model.history, left]))

    def _redrawn(self, given: Ints, random: np.random.Generator, due: Bools | None = None) -> Self:
        draw = partial(draws.independent, random=random)
        completed = self._drawn(given, self.completed, self.kernel.scorer(), draw, due)
        return replace(self, completed=completed)._traced(given)

    def _traced(self, given: Ints) -> Self:
        """Note the mean of each question's drawn gaps, in deviations from that of its answers."""
        means = np.full(len(self.equations), np.nan)
        for question, gaps in enumerate(given[: len(means)] == GAP):
            if len(first := self.coding.targets(question)[:1]) and gaps.any():
                means[question] = self.coding.terms(self.completed, first)[0, gaps].mean()
        return replace(self, means=(*self.means, means))

    def _drawn(
        self, given: Ints, start: Ints, scorer: Scorer, draw: Draw, due: Bools | None = None
    ) -> Ints:
        codes = start.copy()
        for question, equation in enumerate(self.equations):
            if equation and (due is None or due[question]):
                gaps = np.flatnonzero(given[question] == GAP)
                for rows in (gaps[part] for part in chunks(len(gaps), 2048)):
                    known = scorer(question, rows), codes[:, rows], given[:, rows]
                    possible = self._possible(question, *known)
                    picks = np.arange(len(rows)), draw(possible.chances)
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
            donors = self.coding, self.completed, rows, question
            expected, drawn = selected.with_unseen_skips(*donors).in_clusters(*donors, random)
            equation = Equation.fit(*donors, drawn, self.kernel.scorer()(question, rows), bootstrap)
            return equation.for_draws() if for_draws else replace(equation, inputs=expected)

        # The bootstrap and clusters draw from one stream, so there the order must be kept.
        workers = 1 if bootstrap or self.coding.units is not None else self._workers
        equations = in_parallel(fitted, range(len(chosen)), workers)
        return replace(self, equations=tuple(equations))


def _only(chosen: Chosen, wanted: Bools) -> list[Inputs | None]:
    return [own if wanted[question] else None for question, own in enumerate(chosen)]


def _first_fills(coding: Coding, given: Ints, chances: Floats, random: np.random.Generator) -> Ints:
    """Fill each gap from a donor, at a level that is drawn from `chances` by row and bit."""
    codes, start = _at_random(given, random), 0  # A last row of clusters has no terms.
    for terms, own, filled in zip(coding.questions, given, codes, strict=False):
        bits, start = chances[:, start : start + terms.width], start + terms.width
        answers = np.sort(own[(own >= 0) & (own != terms.width)])
        if bits.size and len(answers) and len(gaps := np.flatnonzero(own == GAP)):
            answers = answers[np.argsort(terms.levels[answers], kind="stable")]
            counts = np.bincount(terms.levels[answers], minlength=terms.width)
            levels = draws.independent(bits[gaps] * (counts > 0), random)
            filled[gaps] = answers[counts.cumsum()[levels] - 1 - random.integers(counts[levels])]
    return codes


def _at_random(given: Ints, random: np.random.Generator) -> Ints:
    codes = given.copy()
    for column in codes:
        if len(answers := column[column >= 0]):
            column[column == GAP] = random.choice(answers, np.sum(column == GAP))
    return codes
