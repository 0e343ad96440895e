"""What a wave takes over from the fit that it is filled from, and where it may not differ."""

from jaccal.codebook.codebook import Codebook
from jaccal.codebook.strict import overlaid
from jaccal.errors import InputError
from jaccal.imputation.model import Model
from jaccal.pipeline.settings import CHOICES, Settings
from jaccal.survey import spelling
from jaccal.survey.survey import Survey


def check_label(model: Model, settings: Settings, label: str | None) -> None:
    """Refuse a model that was fitted for another command."""
    if (fitted := model.survey.label) != label:
        remedy = f"classify --label {fitted!r}" if fitted else "impute"
        raise InputError(f"{_name(settings)} was fitted for `jaccal {remedy}`. Use that.")


def check_fit(model: Model, settings: Settings, ours: Codebook, *, is_declared: bool) -> None:
    """Refuse a model that was fitted otherwise. `ours` is declared if it has a file."""
    settings.following(model)
    name, fitted = _name(settings), model.survey
    apart = dict.fromkeys(["instrument", "skips"])
    codes = [spelling.keys_of(book.missing or ()) for book in (ours, fitted.codebook)]
    differences = {
        "codebook": is_declared and ours.meaning | apart != fitted.declared.meaning | apart,
        "questionnaire": ours.instrument and ours.instrument != fitted.declared.instrument,
        "--skips": ours.skips and ours.skips != (fitted.codebook.skips or "leave"),
        "id": settings.id and settings.id != fitted.codebook.id,
        "list of missing codes": settings.missing and not {*codes[0]} <= {*codes[1]},
    }
    if what := next(filter(differences.get, differences), None):
        raise InputError(
            f"{name} was fitted with another {what}, and its waves keep that one. Undo the "
            "change, or fit afresh in a run with no `donors` or `model`."
        )


def codebook(ours: Codebook, donors: Survey) -> Codebook:
    """Treat a wave's file and thin respondents as the fit's were, unless this run differs.

    The fit's query is not taken over, as it picked the fit's own respondents.
    """
    dropped = dict.fromkeys(["query", "table"] if ours.file.query else ["query"])
    file = overlaid(donors.codebook.file.model_copy(update=dropped), ours.file)
    given = {key: value for key, value in ours if key in CHOICES and value is not None}
    return donors.codebook.model_copy(update={"file": file, **given})


def columns(donors: Survey) -> tuple[str, ...]:
    """Name the columns that a wave's headers are matched to."""
    book = donors.codebook
    named = (*donors.columns_of_questions, *(book.id or ()), *book.design.values())
    return tuple(dict.fromkeys([*donors.columns, *named]))


def _name(settings: Settings) -> str:
    if settings.donors == "latest":
        return "The latest run"
    return str(settings.model or f"Run {settings.donors}")
