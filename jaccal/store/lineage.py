"""The earlier runs whose values a run must keep: those of its job, and of its chain of waves."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from jaccal.imputation.published import Published
from jaccal.names import FIXED_BY_THE_FIT
from jaccal.places.duckdb_files import stream
from jaccal.store import artefacts, gaps
from jaccal.store.store import Store
from jaccal.survey.survey import Survey


@dataclass(frozen=True)
class Earlier:
    """A run that published, and still has its answers in the store."""

    run: int
    job: str | None
    input: str
    settings: dict[str, Any]
    digests: dict[str, str]
    corrected: int  # Of its donors' answers.

    @property
    def parent(self) -> int | None:
        """The run that it took its model from."""
        return int(donors) if (donors := str(self.settings.get("donors"))).isdecimal() else None


class Family:
    """The runs of a store, and which of them follows which."""

    def __init__(self, store: Store) -> None:
        rows = store.query(
            "SELECT run, job, input, settings, coalesce(summary->'digests', '{}') AS digests, "
            "coalesce((summary->>'corrected')::INTEGER, 0) AS corrected FROM runs "
            "WHERE state = 'completed' AND command IN ('impute', 'classify') "
            "AND (summary->'expired') IS NULL ORDER BY run DESC"
        )
        parsed = (row | {k: json.loads(row[k]) for k in ("settings", "digests")} for row in rows)
        self.runs = {row["run"]: Earlier(**row) for row in parsed}  # Newest first.
        self._roots: dict[int, int] = {}
        for run in reversed(self.runs.values()):
            self._roots[run.run] = self._roots.get(run.parent or 0, run.parent or run.run)

    def ancestors(self, run: int | None) -> list[int]:
        """List a run, the one that it followed, and so on."""
        chain = []
        while run and run in self.runs:
            chain.append(run)
            run = self.runs[run].parent
        return chain

    def head(self, named: int, job: str | None, codebook: str) -> int:
        """Return the run to follow in place of one that is named by its number.

        That is a job's own last run from it, or else the last that corrected its donors.
        """
        for run in self.runs.values():
            is_own = job and run.job == job and run.digests.get("codebook") == codebook
            if is_own and run.parent == named:
                return run.run
        later = (r for r in self.runs.values() if r.corrected and not r.job)
        return next((r.run for r in later if named in self.ancestors(r.run)), named)

    def kin(
        self, parent: int | None, job: str | None, settings: dict[str, Any], digests: dict[str, str]
    ) -> list[int]:
        """List the runs whose values stand, for a run with these settings and these files."""

        def is_kin(run: Earlier) -> bool:
            if any(run.settings.get(key) != settings[key] for key in FIXED_BY_THE_FIT):
                return False
            model = digests.get("earlier model")
            is_sibling = self._roots[run.run] == self._roots.get(parent or 0)
            is_sibling |= bool(model) and run.digests.get("earlier model") == model
            is_own = bool(job) and run.job == job
            is_own = is_own and run.digests.get("codebook") == digests["codebook"]
            return (is_sibling or is_own) and run.settings["seed"] == settings["seed"]

        return sorted({*self.ancestors(parent), *(r.run for r in self.runs.values() if is_kin(r))})


@dataclass(frozen=True)
class Source:
    """The keys of a stored wave or piece."""

    survey: str
    fills: str
    donors: str
    is_ancestor: bool


def sources(
    store: Store, kin: list[int], ancestors: list[int], input_: str, wave: Survey | None
) -> list[Source]:
    """List, newest first, the stored waves that may hold a wave's respondents, or else all.

    Ids may start again in each file, so for each id the newest run of the same input counts too.
    Without ids, nothing else does.
    """
    every = (
        "SELECT run, survey, fills, donors, row_number() OVER (ORDER BY run, survey) AS own, "
        "list_contains($ancestors::INTEGER[], run) AS is_ancestor, input = $input AS is_same "
        "FROM run_keys JOIN runs USING (run) "
        "WHERE list_contains($kin::INTEGER[], run) AND fills NOTNULL"
    )
    newest = ", ".join(f"max(own) FILTER ({w})" for w in ("true", "is_same", "is_ancestor"))
    chosen = "SELECT own FROM every"
    if wave is not None and wave.codebook.id:
        chosen = (
            f"SELECT unnest([{newest}]) FROM every JOIN survey_rows ON key = survey "
            "SEMI JOIN wave USING (id) GROUP BY id"
        )
    elif wave is not None:
        chosen += " WHERE run IN (SELECT max(run) FROM every WHERE is_same) OR run = $ancestors[1]"
    with store.reading() as connection:
        if wave is not None:
            connection.register("wave", stream(wave.ids.to_frame("id")))
        rows = connection.execute(
            f"WITH every AS ({every}) "
            f"SELECT survey, fills, donors, is_ancestor FROM every WHERE own IN ({chosen}) "
            "ORDER BY own DESC",
            {"kin": kin, "ancestors": ancestors, "input": input_},
        ).fetchall()
        connection.unregister("wave")
    return list(dict.fromkeys(Source(*row) for row in rows))


def published(
    store: Store, stored: list[Source], wave: Survey, donors: Survey, *, everyone: bool = False
) -> Iterator[Published]:
    """Load the fills of stored waves that have the donors' codebook, and refer them to these."""
    loaded: dict[str, Survey] = {}
    for source in stored:
        if source.donors not in loaded:
            loaded = {source.donors: artefacts.load(store, source.donors, Survey)}
        then = loaded[source.donors]
        if then.declared.meaning != donors.declared.meaning or then.label != donors.label:
            continue
        before = loaded.get(source.survey) or artefacts.load(store, source.survey, Survey)
        rows = wave.paired_with(before)[1] if wave.codebook.id and not everyone else None
        fills = gaps.load(store, source.fills, before, explained=not everyone, rows=rows)
        own = replace(Published.of(before, then, fills), is_counted=source.is_ancestor)
        yield own.moved(then, donors).covering(before, wave.numbers)
