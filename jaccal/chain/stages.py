"""Each stage of a run, on values in memory. `--direct` calls these, and each task wraps one."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from jaccal.chain import outputs, waves
from jaccal.chain.gathering import Gathered
from jaccal.chain.manifest import Manifest
from jaccal.chain.pieces import Pieces
from jaccal.chain.settings import Settings, reading_options
from jaccal.errors import InputError, about_the_input, some
from jaccal.evaluation import trials, verdict
from jaccal.evaluation.design import Design
from jaccal.formats import files, publish
from jaccal.formats.destinations import Destination, Results
from jaccal.formats.rows import Rows
from jaccal.formats.sql.loading import ROW, Delivery
from jaccal.model import file, renewing, returning
from jaccal.model.budget import Budget, Room, bytes_in, refuse_huge_file
from jaccal.model.fill import fill
from jaccal.model.fills import Fills
from jaccal.model.fit import Fitting, fit
from jaccal.model.model import Model
from jaccal.model.published import Published
from jaccal.model.returning import Inherited
from jaccal.names import FIXED_BY_THE_FIT
from jaccal.results import completed, handover, layouts, neighbours, quality
from jaccal.results.summary import Summary, opening, summarise
from jaccal.results.totals import Totals
from jaccal.similarity.measures import Measure
from jaccal.survey import breakage, corrections, encode
from jaccal.survey.changes import Changes
from jaccal.survey.codebook import Codebook
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table
from jaccal.survey.toml_file import TomlFile
from jaccal.survey.waves import encode_wave
from jaccal.system import faults, progress
from jaccal.system.addresses import Place, is_postgres, place
from jaccal.system.privacy import Readers
from jaccal.system.workers import Workers

if TYPE_CHECKING:
    from jaccal.chain.past import Past

REBUILT = (
    "Run {} was fitted by an earlier jaccal, or before somebody was forgotten, so its fit was "
    "rebuilt from its stored survey."
)


@dataclass
class Aside:
    """What a run gathers as it goes: a large table's pieces, their results, and corrections."""

    pieces: Pieces | None = None
    tables: dict[str, Gathered] = field(default_factory=lambda: defaultdict(Gathered))
    totals: dict[int, Totals] = field(default_factory=dict)  # Of each piece but the first,
    published: dict[int, Published] = field(default_factory=dict)  # and these for a saved model.
    corrected: int = 0
    withdrawn: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class InMemory(Fitting):
    """One run's input, settings and outputs."""

    source: Place
    settings: Settings
    outputs: Destination | None
    codebook: Codebook  # Read once, so that an edit cannot reach half of a run.
    origin: TomlFile | None
    job: str | None = None
    fills_gaps: bool = True
    past: "Past | None" = None  # None if it is to read no store.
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
        *,
        is_recorded: bool = False,
    ) -> "InMemory":
        """Read the codebook, and refuse any output that cannot be written."""
        if command == "classify" and settings.imputations:
            raise InputError("A classification has probabilities, not imputations. Leave them out.")
        settings = settings.for_command(command)
        (book, origin), flagged, past, named = (
            settings.read_codebook(),
            command != "similarity",
            None,
            None,
        )
        if settings.donors or (is_recorded and settings.store.exists()):
            from jaccal.chain.past import Past

            past = Past(settings, job, book.digest)
        if output:
            named = outputs.named(output, settings, flagged=flagged, in_job=job is not None)
            is_ours = bool(past and past.last_written(str(named.output.absolute())))
            outputs.check(named, source, settings, book.file, flagged=flagged, is_ours=is_ours)
        fitting = settings.for_fit() if flagged else settings.for_fit().for_similarity()
        return cls(fitting, source, settings, named, book, origin, job, flagged, past)

    def stored_fit(self, label: str | None = None) -> Model:
        """Load the model that the settings name: a file, or an earlier run's."""
        if self.settings.model:
            return self.accepted(self._without_forgotten(file.read(self.settings.model)), label)
        from jaccal.store import models

        assert self.past
        store, run = self.past.store, self.past.donors_run
        keys = run["keys"] | models.as_last(run)
        if "tuning" in keys:
            return self.accepted(models.load(store, keys), label)
        self.notes.add(REBUILT.format(run["run"]))
        model = fit(Fitting(models.fit_settings(store, run)), models.survey(store, keys["donors"]))
        return self.accepted(models.with_last(store, model, keys), label)

    def accepted(self, model: Model, label: str | None) -> Model:
        """Refuse a model that was fitted otherwise than this run asks. A job fits it again."""
        waves.check_label(model, self.settings, label)
        try:
            waves.check_fit(model, self.settings, self.codebook, is_declared=bool(self.origin))
        except InputError:
            if not self.job:
                raise
            return self._refitted(model, self._donors_again(model))
        return model

    def corrected_fit(self, model: Model, table: Table, wave: Survey) -> Model | None:
        """Return the model with its donors as the wave has them, if it corrects any."""
        if (found := wave.changes.corrections) is None:
            return None
        donors = corrections.applied(model.survey, found)
        withdrawn = corrections.withdrawn(model.survey, donors)
        self.aside.corrected = len(found)
        self.aside.withdrawn = {name: [*answers.values()] for name, answers in withdrawn.items()}
        texts = some(repr(text) for own in withdrawn.values() for text in own.values())
        gone = f" No donor holds {texts} any more, so such fills are done again."
        self.notes.add(
            f"The wave corrects {len(found):,} of its donors' answers.{gone * bool(withdrawn)}"
        )
        if not wave.changes.needs_refit:
            return renewing.with_donors(self._forgetful(model), donors)
        self.notes.add("The corrections bring a new answer, so the wave's own rows are the donors.")
        as_then = replace(self, codebook=model.survey.declared, origin=None)
        return self._refitted(model, as_then.encode(table, wave.label))

    def open(self, donors: Survey | None) -> Pieces:
        """Read the input's bytes, and settle how to parse them."""
        progress.advance("ingest")
        book = waves.codebook(self.codebook, donors) if donors else self.codebook
        options, room = reading_options(book), None
        with about_the_input():
            files.format_of(self.source)
        if self.fills_gaps and self.outputs and self.outputs.takes_pieces:
            if book.max_donor_uses:  # The donors of one piece could not serve them all.
                refuse_huge_file(self.source, self.settings.memory)
            else:
                room = Room(bytes_in(self.settings.memory), self.settings.imputations or 1)
        snapshot = files.take_snapshot(self.source, options, self.settings.wait)
        known, barred = (
            waves.columns(donors) if donors else (),
            self.past.barred if self.past else None,
        )
        self.aside.pieces = Pieces(snapshot, options, book, room, known, barred)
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
        whole = self.aside.pieces.sample(donors) if table.piece and self.aside.pieces else table
        if donors:
            judged = self.encode_piece(whole, donors, None)
            return self.encode_piece(table, donors, judged.changes) if table.piece else judged
        judged = encode.encode(whole, self.codebook, label, self.origin)
        return encode.encode_like(table, judged) if table.piece else judged

    @about_the_input()
    def encode_piece(self, table: Table, donors: Survey, changes: Changes | None) -> Survey:
        """Encode some of a wave's rows, given what has changed in all of them."""
        as_asked = replace(donors, codebook=waves.codebook(self.codebook, donors))
        return encode_wave(table, as_asked, changes)

    @about_the_input()
    def screen(self, table: Table, wave: Survey) -> None:
        """Stop before any long work for too little memory, a broken delivery or a quality gate."""
        self.workers(wave)
        if self.settings.write == "merge" and not wave.codebook.id:
            raise InputError(
                f"--write merge goes by the id, and {wave.source} has none. Name it with --id."
            )
        if not self.settings.accept_changes:
            broken, rows = list(wave.changes.broken), 0
            output = str(self.outputs.output.absolute()) if self.outputs else ""
            if self.past and (last := self.past.last_written(output)):
                rows = (last["rows"] or 0) if self.settings.write == "replace" else 0
                before = self.past.survey(last["key"]) if last["key"] else None
                if (
                    before
                    and not self.settings.is_wave
                    and before.declared.meaning == wave.declared.meaning
                ):
                    broken = breakage.find(wave, before)
            now = table.piece.rows if table.piece else len(wave)
            quality.check_delivery(self.settings.gates, wave.source, broken, (rows, now))
        quality.check_input(self.settings.gates, wave)

    def workers(self, wave: Survey) -> Workers:
        """Choose who fills the blocks: as many as the memory allows."""
        settings = self.settings
        return Budget.of(wave, settings.memory, settings.method, settings.imputations or 1).workers

    def inherited(self, model: Model, wave: Survey) -> Inherited:
        """Find the values that stand, from the model's own waves, its chain's and the job's."""
        recalled = self._recalled(model, wave, str(self.source.absolute()))
        return returning.inherit(model, wave, self.settings.following(model).for_fill(), recalled)

    def fill(self, model: Model, wave: Survey) -> Fills:
        """Fill the wave's gaps."""
        settings, kept = self.settings.following(model).for_fill(), self.inherited(model, wave)
        explained = self.settings.save_model is not None and not wave.piece
        return fill(model, wave, settings, self.workers(wave), kept, explained=explained)

    def later_pieces(self, first: Survey) -> range:
        """List the pieces that follow, if the table is too large for the memory."""
        return range(1, first.pieces)

    def piece(self, number: int) -> Table:
        """Read a later piece."""
        assert self.aside.pieces
        return self.aside.pieces[number]

    def fill_piece(self, model: Model, first: Survey, number: int) -> None:
        """Fill a later piece, as a wave."""
        wave = self.encode_piece(table := self.piece(number), model.survey, first.changes)
        self.set_aside(table, wave, model, self.fill(model, wave))

    def set_aside(self, table: Table, wave: Survey, model: Model, fills: Fills) -> list[str]:
        """Keep a piece's results until all are done. Return notes on its table."""
        assert table.piece
        assert self.outputs
        result, notes = self._result(table, wave, model, fills)
        copies, rows = np.divmod(np.arange(result.frame.height), len(wave))
        self.aside.tables["output"].add(table.piece, result, copies, rows)
        if "flags" in self.outputs.names:
            copies, rows = fills.gaps.select("imputation", "respondent").to_numpy().T
            flags = completed.flags(wave, model.survey, fills)
            self.aside.tables["flags"].add(table.piece, flags, copies, wave.file_rows[rows])
        if number := table.piece.number:
            self.aside.totals[number] = Totals.of(model, wave, fills)
        if number and self.settings.save_model:
            self.aside.published[number] = Published.of(
                wave, model.survey, fills
            ).without_evidence()
        return notes

    def write(self, table: Table, wave: Survey, model: Model, fills: Fills) -> Summary:
        """Summarise the fills, and publish them."""
        return self.publish(table, wave, model, fills, self.summarise(wave, model, fills))

    def summarise(self, wave: Survey, model: Model, fills: Fills) -> Summary:
        """Say what was done."""
        summary, aside = summarise(model, wave, fills, [*self.aside.totals.values()]), self.aside
        summary = replace(summary, corrected=aside.corrected, withdrawn=aside.withdrawn)
        return replace(summary, notes=[*summary.notes, *sorted(self.notes)], digests=self._read)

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

        def saved(path: Path) -> None:
            others = self.aside.published.values(), self._recalled(model, wave, None)
            file.write(model.after(wave, fills, *others), path)

        if table.piece:
            notes = self.set_aside(table, wave, model, fills)
            tables = {kind: own.rows for kind, own in self.aside.tables.items()}
        else:
            result, notes = self._result(table, wave, model, fills)
            tables = {"output": Rows(result)}
            if "flags" in self.outputs.names:
                tables["flags"] = Rows(completed.flags(wave, model.survey, fills))
        tool = self.settings.imputations_for
        loading = layouts.loading(tool, self.outputs.output) if tool else ""
        summary = replace(summary, notes=summary.notes + notes, loading=loading)
        results = Results(
            tables["output"],
            tables.get("flags"),
            {"report": report, "model": saved},
            self._manifest(self.job, model, summary).text if self.job else None,
            self._delivery(table, wave, tables["output"].top),
        )
        return self._written(summary, results)

    def screen_similarity(self, survey: Survey, top: int | None) -> Budget:
        """Refuse a result that cannot fit in memory."""
        return neighbours.budget_for(survey, self.settings.memory, top)

    def write_similarity(self, survey: Survey, measure: Measure, top: int | None) -> Summary:
        """Publish the matrix, or each row's `top` neighbours."""
        assert self.outputs
        budget, as_array = self.screen_similarity(survey, top), self.outputs.output.suffix == ".npy"
        found = neighbours.result(survey, measure, budget, top, as_array)
        results = Results(Rows(found) if isinstance(found, Table) else found)
        return self._written(opening("similarity", survey, measure), results)

    def evaluate(self, survey: Survey, design: Design, trial: int) -> trials.Trial:
        """Run one of a design's trials."""
        return trials.run(survey, self.fit_settings, design, trial)

    conclude = staticmethod(verdict.conclude)

    @cached_property
    def _read(self) -> dict[str, str]:
        """The hashes of the codebook and of any model file."""
        with faults.explaining("read"):
            model = self.settings.model and {
                "earlier model": publish.digest_of(self.settings.model)
            }
        return {"codebook": self.codebook.digest} | (model or {})

    def _recalled(self, model: Model, wave: Survey, input_: str | None) -> Iterable[Published]:
        if not (self.past and (self.job or self.settings.is_wave)):
            return ()
        settings = self.settings.following(model)
        return self.past.published(wave, model.survey, settings, self._read, input_)

    def _without_forgotten(self, model: Model) -> Model:
        if not (barred := self.past and self.past.barred):
            return model
        found = renewing.without(model, partial(barred.among, columns=model.survey.columns))
        if found is not model:
            self.notes.add(
                f"{self.settings.model} holds people who were forgotten. They are left out."
            )
        return found

    def _forgetful(self, model: Model) -> Model:
        """Leave it to the store to remember the last wave, if it is a run's."""
        if not (self.settings.donors and model.last_fills) or model.survey.policy.max_donor_uses:
            return model
        return replace(
            model, last_fills=replace(model.last_fills, gaps=model.last_fills.gaps.clear())
        )

    def _donors_again(self, model: Model) -> Survey:
        """Encode the donors' table under this codebook or, if it is gone, this run's input."""
        first = place(
            self.past.first_input if self.past and self.settings.donors else model.survey.source
        )
        book = self.codebook.model_copy(update={"file": model.survey.declared.file})
        theirs, ours = (
            replace(self, source=first, codebook=book, aside=Aside()),
            replace(self, aside=Aside()),
        )
        try:
            reader, table = theirs, theirs.ingest()
        except InputError:
            reader, table = ours, ours.ingest()
        gone = f", as {first} cannot be read" * (reader is ours)
        self.notes.add(
            f"The codebook or the method changed, so the job fitted {reader.source} afresh{gone}."
        )
        return reader.encode(table, model.survey.label)

    def _refitted(self, model: Model, donors: Survey) -> Model:
        given = {
            key: getattr(self.settings, key)
            for key in FIXED_BY_THE_FIT
            if key in self.settings.model_fields_set
        }
        then = model.tuned.settings
        fresh = fit(Fitting(replace(then, constants=self.fit_settings.constants, **given)), donors)
        return renewing.followed_by(self._forgetful(model), fresh)

    def _manifest(self, job: str, model: Model, summary: Summary) -> Manifest:
        assert self.aside.pieces
        assert self.outputs
        read = {"input": (str(self.source), self.aside.pieces.snapshot.digest)}
        if self.origin:
            read["codebook"] = self.origin.name, self.origin.digest
        settings = self.settings.following(model).model_dump(mode="json")
        return Manifest(job, summary, settings, read, self.outputs.names)

    def _delivery(self, table: Table, wave: Survey, result: Table) -> Delivery:
        assert self.aside.pieces
        ids = tuple(table.own_names.get(name, name) for name in wave.codebook.id or ())
        copy = (
            (result.columns[len(table.columns)].name,)
            if self.settings.imputations and self.settings.write != "replace"
            else ()
        )
        is_file = not (is_postgres(self.source) or files.is_database(self.source))
        name = delivery_name(self.source, wave.codebook.file.table)
        if not (is_file or ids):
            name += f" {self.aside.pieces.snapshot.digest[:12]}"
        most_lost = 1 if self.settings.accept_changes else self.settings.gates.max_row_loss
        return Delivery(self.settings.write, name, ids, copy, is_file, most_lost)

    def _result(
        self, table: Table, wave: Survey, model: Model, fills: Fills
    ) -> tuple[Table, list[str]]:
        assert self.outputs
        chosen = self.settings.imputations_for, self.settings.coded, self.settings.is_wave
        result, notes = handover.table(
            table, wave, model.survey, fills, handover.Form(self.outputs.output, *chosen)
        )
        if self.settings.write == "append" and not wave.codebook.id:
            result = result.with_columns(
                {ROW: pl.Series(np.resize(table.places + 1, result.frame.height))}
            )
        return result.renamed(table.own_names), notes

    def _written(self, summary: Summary, results: Results) -> Summary:
        assert self.outputs
        settings = self.settings
        readers = Readers.of(self.source, settings.store if settings.donors else settings.model)
        digests, notes = self.outputs.write(results, readers)
        names = {kind: name for kind, name in self.outputs.names.items() if kind in digests}
        return replace(
            summary, notes=summary.notes + notes, outputs=names, digests=summary.digests | digests
        )


def delivery_name(source: Place, table: str | None) -> str:
    """Name an input, as a table that gathers many knows it."""
    return f"{source.absolute()}#{table}" if table else str(source.absolute())
