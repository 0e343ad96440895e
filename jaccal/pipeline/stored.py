"""The store's wrapper round the stages: a result is computed once, under a hash of its inputs."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from jaccal.diagnostics.summary import Summary
from jaccal.errors import CheckError, InputError, JaccalError, in_full
from jaccal.imputation.fill import INHERITED, Start
from jaccal.imputation.fills import Fills
from jaccal.imputation.model import Model
from jaccal.pipeline.keys import PARTS, WAVE_PARTS, FitKeys, Key
from jaccal.pipeline.past import Past
from jaccal.pipeline.run import Run, Value
from jaccal.places.addresses import place
from jaccal.places.privacy import Readers
from jaccal.publishing.publish import check_writable
from jaccal.store import artefacts, copies, gaps, models, runs, survey_tables
from jaccal.store.store import Store
from jaccal.survey.survey import Survey

SECONDS_BETWEEN_SAVES = 5.0  # The most work that a kill can undo, beyond the blocks under way.
VERSIONS = {
    "ingest": 6,
    "encode": 9,
    "estimate": 3,
    "calibrate": 3,
    "similarity": 2,
    "plan": 5,
    "tune": 10,
    "fill": 7,
    "evaluate": 5,
    "screen": 2,
}
"""Raise a stage's number whenever its result for the same inputs changes.

A key holds the numbers of the stages before it too, as a later one may run them for itself.
"""


class StoredRun(Run):
    """A run whose results outlive it, so that another can reuse, explain or follow them."""

    number: int
    store: Store

    @contextmanager
    def recording(self, flow_run: str | None) -> Iterator[list[str]]:
        """Open the store, and record the run and its end. Yield the flow runs that have died."""
        source, settings = self.source, self.settings
        if isinstance(source, Path) and not source.is_file():
            raise InputError(f"Cannot read {source}: there is no such file. Check the path.")
        check_writable([settings.store], [source])
        self.past = self.past or Past(settings, self.job, self.codebook.digest, creates=True)
        self.store = self.past.store
        self.store.restrict(Readers.of(source, settings.model))
        record = runs.under_way(
            self.store,
            command=self.command,
            job=self.job,
            input=str(source.absolute()),
            output=str(self.outputs.output.absolute()) if self.outputs else None,
            settings=settings.model_dump_json(),
            flow_run=flow_run,
        )
        with record as (self.number, dead), self._ending():
            yield dead

    def once(
        self, name: str, inputs: tuple[object, ...], compute: Callable[[], Value]
    ) -> Key[Value]:
        """Return the key of `inputs`, first storing the result under it unless that is done."""
        key = Key[Value](_key(name, inputs))
        if not runs.enter_stage(self.store, self.number, name, key):
            result = self.results[key] = compute()
            tables = survey_tables.rows_of(result) if isinstance(result, Survey) else {}
            leave = partial(runs.leave_stage, self.store, self.number, name)
            artefacts.save(self.store, key, name, result, tables, then=leave)
        return key

    def keep_model(self, model: Model) -> FitKeys:
        """Put a model in the store, so that this run can be explained and followed."""
        assert model.last_fills
        rows, donors = model.last_fills.gaps, artefacts.key_of(model.survey)
        values: dict[str, Any] = dict(zip(PARTS, model.parts, strict=True))
        waves = artefacts.key_of(*(values[part] for part in WAVE_PARTS))
        values["last_fills"] = replace(model.last_fills, gaps=rows.clear())
        values["earlier"] = model.published
        keys = {
            part: artefacts.key_of(part, donors, waves if part in WAVE_PARTS else value)
            for part, value in values.items()
        }
        self.record_model(fitted := FitKeys.of(keys))
        gaps.save(self.store, keys["last_fills"], {INHERITED: rows})
        for part, value in values.items():
            tables = survey_tables.rows_of(model.survey) if part == "donors" else {}
            artefacts.save(self.store, keys[part], part, value, tables)
        return fitted

    def keep_fills(
        self, name: str, inputs: tuple[object, ...], wave: Survey, start: Start
    ) -> Key[Fills]:
        """Store blocks as they come, and take up from those that an earlier attempt finished."""

        def compute() -> Fills:
            key, batch = _key(name, inputs), {}
            due = time.monotonic() + SECONDS_BETWEEN_SAVES
            with self.runner(wave) as runner:
                fills, blocks = start(runner, gaps.finished_blocks(self.store, key), True)
                for block, rows in blocks:
                    batch[block] = rows
                    if time.monotonic() >= due:
                        gaps.save(self.store, key, batch)
                        batch, due = {}, time.monotonic() + SECONDS_BETWEEN_SAVES
            gaps.save(self.store, key, batch)
            return fills

        key = self.once(name, inputs, compute)
        self.release(key)  # Only the store has their rows.
        return key

    def record(self, **columns: object) -> None:
        """Set columns of the run's record."""
        runs.update(self.store, self.number, **columns)

    def record_model(self, fitted: FitKeys) -> None:
        """Record the model's parts, which keeps a prune off them."""
        runs.use_parts(self.store, self.number, fitted.parts)

    def record_files(self, files: dict[str, str]) -> None:
        """Record them now, as a gate may yet stop the run."""
        for path in files.values():
            copies.record(self.store, copies.SCREENS, place(path), self.number)

    def record_summary(self, summary: Summary) -> Summary:
        """Add the run's number and stages to a summary, and record it."""
        outputs = summary.outputs | {"store": str(self.settings.store)}
        with self.store.holding():
            stages = runs.stages(self.store, self.number)
            summary = replace(summary, run=self.number, stages=stages, outputs=outputs)
            self.record(summary=json.dumps(asdict(summary)))
        return summary

    @contextmanager
    def _ending(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            failed = "stopped" if isinstance(error, CheckError) else "failed"
            state = failed if isinstance(error, Exception) else "interrupted"
            with suppress(JaccalError):
                message = str(in_full(error)) or None
                store = self.store.hurried()
                runs.update(store, self.number, state=state, finished=runs.now(), error=message)
            raise
        finally:
            self.results.clear()
            models.survey.cache_clear()
        self.record(state="completed", finished=runs.now())


def _key(name: str, inputs: tuple[object, ...]) -> str:
    versions = list(VERSIONS.values())[: list(VERSIONS).index(name.split()[0]) + 1]
    return artefacts.key_of(name, versions, *inputs)
