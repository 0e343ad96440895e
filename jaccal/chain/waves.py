"""What a wave takes over from the fit that it is filled from, and where it may not differ."""

from jaccal.chain.settings import CHOICES, Settings
from jaccal.errors import InputError
from jaccal.model.model import Model
from jaccal.survey import spelling
from jaccal.survey.codebook import Codebook
from jaccal.survey.strict import overlaid
from jaccal.survey.survey import Survey


def check_fit(
    model: Model, settings: Settings, ours: Codebook, label: str | None, *, is_declared: bool
) -> None:
    """Refuse a model that was fitted for something else. `ours` is declared if it has a file."""
    settings.following(model)
    name, fitted = settings.model or f"Run {settings.donors}", model.survey
    name = "The latest run" if settings.donors == "latest" else name
    if fitted.label != label:
        remedy = f"classify --label {fitted.label!r}" if fitted.label else "impute"
        raise InputError(f"{name} was fitted for `jaccal {remedy}`. Use that.")
    own = {"file", "instrument", *CHOICES}  # These are compared apart, or are a wave's own.
    codes = [spelling.keys_of(book.missing or ()) for book in (ours, fitted.codebook)]
    differences = {
        "codebook": is_declared
        and ours.model_dump(exclude=own) != fitted.declared.model_dump(exclude=own),
        "questionnaire": ours.instrument and ours.instrument != fitted.declared.instrument,
        "--skips": ours.skips and ours.skips != (fitted.codebook.skips or "leave"),
        "id": settings.id and settings.id != fitted.codebook.id,
        "list of missing codes": settings.missing and not {*codes[0]} <= {*codes[1]},
    }
    for what in filter(differences.get, differences):
        raise InputError(
            f"{name} was fitted with another {what}, and its waves keep that one. Undo the "
            "change, or fit afresh in a run with no `donors` or `model`."
        )


def codebook(ours: Codebook, donors: Survey) -> Codebook:
    """Treat a wave's file and thin respondents as the fit's were, unless this run differs.

    A query is no layout: it picked the fit's own respondents.
    """
    dropped = dict.fromkeys(["query", "table"] if ours.file.query else ["query"])
    file = overlaid(donors.codebook.file.model_copy(update=dropped), ours.file)
    given = {key: value for key, value in ours if key in CHOICES and value is not None}
    return donors.codebook.model_copy(update={"file": file, **given})
