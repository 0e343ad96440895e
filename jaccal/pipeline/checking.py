"""A table's gaps, and every problem with it and its codebook, found without filling anything."""

from dataclasses import dataclass

from jaccal.codebook.codebook import Codebook
from jaccal.codebook.findings import Finding
from jaccal.constraints.localising import fewest_changes
from jaccal.diagnostics import blanks
from jaccal.diagnostics.blanks import Left, Patterns
from jaccal.diagnostics.summary import table_warnings
from jaccal.encoding.encode import examine
from jaccal.encoding.evidence import own_responses
from jaccal.errors import InputError
from jaccal.formats import files
from jaccal.pipeline.settings import Settings, reading_options
from jaccal.places.addresses import Place
from jaccal.places.privacy import Readers
from jaccal.publishing import publish
from jaccal.statuses import PENDING
from jaccal.survey.decisions import Decision
from jaccal.survey.survey import Survey
from jaccal.weighting.targets import Targets


@dataclass(frozen=True)
class Checked:
    """What `jaccal check --json` prints. Warnings are suspicions, and do not fail the check."""

    input: str
    rows: int
    questions: int
    notes: list[str]
    warnings: list[str]
    problems: list[Finding]
    guessed: dict[str, str]
    gaps: dict[str, int]  # By question, of those that have some.
    patterns: Patterns
    left_because: list[Left]
    decisions: list[Decision]
    report: str | None


def check_table(source: Place, settings: Settings) -> Checked:
    """Check the codebook, and then the table against as much of it as is sound."""
    book, origin, faults = settings.inspect_codebook()
    if settings.report:
        publish.check_page(settings.report)
        read = (source, settings.codebook, settings.questionnaire)
        publish.check_writable([settings.report], list(filter(None, read)))
    table = files.read_table(source, reading_options(book), settings.wait)
    survey = examine(table, book, None, origin)
    warnings = [*survey.warnings, *table_warnings(survey, survey).values()]
    is_sound = not any(finding.fatal for finding in survey.findings)
    changes = fewest_changes(survey, table, own_responses(survey).levels) if is_sound else ()
    faults += _against_targets(survey, book) if is_sound else ()
    problems = sorted(
        [*faults, *survey.findings, *changes], key=lambda f: (f.file == survey.source, f.lines)
    )
    gaps = (survey.gaps & (survey.left == PENDING)[:, None]).sum(axis=0).tolist()
    checked = Checked(
        input=survey.source,
        rows=len(survey),
        questions=len(survey.questions),
        notes=list(survey.notes),
        warnings=warnings,
        problems=problems,
        guessed=survey.guessed,
        gaps={name: count for name, count in zip(survey.numbers, gaps, strict=True) if count},
        patterns=Patterns.of(survey),
        left_because=blanks.before_filling(survey),
        decisions=list(survey.decisions),
        report=str(settings.report) if settings.report else None,
    )
    if settings.report:
        from jaccal.report import page  # Its charting library takes a second to import.

        messages = [*(problem.describe() for problem in problems), *warnings]
        publish.publish_text(
            settings.report, page.render_check(survey, messages), Readers.of(source)
        )
    return checked


def _against_targets(survey: Survey, book: Codebook) -> list[Finding]:
    try:
        Targets(book).check(survey)
    except InputError as error:
        return [Finding(str(error), True, survey.source)]
    return []
