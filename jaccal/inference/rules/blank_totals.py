"""Tell the values that were computed past a blank, as a spreadsheet's SUM or IF is.

Such a value says nothing of the missing answer. It is recognised by the answers that it would
imply: they are the same for everyone, such as 0, or follow from each row's other answers.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtr

from jaccal.codebook import parsing
from jaccal.codebook.codebook import QuestionSpec
from jaccal.codebook.findings import Key
from jaccal.codebook.formula import Linear, sized
from jaccal.codebook.parsing import quoted
from jaccal.constraints.compiling import Compiler
from jaccal.constraints.edit import Edit
from jaccal.inference import rates
from jaccal.runtime.arrays import Bools, Floats
from jaccal.survey.responses import GAP
from jaccal.survey.survey import Survey

LEAST_EVIDENCE, LEAST_TRIES, LEAST_ERASED = 4.0, 500, 10
MOSTLY, NEARLY_ALL = 0.5, 0.9
# A share of the variance that real answers have, given the others, and the risk of it by chance.
# Skewed amounts often vary less by luck, so for those the share must be next to nothing.
TOO_STEADY, IF_SKEWED, STEADY_BY_CHANCE = 0.35, 1e-4, 1e-4
MOST_POINTS = 12  # Of a scale.


def marked(survey: Survey, fitted: Survey | None = None) -> Survey:
    """Give `ignores_blanks` to those that need it. A rule that was only found becomes `derived`.

    A wave is tested too, as the `fitted` table may have had no gap to show it by.
    """
    book, said = survey.codebook, survey.declared
    compiler = Compiler(survey, *filter(None, [fitted]))
    specs, rules = dict(book.questions), list(book.rules or ())
    values = [(own, compiler.values(own, stale_too=True)) for own in compiler.surveys]
    for key, edit in compiler.edits:
        rule = (book.rules or ())[int(key[1])] if key[0] == "rules" else ""
        if not edit.sides or (rule and rule in (said.rules or ())):
            continue
        if (total := _computed(survey, key, edit)) is None:
            continue
        name = survey.questions[total].name
        if name in said.questions and said.questions[name].ignores_blanks is not None:
            continue
        own, *earlier = (_Relation(edit, total, table.routed == GAP, v) for table, v in values)
        if specs[name].ignores_blanks:  # The questionnaire says that it may.
            if not fitted and own.holds_erased_answers:
                specs[name] = specs[name].model_copy(update={"ignores_blanks": False})
            continue
        is_untried = bool(rule) and not any(table.rows.any() for table in earlier)
        sources = [survey.questions[q].name for q in edit.questions if q != total]
        is_free = not specs[name].derived and name not in _behind(specs, sources)
        if (is_free or not rule) and own.ignores_blanks(earlier, is_untried=is_untried):
            formula = _formula(survey, rule, edit, total) if rule else specs[name].derived
            keys = {"derived": formula, "ignores_blanks": True}
            specs[name] = specs[name].model_copy(update=keys)
            rules = [other for other in rules if other != rule]
    if specs == book.questions:
        return survey
    update = {"questions": specs} | ({"rules": tuple(rules)} if book.rules else {})
    return replace(survey, codebook=book.model_copy(update=update))


def _computed(survey: Survey, key: Key, edit: Edit) -> int | None:
    """Return the question that follows from the others. Of a sum's, it is the least often blank."""
    alone = [side.question for side in edit.sides if side.question is not None]
    if key[0] != "rules" or not edit.equality:
        return alone[0] if alone else None
    if not all(side.questions for side in edit.sides):
        return None  # The parts make a constant.
    gaps = (survey.routed == GAP).sum(axis=0)
    fewest = [q for q in edit.questions if gaps[q] == gaps[list(edit.questions)].min()]
    last = max(edit.questions)
    if len(edit.questions) == 3 and last in fewest:  # It may as well be a difference.
        return int(last)
    return int(max({*fewest} & {*alone} or fewest))


def _behind(specs: dict[str, QuestionSpec], names: list[str]) -> list[str]:
    """Return some questions, and all that they are computed from or routed by."""
    reached = list(names)
    for spec in map(specs.__getitem__, reached):
        sources = parsing.value(spec.derived).questions if spec.derived else ()
        reached += {*sources}.union(*spec.routing) - {*reached}
    return reached


def _formula(survey: Survey, rule: str, edit: Edit, total: int) -> str:
    """Solve a rule that was found for one of its questions."""
    name = quoted(survey.questions[total].name)
    if not (terms := edit.equality):
        return rule.removesuffix(f" = {name}").removeprefix(f"{name} = ")
    parts = {q: -weight / terms[total] for q, weight in terms.items() if q != total and weight}
    spelt = []
    for q, weight in sorted(parts.items(), key=lambda part: part[1] < 0):
        term = f"{abs(weight):.15g}" if q is None else quoted(survey.questions[q].name)
        spelt.append(f"- {term}" if weight < 0 else f"+ {term}")
    return " ".join(spelt).removeprefix("+ ")


