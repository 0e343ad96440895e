"""Quality gates: reasons not to publish."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from jaccal.codebook.strict import Strict
from jaccal.diagnostics import remarks
from jaccal.diagnostics.summary import Summary
from jaccal.errors import CheckError, about_the_input, some
from jaccal.screening.overview import Overview
from jaccal.survey.changes import Drift
from jaccal.survey.responses import NOT_APPLICABLE
from jaccal.survey.survey import Survey


class Gates(Strict):
    """Limits that stop a run before it publishes anything."""

    max_gap_share: Annotated[float, Field(ge=0, le=1)] | None = None
    max_share_shift: Annotated[float, Field(ge=0)] | None = None  # In points.
    min_gain_over_mode: float | None = None  # In points of held-out accuracy.
    max_drift: Annotated[int, Field(ge=0)] | None = None  # Differences from the donors' table.
    max_row_loss: Annotated[float, Field(ge=0, le=1)] = 0.25  # Of an input that comes again.
    max_suspect_share: Annotated[float, Field(ge=0, le=1)] | None = None  # Of the respondents.
    stop_on_routing: bool = False
    max_quiet_hours: Annotated[float, Field(gt=0, le=10**6)] | None = None  # Of a job's inputs.


def check_input(gates: Gates, wave: Survey) -> None:
    """Apply the gates that need no fills, before any long work."""
    reasons, drift = dict[str, list[str]](), wave.changes.drift
    if wave.pieces == 1:  # Or else the other pieces are yet to be counted.
        asked = int(np.sum(wave.routed != NOT_APPLICABLE))
        reasons |= _gap_share(gates, int(wave.gaps.sum()), asked)
    if gates.max_drift is not None and len(drift) > gates.max_drift:
        reasons["max_drift"] = [
            f"{len(drift)} differences from the donors' table, over max_drift = {gates.max_drift}:",
            *(change.message for change in drift),
        ]
    unchecked = [] if wave.codebook.skips == "leave" else remarks.routing(wave)
    if gates.stop_on_routing and (remarked := unchecked + remarks.unheeded(wave)):
        remarked.append("If everyone was asked such a question, give it `asked_if = []`.")
        if unchecked:
            remarked.append('To accept the routing as it was learnt, set `skips = "leave"`.')
        reasons["stop_on_routing"] = remarked
    _stop(wave.source, reasons)


def check_delivery(
    gates: Gates, source: str, broken: Sequence[Drift], rows: tuple[int, int]
) -> None:
    """Stop a delivery that looks broken. `rows` are those that it would replace, and its own."""
    before, now = rows
    reasons = defaultdict[str, list[str]](list)
    for change in broken:
        reasons[f"the check for {change.kind}"].append(change.message)
    if now < (1 - gates.max_row_loss) * before:
        reasons["max_row_loss"].append(
            f"It has {now:,} rows, and would replace an output of {before:,}, over max_row_loss = "
            f"{gates.max_row_loss:g}."
        )
    _stop(source, reasons, "Mend the delivery or, if it is right, pass --accept-changes.")


@about_the_input()
def check_result(gates: Gates, summary: Summary) -> None:
    """Apply the gates on the fills."""
    gaps = sum(q.gaps for q in summary.questions)
    asked = gaps + sum(q.answered for q in summary.questions)
    reasons = _gap_share(gates, gaps, asked) if summary.pieces > 1 else {}
    most, least = gates.max_share_shift, gates.min_gain_over_mode
    if most is not None and (moved := [q for q in summary.questions if q.shift > most]):
        listed = some(f"{q.name!r} by {q.shift:.1f}" for q in moved)
        message = f"Shares move by over max_share_shift = {most:g} points: {listed}."
        reasons["max_share_shift"] = [message]
    if least is not None:
        if (score := summary.held_out) is None:
            message = "There are too few answers to measure min_gain_over_mode."
            reasons["min_gain_over_mode"] = [message]
        elif (gain := 100 * (score.accuracy - score.mode_accuracy)) < least:
            reasons["min_gain_over_mode"] = [
                f"Held-out accuracy is {gain:+.1f} points on the mode's, "
                f"under min_gain_over_mode = {least:g}."
            ]
    _stop(summary.input, reasons)


@about_the_input()
def check_suspects(gates: Gates, source: str, screened: Overview) -> None:
    """Stop a table with too many copies, careless respondents and speeders."""
    share, most = screened.suspects / max(screened.respondents, 1), gates.max_suspect_share
    if most is not None and share > most:
        reason = f"{share:.1%} of the interviews are suspect, over max_suspect_share = {most:g}."
        remedy = "Review the findings of `screen`, and set their `action` to drop or to keep."
        _stop(source, {"max_suspect_share": [reason]}, remedy)


def _gap_share(gates: Gates, gaps: int, asked: int) -> dict[str, list[str]]:
    share, most = gaps / max(asked, 1), gates.max_gap_share
    if most is None or share <= most:
        return {}
    return {"max_gap_share": [f"{share:.1%} of the cells are gaps, over max_gap_share = {most:g}."]}


def _stop(source: str, reasons: Mapping[str, list[str]], *remedy: str) -> None:
    """Raise if there are any reasons. They are keyed by the gate that gave them."""
    if reasons:
        said = [line for lines in reasons.values() for line in lines]
        raise CheckError(
            "\n".join([f"A gate stopped {source}, and nothing was published.", *said, *remedy]),
            gist=f"It did not pass {some(reasons)}.",
        )
