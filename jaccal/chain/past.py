"""What the store knows that bears on a run: its donors, its job's outputs, and the forgotten."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jaccal.chain.settings import Settings
from jaccal.model.published import Published
from jaccal.store import lineage, models, runs
from jaccal.store.barred import Barred
from jaccal.store.store import Store
from jaccal.survey.survey import Survey


@dataclass(frozen=True)
class Past:
    """The runs before one that has these settings, in this job, under a codebook of this digest."""

    settings: Settings
    job: str | None
    codebook: str

    @cached_property
    def store(self) -> Store:
        """The store, which must be there."""
        return Store.open(self.settings.store, self.settings.wait)

    @cached_property
    def barred(self) -> Barred | None:
        """Those who were forgotten, if any were."""
        found = Barred.of(self.store)
        return found if found.entries else None

    @cached_property
    def donors_run(self) -> dict[str, Any]:
        """The run that `donors` names, or a later one that has brought its donors up to date."""
        wanted = self.settings.donors
        if wanted and wanted.isdecimal():
            wanted = str(self._family.head(int(wanted), self.job, self.codebook))
        return runs.find_filled(self.store, wanted, job=self.job, codebook=self.codebook)

    @property
    def first_input(self) -> str:
        """What the first run of the chain read."""
        return self._family.runs[self._ancestors[-1]].input

    def last_written(self, output: str) -> dict[str, Any] | None:
        """Return the job's last run into an output: its number, its rows and its survey's key."""
        if not self.job:
            return None
        found = self.store.query(
            "SELECT run, (summary->>'rows')::BIGINT AS rows, key FROM runs "
            "LEFT JOIN (FROM stages WHERE stage = 'encode') USING (run) "
            "WHERE job = ? AND output = ? AND state = 'completed' "
            "AND (settings->>'output_table') IS NOT DISTINCT FROM ? ORDER BY run DESC LIMIT 1",
            *(self.job, output, self.settings.output_table),
        )
        return found[0] if found else None

    def survey(self, key: str) -> Survey:
        """Load a survey."""
        return models.survey(self.store, key)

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
            found = lineage.sources(
                self.store, kin, ancestors, input_ or "", wave if input_ else None
            )
            yield from lineage.published(self.store, found, wave, donors, everyone=not input_)

    @cached_property
    def _family(self) -> lineage.Family:
        return lineage.Family(self.store)

    @property
    def _ancestors(self) -> list[int]:
        return self._family.ancestors(self.donors_run["run"]) if self.settings.donors else []