@dataclass(frozen=True)
class _Relation:
    """One equation in one table."""

    edit: Edit
    total: int
    gaps: Bools
    values: dict[int, Floats]

    @cached_property
    def sources(self) -> list[int]:
        """The other questions."""
        return [question for question in self.edit.questions if question != self.total]

    @cached_property
    def given(self) -> Floats:
        """Their values, by source and row."""
        return np.array([self.values[question] for question in self.sources])

    @cached_property
    def rows(self) -> Bools:
        """Those that have the total beside a gap."""
        is_gap = self.gaps[:, self.sources].T
        only_gaps = (is_gap == np.isnan(self.given)).all(axis=0)
        return np.asarray(is_gap.any(axis=0) & only_gaps & ~np.isnan(self.values[self.total]))

    def ignores_blanks(self, earlier: list["_Relation"], *, is_untried: bool) -> bool:
        """Whether the total was computed past blanks. Less evidence will do if it `is_untried`."""
        count, answers = int(self.rows.sum()), np.hstack([r.given for r in (self, *earlier)])
        if not count or np.isnan(answers).all(axis=1).any():
            return False
        if len(self.sources) == 1:  # A recode gives every blank one value.
            totals = np.hstack([table.values[self.total] for table in (self, *earlier)])
            rows = np.hstack([table.rows for table in (self, *earlier)])
            own, others = totals[rows], totals[~rows]
            kinds, counts = np.unique(own, return_counts=True)
            seen = counts.max()
            chance = np.mean(others[~np.isnan(others)] == kinds[counts.argmax()])
            return bool(seen > NEARLY_ALL * len(own) and _is_telling(seen, len(own), chance))
        numbers = sized(self.given[:, self.rows])
        as_zeros = self._agreeing(0.0)
        as_means = self._agreeing(np.nansum(numbers, 0) / np.isfinite(numbers).sum(0).clip(min=1))
        seen = as_zeros if as_zeros > MOSTLY * count else 0
        # A true answer is often the mean of the others, and so that must hold nearly always.
        if as_means > NEARLY_ALL * count:
            seen = max(seen, as_means)
        if is_untried and seen == count and (as_zeros == count or not self.edit.equality):
            return True
        return _is_telling(seen, count, self._by_chance(answers)) or self._implies_too_little()

    @property
    def holds_erased_answers(self) -> bool:
        """Whether its gaps were clearly made after it was computed."""
        count, zeros = int(self.rows.sum()), self._agreeing(0.0)
        if count < LEAST_ERASED or not self.edit.equality or np.isnan(self.given).all(axis=1).any():
            return False
        return zeros < MOSTLY * count and not _is_telling(zeros, count, self._by_chance(self.given))

    def _agreeing(self, instead: Floats | float) -> int:
        """Count the rows in which the equation holds with something else for the gaps."""
        given = self.given[:, self.rows]
        cells = dict(zip(self.sources, np.where(np.isnan(given), instead, given), strict=True))
        cells[self.total] = self.values[self.total][self.rows]
        return int((self.edit.test(cells.__getitem__) == 1).sum())

    def _by_chance(self, answers: Floats) -> float:
        random, count = np.random.default_rng(0), int(self.rows.sum())
        pools, tries = [own[~np.isnan(own)] for own in answers], min(LEAST_TRIES // count + 1, 50)
        drawn = (np.array([random.choice(pool, count) for pool in pools]) for _ in range(tries))
        return (sum(map(self._agreeing, drawn)) + 0.5) / (tries * count + 1)

    def _implies_too_little(self) -> bool:
        """Whether the answers that a sum implies vary far less than real ones, given the rest."""
        terms: Linear = self.edit.equality or {}
        given, lacking = sized(self.given), np.isnan(self.given)
        is_whole, squares, freedom = np.isfinite(given).all(axis=0), 0.0, 0
        weights = np.array([terms.get(question, 0) for question in self.sources])
        for place in np.flatnonzero(weights):
            rest = np.delete(weights, place) @ np.delete(given, place, axis=0)
            implied = (terms[self.total] * self.values[self.total] + rest) / weights[place]
            rows = self.rows & lacking[place] & np.isfinite(implied)
            usual = _unexplained(given[place, is_whole], rest[is_whole]) / max(is_whole.sum(), 1)
            if rows.sum() > 2 and usual > 0:
                squares += _unexplained(implied[rows], rest[rows]) / usual
                freedom += int(rows.sum()) - 2
        is_scale = all(len(np.unique(own)) <= MOST_POINTS for own in given)
        most = (TOO_STEADY if is_scale else IF_SKEWED) * freedom
        return bool(squares < most and chdtr(freedom, squares) < STEADY_BY_CHANCE)


def _is_telling(seen: int, count: int, by_chance: float) -> bool:
    return bool(rates.excess(seen, count - seen, by_chance) > LEAST_EVIDENCE)


def _unexplained(y: Floats, x: Floats) -> float:
    """Return the sum of squares about a straight line."""
    terms = np.column_stack([np.ones(len(x)), x])
    return float(np.sum((y - terms @ np.linalg.lstsq(terms, y)[0]) ** 2))
