"""The stages of a wave: take over an earlier model, and bring its donors up to date."""

import json
from copy import copy
from dataclasses import replace
from functools import partial

from jaccal.codebook.codebook import Codebook
from jaccal.encoding import corrections
from jaccal.errors import InputError, some
from jaccal.imputation import file, renewing
from jaccal.imputation.fit import fit, ready_for
from jaccal.imputation.model import Model
from jaccal.names import FIXED_BY_THE_FIT
from jaccal.pipeline import fitting, reading, waves
from jaccal.pipeline.keys import FitKeys, Key
from jaccal.pipeline.run import Run
from jaccal.places.addresses import Place, place
from jaccal.survey.survey import Survey
from jaccal.survey.table import Table


def stored_fit(run: Run, label: str | None = None) -> FitKeys:
    """Take over the model that the settings name: a file's, or an earlier run's.

    One that was fitted otherwise than this run asks is refused, but a job fits it again.
    """
    settings, fitted, resolved = run.settings, None, {}
    if settings.model:
        model = _without_forgotten(run, file.read(settings.model))
    else:
        assert run.past
        fitted = _of_earlier_run(run)
        model = run.model(fitted)
        if settings.donors == "latest":
            resolved["donors"] = str(run.past.donors_run["run"])
    waves.check_label(model, settings, label)
    try:
        waves.check_fit(model, settings, run.codebook, is_declared=bool(run.origin))
    except InputError:
        if not run.job:
            raise
        model, fitted = _refitted(run, model, _donors_again(run, model)), None
    if (ready := ready_for(model, settings.following(model).fill)) is not model:
        model, fitted = ready, None
    run.record(settings=json.dumps(settings.following(model).model_dump(mode="json") | resolved))
    return fitted or run.keep_model(model)


def corrected_fit(
    run: Run, fitted: FitKeys, table: Key[Table], survey: Key[Survey]
) -> FitKeys | None:
    """Return the model with its donors as the wave has them, if it corrects any."""
    wave = run.wave(survey)
    if (corrected := wave.changes.corrections) is None:
        return None
    model = run.model(fitted)
    donors = corrections.applied(model.survey, corrected)
    gone = corrections.withdrawn(model.survey, donors)
    withdrawn = {name: [*answers.values()] for name, answers in gone.items()}
    note = f"The wave corrects {len(corrected):,} of its donors' answers."
    if withdrawn:
        texts = some(repr(text) for answers in withdrawn.values() for text in answers)
        note += f" No donor holds {texts} any more, so such fills are done again."
    run.notes.add(note)
    if wave.changes.needs_refit:
        run.notes.add("The corrections bring a new answer, so the wave's own rows are the donors.")
        as_then = copy(run)
        as_then.codebook, as_then.origin = model.survey.declared, None
        model = _refitted(run, model, reading.encoded(as_then, run.table(table), wave.label))
    else:
        model = renewing.with_donors(_without_stored_fills(run, model), donors)
    return replace(run.keep_model(model), corrected=len(corrected), withdrawn=withdrawn)


def _of_earlier_run(run: Run) -> FitKeys:
    assert run.past
    parts = run.past.donors_parts
    if "tuning" not in parts:
        run.notes.add(
            f"Run {run.past.donors_run['run']} was fitted by an earlier jaccal, or before somebody "
            "was forgotten, so its fit was rebuilt from its stored survey."
        )
        as_then = copy(run)
        as_then.fit_settings = run.past.donors_fit_settings
        parts = parts | fitting.fit(as_then, Key(parts["donors"])).parts
    run.record_model(fitted := FitKeys.of(parts))
    return fitted


def _without_forgotten(run: Run, model: Model) -> Model:
    if not (barred := run.past and run.past.barred):
        return model
    left = renewing.without(model, partial(barred.among, columns=model.survey.columns))
    if left is not model:
        run.notes.add(f"{run.settings.model} holds people who were forgotten. They are left out.")
    return left


def _without_stored_fills(run: Run, model: Model) -> Model:
    """Drop the last wave's fills if the store has them, and no cap on donors counts them."""
    if not (run.settings.donors and model.last_fills) or model.survey.policy.max_donor_uses:
        return model
    return replace(model, last_fills=replace(model.last_fills, gaps=model.last_fills.gaps.clear()))


def _donors_again(run: Run, model: Model) -> Survey:
    """Encode the donors' table under this codebook or, if it is gone, this run's input."""
    first = place(run.past.first_input if run.past and run.settings.donors else model.survey.source)
    book = run.codebook.model_copy(update={"file": model.survey.declared.file})
    try:
        reader, table = _read(run, first, book)
        reason = ""
    except InputError:
        reader, table = _read(run, run.source, run.codebook)
        reason = f", as {first} cannot be read"
    run.notes.add(
        f"The codebook or the method changed, so the job fitted {reader.source} afresh{reason}."
    )
    return reading.encoded(reader, table, model.survey.label)


def _read(run: Run, source: Place, book: Codebook) -> tuple[Run, Table]:
    reader = copy(run)
    reader.source, reader.codebook = source, book
    reader.preread = run.preread if source == run.source else None
    reader.pieces = reading.opened(reader, None)
    return reader, reader.pieces[0]


def _refitted(run: Run, model: Model, donors: Survey) -> Model:
    asked = run.settings.model_fields_set & {*FIXED_BY_THE_FIT}
    settings = replace(model.tuned.settings, **{key: getattr(run.settings, key) for key in asked})
    return renewing.followed_by(_without_stored_fills(run, model), fit(donors, settings))
