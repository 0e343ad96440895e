"""The rows whose own answers break a rule."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from jaccal.codebook.findings import Key
from jaccal.constraints.compiling import Compiler
from jaccal.errors import some
from jaccal.runtime.arrays import Ints
from jaccal.survey.survey import Survey, per_survey

BROKEN = "The answers break a rule."


@dataclass(frozen=True)
class Breach:
    """One rule, and the rows that break it."""

    key: Key
    message: str
    questions: tuple[int, ...]
    rows: Ints
    tested: int  # How many rows the rule says anything about.


@per_survey
def breaches(survey: Survey) -> list[Breach]:
    """List the rules that a survey's own answers break."""
    broken = []
    compiler = Compiler(survey)
    values = compiler.values(survey)
    known = {place: ~np.isnan(own) for place, own in values.items()}
    for key, edit in compiler.edits:
        tested = np.all([known[place] for place in edit.questions], axis=0)
        if len(rows := np.flatnonzero(tested & (edit.test(values.__getitem__) == 0))):
            message = f"{BROKEN} {edit.text}"
            broken.append(Breach(key, message, edit.questions, rows, int(tested.sum())))
    for number, clause in enumerate(survey.rules.forbidden):
        if len(rows := np.flatnonzero(np.all([t.holds(survey.given) for t in clause], axis=0))):
            places = tuple(term.question for term in clause)
            names = some(repr(survey.questions[place].name) for place in places)
            message = f"The answers to {names} are forbidden together."
            broken.append(Breach(("forbidden", number), message, places, rows, len(survey)))
    for place in compiler.constants:
        own = pl.DataFrame({"person": survey.persons, "value": values[place]}).fill_nan(None)
        varies = own.select(pl.col("value").drop_nulls().n_unique().over("person") > 1).to_series()
        if len(rows := np.flatnonzero(varies.to_numpy() & known[place])):
            message = "The answers differ between one person's rows, though they are `constant`."
            answered = int(known[place].sum())
            broken.append(Breach(("panel", "constant"), message, (place,), rows, answered))
    return broken
