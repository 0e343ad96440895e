"""What the store knows that bears on a run: its donors, its job's outputs, and the forgotten."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jaccal.imputation.fills import Fills
from jaccal.imputation.model import FitSettings
from jaccal.imputation.published import Published
from jaccal.pipeline.settings import Settings
from jaccal.store import artefacts, gaps, lineage, models, runs
from jaccal.store.barred import Barred
from jaccal.store.store import Store
from jaccal.survey.survey import Survey

RECENT_RUNS = 30


@dataclass(frozen=True)
class Past:
    """The runs before one that has these settings, in this job, under a codebook of this digest."""

    settings: Settings
    job: str | None
    codebook: str
    creates: bool = False  # The store, if there is none.

    @cached_property
    def store(self) -> Store:
        """The store."""
        return Store.open(self.settings.store, self.settings.wait, create=self.creates)

    @cached_property
    def barred(self) -> Barred | None:
        """Those who were forgotten, if any were."""
        return Barred.of(self.store)

    @cached_property
    def donors_run(self) -> dict[str, Any]:
        """The run that `donors` names, or a later one that has brought its donors up to date."""
        wanted = self.settings.donors
        if wanted and wanted.isdecimal():
            wanted = str(self._family.head(int(wanted), self.job, self.codebook))
        return runs.find_filled(self.store, wanted, job=self.job, codebook=self.codebook)

    @cached_property
    def donors_parts(self) -> dict[str, str]:
        """The keys of that run's model, with its own wave as the last. A stale fit is left out."""
        keys = self.donors_run["keys"]
        parts = keys | {"last_wave": keys["encode"], "last_fills": keys["fill"]}
        if "tuning" in parts and not models.is_current(self.store, parts["tuning"]):
            del parts["tuning"]
        return dict(parts)

    @property
    def donors_fit_settings(self) -> FitSettings:
        """What that model was fitted with."""
        return models.fit_settings(self.store, self.donors_run)

    @property
    def first_input(self) -> str:
        """What the first run of the chain read."""
        return self._family.runs[self._ancestors[-1]].input

    def written(self, output: str) -> list[dict[str, Any]]:
        """List the job's last runs into an output, newest first, with their rows and surveys."""
        return self.store.query(
            "SELECT coalesce((summary->>'rows')::BIGINT, 0) AS rows, key AS survey, "
            "(settings->>'accept_changes') = 'true' AS is_accepted FROM runs "
            "LEFT JOIN (FROM stages WHERE stage = 'encode') USING (run) "
            "WHERE job = ? AND output = ? AND state = 'completed' "
            "AND (settings->>'output_table') IS NOT DISTINCT FROM ? ORDER BY run DESC LIMIT ?",
            *(self.job, output, self.settings.output_table, RECENT_RUNS),
        )

    def standard(self, output: str) -> Survey | None:
        """Return the delivery that the next is compared with: the last that was not small.

        A small one proves nothing, and nor does any from before a change was accepted.
        """
        recent = []
        for run in self.written(output):
            if run["survey"]:
                recent.append(run)
            if run["is_accepted"]:
                break
        enough = max((run["rows"] for run in recent), default=0) / 2
        key = next((run["survey"] for run in recent if run["rows"] >= enough), None)
        return models.survey(self.store, key) if key else None

    def load(self, key: str, kind: object) -> Any:
        """Load a stage's result."""
        if kind is Survey:
            return models.survey(self.store, key)
        return artefacts.load(self.store, key, kind)

    def fills(self, key: str, wave: Survey, *, explained: bool) -> Fills:
        """Load a wave's fills."""
        return gaps.load(self.store, key, wave, explained=explained)

    def published(
        self,
        wave: Survey,
        donors: Survey,
        settings: Settings,
        digests: dict[str, str],
        input_: str | None,
    ) -> Iterator[Published]:
        """Yield what a wave's respondents were given before. With no `input_`, what anybody was."""
        ancestors = self._ancestors
        parent = ancestors[0] if ancestors else None
        if kin := self._family.kin(parent, self.job, settings.model_dump(mode="json"), digests):
            sources = lineage.sources(
                self.store, kin, ancestors, input_ or "", wave if input_ else None
            )
            yield from lineage.published(self.store, sources, wave, donors, everyone=not input_)

    @cached_property
    def _family(self) -> lineage.Family:
        return lineage.Family(self.store)

    @property
    def _ancestors(self) -> list[int]:
        return self._family.ancestors(self.donors_run["run"]) if self.settings.donors else []
