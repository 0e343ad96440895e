"""A screen in counts, which name no respondent."""

from dataclasses import dataclass

import polars as pl

from jaccal.screening import findings, interviewers
from jaccal.screening.interviewers import Workload

SCORES = ("id", "careless", "copy", "copy_of")


@dataclass(frozen=True)
class Overview:
    """How many findings there are of each kind, and whose work they are in."""

    respondents: int
    findings: dict[str, int]
    suspects: int  # With a finding about the whole interview, which no reviewer has cleared.
    decided: int  # Entries of the log that have an action.
    interviewers: list[Workload]

    @classmethod
    def of(cls, found: pl.DataFrame, log: pl.DataFrame, scores: pl.DataFrame) -> "Overview":
        """Count a screen's findings, and the log that they have been merged into."""
        counts = {str(kind): int((found["kind"] == kind).sum()) for kind in findings.KINDS}
        suspects = scores["id"].is_in(findings.suspects(log).implode()).sum()
        named = pl.concat([found["id"], found["other_id"]]).drop_nulls().implode()
        workloads = []
        if scores["interviewer"].count():
            workloads = interviewers.workloads(scores["interviewer"], scores["id"].is_in(named))
        return cls(scores.height, counts, int(suspects), log["action"].count(), workloads)
