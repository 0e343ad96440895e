"""Turn a codebook's rules between answers into edits, over the answers of some tables."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from jaccal.codebook import parsing
from jaccal.codebook.findings import Key
from jaccal.codebook.formula import Formula, decimals_of, sized, word
from jaccal.constraints.edit import Edit
from jaccal.constraints.edits import Edits, Values
from jaccal.errors import brief, some
from jaccal.runtime.arrays import Floats
from jaccal.survey import spelling
from jaccal.survey.answers import choices_of
from jaccal.survey.survey import Survey

LONGEST_QUOTED = 300
WHOLE_STEPS = ("floor", "ceil", "if", "indicator", "question")
Known = dict[str, str]  # Answers' texts, by their keys.


class Compiler:
    """Turns answers, and the texts in rules, into numbers. The first survey is the one to fill."""

    def __init__(self, *surveys: Survey, also: Iterable[int] = ()) -> None:
        self.surveys, self.survey, self._also = surveys, surveys[0], {*also}
        self._words: dict[str, float] = {}
        self.written: dict[int, Known] = {}  # By question: the answers that rules may copy to it.

    @cached_property
    def edits(self) -> list[tuple[Key, Edit]]:
        """Each edit, and where the codebook states it."""
        stated = self.survey.codebook.edits()
        return [(key, edit) for key, names in stated for edit in self._of(key, names)]

    @cached_property
    def constants(self) -> tuple[int, ...]:
        """The questions that a panel holds constant."""
        panel = self.survey.codebook.panel
        return tuple(self.survey.numbers[name] for name in panel.constant) if panel else ()

    @cached_property
    def questions(self) -> list[int]:
        """The questions that have values: those of the rules, and any that were `also` named."""
        in_rules = {question for _, edit in self.edits for question in edit.questions}
        return sorted(in_rules.union(self.constants, self._also))

    @property
    def computed(self) -> tuple[int, ...]:
        """The questions that an equation gives outright from others, in the order of filling."""
        edits = Edits(self.survey.rules, tuple(edit for _, edit in self.edits))
        return tuple(q for q in edits.order(()) if q in edits.totals or q in edits.derived)

    def known(self, place: int) -> Known:
        """Return a question's answers in all the surveys."""
        answers = [survey.questions[place].answers for survey in reversed(self.surveys)]
        return {key: text for own in answers for key, text in zip(own.keys, own.texts, strict=True)}

    def value_of(self, keys: list[str], place: int | None = None) -> Floats:
        """Return the number that each key spells, or else its word. A set of ticks is no number."""
        values = np.array([spelling.number_of(key) for key in keys], float)
        is_set = place is not None and self.survey.questions[place].scale.kind == "multi"
        for at in np.flatnonzero(np.isnan(sized(values)) | is_set):
            values[at] = self._words.setdefault(keys[at], word(len(self._words)))
        return values

    def values(self, survey: Survey, *, stale_too: bool = False) -> Values:
        """Return a survey's answers. One that is unsound, stale or against the routing has none."""
        values = {}
        for place in self.questions:
            question = survey.questions[place]
            by_answer = self.value_of(list(question.answers.keys), place)
            by_answer = np.r_[np.where(question.is_sound, by_answer, np.nan), np.nan]
            counts = (survey.routed[:, place] >= 0) & (stale_too | ~survey.is_stale[:, place])
            values[place] = by_answer[np.where(counts, survey.cells[:, place], -1)]
        return values

    def _of(self, key: Key, names: tuple[str, ...]) -> Iterator[Edit]:
        book, places = self.survey.codebook, [self.survey.numbers[name] for name in names]
        own, *others = (Formula.of("question", place) for place in places)
        match key:
            case "rules", int(number):
                text = (book.rules or ())[number]
                test = self._bound(parsing.condition(text))
                sides = test.operands if test.operator == "=" else ()
                if sides:
                    self._pass_on(sides, parsing.condition(text))
                yield Edit(f"A row must have {brief(text, LONGEST_QUOTED)}.", test, sides)
            case "rankings", _:
                text = f"No answer comes twice in {some(map(repr, names), 4)}."
                everything = {k: t for place in places for k, t in self.known(place).items()}
                for place in places:
                    self.written.setdefault(place, {}).update(everything)
                for pair in combinations([own, *others], 2):
                    yield Edit(text, Formula.of("not", Formula.of("=", *pair)))
            case _, _, "derived":
                text = str(book.questions[names[0]].derived)
                sides = own, self._bound(parsing.value(text))
                self._pass_on(sides, parsing.value(text))
                text = f"{names[0]!r} is {brief(text, LONGEST_QUOTED)}."
                yield Edit(text, self._agreement(*sides), sides, places[0])
            case _:
                text = f"{names[0]!r} is one of the options ticked in {names[1]!r}."
                yield Edit(text, Formula.of("paired", others[0], own, self._ticked(*places)))

    def _bound(self, formula: Formula) -> Formula:
        """Put places for names, and values for texts. A text may be the label of a code."""

        def change(kind: str, content: Any) -> Any:
            if kind == "question":
                return self.survey.numbers[content]
            if not isinstance(content, str):
                return content
            keys = spelling.keys_of([content])
            for name in formula.questions:
                keys = self.survey[name].column.with_labelled(keys)
            return float(self.value_of(keys[-1:])[0])

        return formula.with_leaves(change)

    def _pass_on(self, sides: tuple[Formula, ...], parsed: Formula) -> None:
        """Let a question that is one side of an equation take the words of the other side."""
        texts = [text for text in parsed.leaves("constant") if isinstance(text, str)]
        keys = spelling.keys_of(texts)
        spelt = dict(zip(self.value_of(keys), zip(keys, texts, strict=True), strict=True))
        for own, other in sides, sides[::-1]:
            if own.question is None:
                continue
            written = self.written.setdefault(own.question, {})
            for part in _results(other):
                if part.question is not None:
                    written |= self.known(part.question)
                elif part.operator == "constant" and part.operands[0] in spelt:
                    written.update([spelt[part.operands[0]]])

    def _agreement(self, own: Formula, formula: Formula) -> Formula:
        """Say when a derived answer agrees with its formula: as far as the answer was rounded."""
        exact, terms = Formula.of("=", own, formula), formula.linear()
        if formula.operator in WHOLE_STEPS or (terms and all(c % 1 == 0 for c in terms.values())):
            return exact

        def within(target: Formula, decimals: Any) -> Formula:
            off = Formula.of("abs", Formula.of("+", target, Formula.of("negative", own)))
            half = Formula.of("/", 0.5, Formula.of("power", 10.0, decimals))
            return Formula.of("<=", off, half)

        written = Formula.of("decimals", own)
        if formula.operator == "round":
            inner, decimals = formula.operands[0], (*formula.operands, 0.0)[1]
            finer = Formula.of("and", Formula.of("<", decimals, written), within(inner, decimals))
            return Formula.of("or", exact, finer)
        numbers = sized(self.value_of(list(self.known(own.question))))
        least = float(min(decimals_of(numbers).max(initial=0), 1))  # As 32 may stand for 32.0.
        return within(formula, Formula.of("greatest", written, least))

    def _ticked(self, place: int, multi: int) -> Any:
        """Return each set of ticks with each answer that is in it, as complex numbers."""
        question, column = self.survey.questions[multi], self.survey.questions[place].column
        spec, mixes = self.survey.codebook.questions[question.name], list(self.known(multi))
        texts = spelling.by_key(spec.levels or spec.columns or ())
        options = {o: column.with_labelled([o])[-1] for mix in mixes for o in choices_of(mix)}
        own = {key: texts.get(key, key) for key in sorted(options.values())}
        self.written.setdefault(place, {}).update(own)
        values = dict(zip(own, self.value_of(list(own)), strict=True))
        sets = zip(mixes, self.value_of(mixes, multi), strict=True)
        return np.array([v + 1j * values[options[o]] for mix, v in sets for o in choices_of(mix)])


def _results(formula: Formula) -> list[Formula]:
    """Return the possible results of a formula: itself, or each branch of a CASE."""
    if formula.operator != "if":
        return [formula]
    return [part for branch in formula.operands[1:] for part in _results(branch)]
