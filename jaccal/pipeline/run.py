"""One run: its input, settings and outputs, and the results of its stages, kept in memory."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, TypeVar, cast
from uuid import uuid4

from jaccal.diagnostics.summary import Summary
from jaccal.errors import InputError
from jaccal.formats.snapshot import Snapshot
from jaccal.hotdeck.neighbourhoods import Neighbourhoods
from jaccal.imputation.budget import Budget
from jaccal.imputation.fill import Runner, Start, local_runner
from jaccal.imputation.fills import Fills
from jaccal.imputation.model import Model, Tuned
from jaccal.imputation.published import Published
from jaccal.pipeline import outputs
from jaccal.pipeline.keys import PARTS, FitKeys, Key
from jaccal.pipeline.pieces import Pieces
from jaccal.pipeline.settings import Settings
from jaccal.places import faults
from jaccal.places.addresses import Place
from jaccal.publishing import publish
from jaccal.publishing.destinations import Destination
from jaccal.runtime.workers import Workers
from jaccal.similarity.measures import MEASURES, Measure
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table

if TYPE_CHECKING:
    from jaccal.pipeline.past import Past

Value = TypeVar("Value")


class Preread:
    """An input's bytes, taken before its run, and any stages' results that were made from them.

    Like `Run`, it is no dataclass, as Prefect would walk through all that one holds.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.results: dict[str, tuple[object, Any]] = {}  # By stage: its inputs and its result.


