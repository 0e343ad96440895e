"""Each stage of a run, on values in memory. `--direct` calls these, and each task wraps one."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from jaccal.chain import waves
from jaccal.chain.gathering import Gathered
from jaccal.chain.manifest import Manifest
from jaccal.chain.outputs import Outputs, Published
from jaccal.chain.pieces import Cutting, Pieces
from jaccal.chain.settings import Settings, reading_options
from jaccal.errors import InputError, about_the_input
from jaccal.evaluation import trials, verdict
from jaccal.evaluation.design import Design
from jaccal.formats import files, publish
from jaccal.model import file
from jaccal.model.budget import Budget, Room, bytes_in, refuse_huge_file
from jaccal.model.fill import fill
from jaccal.model.fills import Fills
from jaccal.model.fit import Fitting, fit
from jaccal.model.model import Model
from jaccal.results import completed, handover, layouts, neighbours, quality
from jaccal.results.summary import Summary, opening, summarise
from jaccal.results.totals import Totals
from jaccal.similarity.measures import Measure
from jaccal.survey import drift, encode
from jaccal.survey.codebook import Codebook
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table
from jaccal.survey.toml_file import TomlFile
from jaccal.system import faults, progress
from jaccal.system.addresses import Place
from jaccal.system.workers import Workers

if TYPE_CHECKING:
    from jaccal.store.store import Store

REBUILT = (
    "Run {} was fitted by an earlier jaccal, or before somebody was forgotten, so its fit was "
    "rebuilt from its stored survey."
)


@dataclass
class Aside:
    """A large table's pieces, and the results of those that are done."""

    pieces: Pieces | None = None
    tables: dict[str, Gathered] = field(default_factory=lambda: defaultdict(Gathered))
    totals: dict[int, Totals] = field(default_factory=dict)  # Of each piece but the first.


