"""What the equations that a user declared say of their columns, which outranks any guess."""

import numpy as np

from jaccal.codebook import parsing
from jaccal.codebook.codebook import Codebook
from jaccal.codebook.formula import Formula
from jaccal.inference.tallies import Tally
from jaccal.runtime.arrays import Floats
from jaccal.survey import spelling
from jaccal.survey.table import Table

LEAST_USES = 5  # With fewer answers for each value, the ends of a scale may not have been seen.


class Arithmetic:
    """The declared equations that are plain arithmetic, applied to one table."""

    def __init__(self, table: Table, user: Codebook) -> None:
        tests = [parsing.condition(rule) for rule in user.rules or ()]
        tests += [
            Formula.of("=", Formula.of("question", name), parsing.value(spec.derived))
            for name, spec in user.questions.items()
            if spec.derived
        ]
        self._table, self._tests = table, dict[str, list[Formula]]()
        for test in tests:
            is_plain = not any(isinstance(own, str) for own in test.leaves("constant"))
            is_plain &= all(part.operator not in ("if", "indicator") for part in test.walk())
            is_copy = all(side.question for side in test.operands)
            if test.operator == "=" and is_plain and not is_copy:
                for name in test.questions:
                    self._tests.setdefault(name, []).append(test)

    def take(self, name: str, code: str) -> bool:
        """Whether they show a suspected code to be a real number. A code would break them."""
        number = spelling.number_of(spelling.key_of(code))
        if name not in self._tests or np.isnan(number):
            return False
        rows = self._numbers(name) == number
        outcomes = np.concatenate([test(self._numbers)[rows] for test in self._tests[name]])
        # With no row to go by, only a negative one still looks like a code.
        return bool(not (outcomes == 0).any() and (number > 0 or (outcomes == 1).any()))

    def is_amount(self, name: str, kind: str | None, cells: Tally) -> bool:
        """Whether a term that was guessed to be of some kind may take numbers that nobody gave."""
        is_scale = kind == "ordinal" and cells.total >= LEAST_USES * len(cells)
        is_number = kind in ("nominal", "ordinal") and np.isfinite(cells.numbers).all()
        return bool(name in self._tests and is_number and not is_scale)

    def _numbers(self, name: str) -> Floats:
        keys = spelling.keys(self._table.text(name), self._table.decimal_comma)
        return spelling.numbers(keys).to_numpy()
