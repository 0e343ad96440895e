"""Quality gates: reasons not to publish."""

from typing import Annotated

import numpy as np
from pydantic import Field

from jaccal.errors import CheckError, about_the_input, some
from jaccal.results.summary import Summary
from jaccal.similarity.responses import NOT_APPLICABLE
from jaccal.survey.blanks import remarks
from jaccal.survey.drift import Drift
from jaccal.survey.strict import Strict
from jaccal.survey.survey import Survey


class Gates(Strict):
    """Limits that stop a run before it publishes anything."""

    max_gap_share: Annotated[float, Field(ge=0, le=1)] | None = None
    max_share_shift: Annotated[float, Field(ge=0)] | None = None  # In points.
    min_gain_over_mode: float | None = None  # In points of held-out accuracy.
    max_drift: Annotated[int, Field(ge=0)] | None = None  # Differences from the donors' table.
    stop_on_routing: bool = False
    max_quiet_hours: Annotated[float, Field(gt=0, le=10**6)] | None = None  # Of a job's inputs.


def check_input(gates: Gates, wave: Survey, drift: list[Drift]) -> None:
    """Apply the gates that need no fills, before any long work."""
    reasons = []
    share = int(wave.gaps.sum()) / max(int(np.sum(wave.routed != NOT_APPLICABLE)), 1)
    if gates.max_gap_share is not None and share > gates.max_gap_share:
        reasons.append(
            f"{share:.1%} of the cells are gaps, over max_gap_share = {gates.max_gap_share:g}."
        )
    if gates.max_drift is not None and len(drift) > gates.max_drift:
        reasons.append(
            f"{len(drift)} differences from the donors' table, over max_drift = {gates.max_drift}:"
        )
        reasons += [found.message for found in drift]
    unchecked = [] if wave.codebook.skips == "leave" else remarks.routing(wave)
    if gates.stop_on_routing and (found := unchecked + remarks.unheeded(wave)):
        reasons += found
        reasons.append("If everyone was asked such a question, give it `asked_if = []`.")
        reasons += ['To accept the routing as it was learnt, set `skips = "leave"`.'] * bool(
            unchecked
        )
    _stop(wave.source, reasons)


@about_the_input()
def check_result(gates: Gates, summary: Summary) -> None:
    """Apply the gates on the fills."""
    reasons = []
    if gates.max_share_shift is not None and (
        moved := [q for q in summary.questions if q.shift > gates.max_share_shift]
    ):
        listed = some(f"{q.name!r} by {q.shift:.1f}" for q in moved)
        reasons.append(
            f"Shares move by over max_share_shift = {gates.max_share_shift:g} points: {listed}."
        )
    if (least := gates.min_gain_over_mode) is not None:
        score = summary.held_out
        if score is None:
            reasons.append("There are too few answers to measure min_gain_over_mode.")
        elif (gain := 100 * (score.accuracy - score.mode_accuracy)) < least:
            reasons.append(
                f"Held-out accuracy is {gain:+.1f} points on the mode's, "
                f"under min_gain_over_mode = {least:g}."
            )
    _stop(summary.input, reasons)


def _stop(source: str, reasons: list[str]) -> None:
    if reasons:
        said = "\n".join(reasons)
        # The reasons for stop_on_routing are the only ones that do not name their gate.
        gates = [gate for gate in Gates.model_fields if gate in said] or ["stop_on_routing"]
        raise CheckError(
            f"A gate stopped {source}, and nothing was published.\n{said}",
            gist=f"It did not pass {some(gates)}.",
        )
