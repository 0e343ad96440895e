"""Whose interviews have findings more often than chance allows."""

from dataclasses import dataclass

import polars as pl

RISK = 0.05  # That anybody stands out, where all work alike.


@dataclass(frozen=True)
class Workload:
    """One interviewer's."""

    name: str
    interviews: int
    with_findings: int
    others_share: float  # Of everybody else's interviews, that have findings.
    chance: float  # Of so many or more, for anybody among so many interviewers.

    @property
    def stands_out(self) -> bool:
        """Whether that is beyond chance."""
        return self.chance < RISK


def workloads(names: pl.Series, has_finding: pl.Series) -> list[Workload]:
    """Test each against the rest, by Fisher's test with Bonferroni's correction."""
    from scipy.stats import hypergeom  # It takes a while to import.

    rows = pl.DataFrame({"name": names, "found": has_finding}).drop_nulls()
    counts = rows.group_by("name").agg(pl.len(), pl.sum("found")).rows()

    def workload(name: str, count: int, found: int) -> Workload:
        others, theirs = rows.height - count, int(rows["found"].sum()) - found
        chance = hypergeom.sf(found - 1, rows.height, theirs + found, count) * len(counts)
        return Workload(name, count, found, theirs / max(others, 1), min(float(chance), 1))

    return sorted((workload(*own) for own in counts), key=lambda own: (own.chance, own.name))