class Run:
    """What every stage is given. `StoredRun` keeps the same results in the store."""

    number: int | None = None  # In the store.
    pieces: Pieces  # Once `ingest` has opened the input.

    def __init__(
        self,
        command: str,
        source: Place,
        output: Place | None,
        settings: Settings,
        job: str | None = None,
        preread: Preread | None = None,
        *,
        reads_store: bool = False,
    ) -> None:
        """Read the codebook, and refuse any output that cannot be written."""
        if command == "classify" and settings.imputations:
            raise InputError("A classification has probabilities, not imputations. Leave them out.")
        self.command, self.source, self.job, self.preread = command, source, job, preread
        self.settings = settings = settings.for_command(command)
        # Read once, so that an edit cannot reach half of a run.
        self.codebook, self.origin = settings.read_codebook()
        self.corrections = settings.read_corrections()
        self.fills_gaps = command not in ("similarity", "screen")
        fitting = settings.for_fit()
        self.fit_settings = fitting if self.fills_gaps else fitting.for_similarity()
        self.notes: set[str] = set()  # For the summary.
        self.results: dict[str, Any] = {}
        self.past: Past | None = None
        if settings.donors or (reads_store and settings.store.exists()):
            from jaccal.pipeline import past  # A run with no store need not import DuckDB.

            self.past = past.Past(settings, job, self.codebook.digest)
        self.outputs: Destination | None = None
        if output:
            named = outputs.named(output, settings, flagged=self.fills_gaps, in_job=job is not None)
            is_ours = bool(job and self.past and self.past.written(str(named.output.absolute())))
            options = self.codebook.file
            outputs.check(
                named, source, settings, options, flagged=self.fills_gaps, is_ours=is_ours
            )
            self.outputs = named

    @cached_property
    def digests(self) -> dict[str, str]:
        """The hashes of the codebook, and of any corrections and model file."""
        digests = {"codebook": self.codebook.digest}
        if self.corrections:
            digests["corrections"] = self.corrections.digest
        if self.settings.model:
            with faults.explaining("read"):
                digests["earlier model"] = publish.digest_of(self.settings.model)
        return digests

    def once(
        self, name: str, inputs: tuple[object, ...], compute: Callable[[], Value]
    ) -> Key[Value]:
        """Keep a stage's result. A store reuses it by `inputs`, all that it depends on."""
        key = Key[Value](uuid4().hex)
        self.results[key] = compute()
        return key

    def load(self, key: Key[Value], kind: object) -> Value:
        """Return a result: this run's own, or else the store's."""
        if self.past and key not in self.results:
            return cast(Value, self.past.load(key, kind))
        return cast(Value, self.results[key])

    def release(self, *keys: str) -> None:
        """Free results that no later stage reads."""
        for key in keys:
            self.results.pop(key, None)

    def table(self, key: Key[Table]) -> Table:
        """Return the input's cells. They may have been stored from a file of another name."""
        return replace(self.load(key, Table), source=str(self.source))

    def survey(self, key: Key[Survey]) -> Survey:
        """Return a survey."""
        return self.load(key, Survey)

    def wave(self, key: Key[Survey]) -> Survey:
        """Return the input's own survey, under the input's name."""
        survey, source = self.survey(key), str(self.source)
        if survey.source == source:
            return survey
        moved = (replace(f, file=source) if f.file == survey.source else f for f in survey.findings)
        return replace(survey, source=source, findings=tuple(moved))

    def measure(self, key: Key[Measure]) -> Measure:
        """Return a similarity."""
        return self.load(key, Annotated[Measure, MEASURES])

    def fills(self, key: Key[Fills], wave: Survey, *, explained: bool = False) -> Fills:
        """Return a wave's fills. A store gives the evidence for each only if it is `explained`."""
        if self.past and key not in self.results:
            return self.past.fills(key, wave, explained=explained)
        return self.load(key, Fills)

    def model(self, fitted: FitKeys) -> Model:
        """Put a model together from its parts."""
        with self.past.store.reading() if self.past and fitted.last_fills else nullcontext():
            plan, tuned = self.load(fitted.plan, Neighbourhoods), self.load(fitted.tune, Tuned)
            model = Model(self.survey(fitted.survey), self.measure(fitted.calibrate), plan, tuned)
            if not (fitted.last_wave and fitted.last_fills):
                return model
            wave = self.survey(fitted.last_wave)
            fills = self.fills(fitted.last_fills, wave, explained=True)
            earlier = self.load(fitted.earlier, tuple[Published, ...]) if fitted.earlier else ()
        return replace(model, last_wave=wave, last_fills=fills, earlier=earlier)

    def keep_model(self, model: Model) -> FitKeys:
        """Take a whole model apart, as if this run's stages had made it."""
        keys = {part: uuid4().hex for part in PARTS}
        self.results |= zip(keys.values(), model.parts, strict=True)
        return FitKeys.of(keys)

    def keep_fills(
        self, name: str, inputs: tuple[object, ...], wave: Survey, start: Start
    ) -> Key[Fills]:
        """Do as `once` does for fills, which come a block at a time."""

        def compute() -> Fills:
            with self.runner(wave) as runner:
                fills, blocks = start(runner, (), bool(self.settings.save_model and not wave.piece))
                return fills.with_gaps(wave, [gaps for _, gaps in blocks])

        return self.once(name, inputs, compute)

    def workers(self, wave: Survey) -> Workers:
        """Choose who fills the blocks: as many as the memory allows."""
        settings = self.settings
        return Budget.of(wave, settings.memory, settings.method, settings.imputations or 1).workers

    def runner(self, wave: Survey) -> AbstractContextManager[Runner]:
        """Start the workers."""
        return local_runner(self.workers(wave))

    def check_cluster(self) -> None:
        """Fail now if a cluster is named but cannot be used."""
        if self.settings.cluster:
            raise InputError("--cluster needs Prefect and the store. Leave out --direct.")

    def record(self, **columns: object) -> None:
        """Add to the run's record, if it has one."""

    def record_model(self, fitted: FitKeys) -> None:
        """Record the model that the run uses, if it has a record."""

    def record_files(self, files: dict[str, str]) -> None:
        """Record some files that hold answers, by what they are, so that `forget` can name them."""

    def record_summary(self, summary: Summary) -> Summary:
        """Record a summary, if the run has a record, and return it with what that adds."""
        return summary