@dataclass(frozen=True)
class InMemory(Fitting):
    """One run's input, settings and outputs."""

    source: Place
    settings: Settings
    outputs: Outputs | None
    codebook: Codebook  # Read once, so that an edit cannot reach half of a run.
    origin: TomlFile | None
    job: str | None = None
    fills_gaps: bool = True
    aside: Aside = field(default_factory=Aside)
    notes: set[str] = field(default_factory=set)  # For the summary.

    @classmethod
    def of(
        cls,
        command: str,
        source: Place,
        output: Place | None,
        settings: Settings,
        job: str | None = None,
    ) -> "InMemory":
        """Read the codebook, and refuse any output that cannot be written."""
        if command == "classify" and settings.imputations:
            raise InputError("A classification has probabilities, not imputations. Leave them out.")
        settings = settings.for_command(command)
        book, flagged = settings.read_codebook(), command != "similarity"
        how = {"flagged": flagged, "in_job": job is not None}
        outputs = Outputs.checked(source, output, settings, book[0].file, **how) if output else None
        fitting = settings.for_fit() if flagged else settings.for_fit().for_similarity()
        return cls(fitting, source, settings, outputs, *book, job, flagged)

    def stored_fit(self, label: str | None = None) -> Model:
        """Load the model that the settings name: a file, or an earlier run's."""
        if self.settings.model:
            return self.accepted(file.read(self.settings.model), label)
        from jaccal.store import models
        from jaccal.store.store import Store

        store = Store.open(self.settings.store, self.settings.wait)
        run = self.donors_run(store)
        if "tuning" in run["keys"]:
            return self.accepted(models.load(store, run["keys"] | models.as_last(run)), label)
        self.notes.add(REBUILT.format(run["run"]))
        model = fit(
            Fitting(models.fit_settings(store, run)), models.survey(store, run["keys"]["donors"])
        )
        return self.accepted(models.with_last(store, model, models.as_last(run)), label)

    def donors_run(self, store: "Store") -> dict[str, Any]:
        """Return the run that `donors` names."""
        from jaccal.store.runs import find_filled

        return find_filled(store, self.settings.donors, job=self.job, codebook=self.codebook.digest)

    def accepted(self, model: Model, label: str | None) -> Model:
        """Refuse a model that was fitted for something else than this run asks."""
        waves.check_fit(model, self.settings, self.codebook, label, is_declared=bool(self.origin))
        return model

    def open(self, donors: Survey | None) -> Pieces:
        """Read the input's bytes, and settle how to parse them."""
        progress.advance("ingest")
        book = waves.codebook(self.codebook, donors) if donors else self.codebook
        options, cutting = reading_options(book), None
        with about_the_input():
            files.format_of(self.source)
        if self.fills_gaps and self.outputs and self.outputs.take_pieces:
            if book.max_donor_uses:  # The donors of one piece could not serve them all.
                refuse_huge_file(self.source, self.settings.memory)
            else:
                room = Room(bytes_in(self.settings.memory), self.settings.imputations or 1)
                cutting = Cutting(room, book.id, book.panel.person if book.panel else None)
        snapshot = files.take_snapshot(self.source, options, self.settings.wait)
        self.aside.pieces = Pieces(snapshot, options, cutting)
        return self.aside.pieces

    def ingest(self, donors: Survey | None = None) -> Table:
        """Read the input's cells, or those of its first piece."""
        return self.open(donors)[0]

    @about_the_input()
    def encode(
        self, table: Table, label: str | None = None, donors: Survey | None = None
    ) -> Survey:
        """Encode the table by its codebook and guesses, or as the survey `donors` was."""
        progress.advance("encode")
        layouts.check_names(self.settings.imputations_for, table)
        if self.outputs:
            self.outputs.check_fits(table)
        if donors:
            return encode.encode_wave(
                table, replace(donors, codebook=waves.codebook(self.codebook, donors))
            )
        return encode.encode(table, self.codebook, label, self.origin)

    @about_the_input()
    def screen(self, table: Table | None, wave: Survey, donors: Survey | None = None) -> None:
        """Stop before any long work for too little memory, or for a quality gate."""
        self.workers(wave)
        found = drift.compare(table, wave, donors) if table and donors else []
        quality.check_input(self.settings.gates, wave, found)

    def workers(self, wave: Survey) -> Workers:
        """Choose who fills the blocks: as many as the memory allows."""
        settings = self.settings
        return Budget.of(wave, settings.memory, settings.method, settings.imputations or 1).workers

    def fill(self, model: Model, wave: Survey) -> Fills:
        """Fill the wave's gaps."""
        settings, explained = self.settings.following(model), self.settings.save_model is not None
        return fill(model, wave, settings.for_fill(), self.workers(wave), explained=explained)

    def later_pieces(self, first: Survey) -> range:
        """List the pieces that follow, if the table is too large for the memory."""
        return range(1, first.pieces)

    def piece(self, number: int) -> Table:
        """Read a later piece."""
        assert self.aside.pieces
        return self.aside.pieces[number]

    def fill_piece(self, model: Model, number: int) -> None:
        """Fill a later piece, as a wave."""
        table, settings = self.piece(number), self.settings.following(model).for_fill()
        wave = self.encode(table, None, model.survey)
        self.set_aside(table, wave, model, fill(model, wave, settings, self.workers(wave)))

    def set_aside(self, table: Table, wave: Survey, model: Model, fills: Fills) -> list[str]:
        """Keep a piece's results until all are done. Return notes on its table."""
        assert table.piece
        assert self.outputs
        result, notes = self._result(table, wave, model, fills)
        copies, rows = np.divmod(np.arange(result.frame.height), len(wave))
        self.aside.tables["output"].add(table.piece, result, copies, rows)
        if "flags" in self.outputs.paths:
            copies, rows = fills.gaps.select("imputation", "respondent").to_numpy().T
            flags = completed.flags(wave, model.survey, fills)
            self.aside.tables["flags"].add(table.piece, flags, copies, wave.file_rows[rows])
        if number := table.piece.number:
            self.aside.totals[number] = Totals.of(model, wave, fills)
        return notes

    def write(self, table: Table, wave: Survey, model: Model, fills: Fills) -> Summary:
        """Summarise the fills, and publish them."""
        return self.publish(table, wave, model, fills, self.summarise(table, wave, model, fills))

    def summarise(self, table: Table, wave: Survey, model: Model, fills: Fills) -> Summary:
        """Say what was done."""
        found = drift.compare(table, wave, model.survey) if self.settings.is_wave else []
        summary = summarise(model, wave, fills, found, [*self.aside.totals.values()])
        read = {"codebook": self.codebook.digest}
        if self.settings.model:
            with faults.explaining("read"):
                read["earlier model"] = publish.digest_of(self.settings.model)
        return replace(summary, notes=[*summary.notes, *self.notes], digests=read)

    def publish(
        self, table: Table, wave: Survey, model: Model, fills: Fills, summary: Summary
    ) -> Summary:
        """Write all the outputs, or none if a quality gate objects."""
        assert self.outputs
        quality.check_result(self.settings.gates, summary)
        progress.advance("write")

        def report(path: Path) -> None:
            from jaccal.report import page  # Its charting library takes a second to import.

            settings = self.settings.following(model).model_dump(mode="json")
            path.write_text(page.render(summary, wave, fills, model.measure, settings), "utf-8")

        tool, output = self.settings.imputations_for, self.outputs.output
        result: Table | Gathered
        if table.piece:
            notes, result = self.set_aside(table, wave, model, fills), self.aside.tables["output"]
        else:
            result, notes = self._result(table, wave, model, fills)
        loading = layouts.loading(tool, output) if tool else ""
        summary = replace(summary, notes=summary.notes + notes, loading=loading)
        flags: Table | Gathered | None = self.aside.tables.get("flags")
        if not flags and "flags" in self.outputs.paths:
            flags = completed.flags(wave, model.survey, fills)
        published = self.outputs.write(
            result,
            flags,
            self._manifest(self.job, model, summary) if self.job else None,
            report=report,
            model=lambda path: file.write(model.after(wave, fills), path),
        )
        return self._told(summary, published)

    def screen_similarity(self, survey: Survey, top: int | None) -> Budget:
        """Refuse a result that cannot fit in memory."""
        return neighbours.budget_for(survey, self.settings.memory, top)

    def write_similarity(self, survey: Survey, measure: Measure, top: int | None) -> Summary:
        """Publish the matrix, or each row's `top` neighbours."""
        assert self.outputs
        budget, as_array = self.screen_similarity(survey, top), self.outputs.output.suffix == ".npy"
        published = self.outputs.write(neighbours.result(survey, measure, budget, top, as_array))
        return self._told(opening("similarity", survey, measure), published)

    def evaluate(self, survey: Survey, design: Design, trial: int) -> trials.Trial:
        """Run one of a design's trials."""
        return trials.run(survey, self.fit_settings, design, trial)

    conclude = staticmethod(verdict.conclude)

    def _manifest(self, job: str, model: Model, summary: Summary) -> Manifest:
        assert self.aside.pieces
        read = {"input": (str(self.source), self.aside.pieces.snapshot.digest)}
        if self.origin:
            read["codebook"] = self.origin.name, self.origin.digest
        return Manifest(job, summary, self.settings.following(model).model_dump(mode="json"), read)

    def _result(
        self, table: Table, wave: Survey, model: Model, fills: Fills
    ) -> tuple[Table, list[str]]:
        assert self.outputs
        chosen = self.settings.imputations_for, self.settings.coded, self.settings.is_wave
        form = handover.Form(self.outputs.output, *chosen)
        return handover.table(table, wave, model.survey, fills, form)

    def _told(self, summary: Summary, published: Published) -> Summary:
        notes, digests = summary.notes + published.notes, summary.digests | published.digests
        return replace(summary, notes=notes, outputs=published.paths, digests=digests)
