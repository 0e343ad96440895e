"""The codebook: what the user says a table means. Every key is optional."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from jaccal.codebook import analyses, parsing
from jaccal.codebook.conditions import Condition, Match, Rule
from jaccal.codebook.findings import Key
from jaccal.codebook.strict import Count, Rows, Share, Strict, Texts, listed
from jaccal.names import SkipsName, Vendor


def _readable(read: Callable[[str], object]) -> AfterValidator:
    return AfterValidator(lambda text: read(text) and text)


def _not_too_many(rules: Any) -> Any:
    if len(rules := listed(rules)) > parsing.MOST_RULES:
        raise ValueError(f"There are {len(rules):,}, and the limit is {parsing.MOST_RULES:,}")
    return rules


MOST_RANKED = 100
Limited = BeforeValidator(_not_too_many)
Ranking = Annotated[tuple[str, ...], Field(min_length=2, max_length=MOST_RANKED)]
Kind = Literal["nominal", "ordinal", "numeric", "flag", "multi", "date", "ignore"]
AnyOf = Annotated[Rule, BeforeValidator(listed)]
RuleText = Annotated[str, _readable(parsing.condition)]
FormulaText = Annotated[str, _readable(analyses.parse)]
Blank = Literal["gap", "skip", "zero"]
Nets = dict[str, Match]  # By name: the answers that a table counts together.
Size = Annotated[float, Field(ge=0, allow_inf_nan=False)]
WEIGHTING = ("targets", "max_weight", "rake_within")  # The keys that bear on no fill.


class Proof(Strict):
    """What shows that a respondent was asked a question: enough of some columns pass a test.

    It is tested on the file's own answers, never on fills. With no column, it holds for nobody.
    """

    questions: Texts = ()
    test: Match | None = None  # By default, that they hold anything.
    at_least: Count = 1


class QuestionSpec(Strict):
    """One `[questions.NAME]` table."""

    kind: Kind | None = None
    levels: Texts | None = None
    off_scale: Texts | None = None
    name: Annotated[str, Field(min_length=1)] | None = None
    label: str | None = None
    valid: Match | None = None
    asked_if: AnyOf | None = None
    blank: Blank | None = None
    likely_skipped_if: AnyOf = ()
    likely_skipped_unless: tuple[Proof, ...] = ()  # All must hold.
    missing: Texts | None = None
    not_applicable: Texts | None = None
    impute: bool = True
    separator: Annotated[str, Field(min_length=1)] | None = None
    columns: Texts | None = None
    unticked: Texts | None = None
    none_ticked: Literal["answer", "gap"] | None = None
    exclusive: Texts = ()
    max_ticked: Count | None = None
    derived: Annotated[str, _readable(parsing.value)] | None = None
    ignores_blanks: bool | None = None  # Whether the file's values of it were computed past gaps.
    among: str | None = None
    write_in: Literal[True] | str | None = None  # A column, or true if among the answers.
    nets: Nets | None = None

    def members(self, name: str) -> tuple[str, ...]:
        """Return the question's columns. A joined column, if there is one, comes first."""
        joined = (name,) if self.separator or not self.columns else ()
        return joined + (self.columns or ())

    @property
    def conditions(self) -> Rule:
        """The ways to be asked. With none, or an empty one, everyone is."""
        return self.asked_if if self.asked_if and all(self.asked_if) else ()

    @property
    def routing(self) -> Rule:
        """Every condition that bears on whether it is asked, declared or learnt."""
        return (*self.conditions, *self.likely_skipped_if)


class Section(Strict):
    """One `[[sections]]` table: keys for all the questions that it names or matches."""

    questions: Texts
    asked_if: AnyOf | None = None
    blank: Blank | None = None
    kind: Kind | None = None
    levels: Texts | None = None
    off_scale: Texts | None = None
    missing: Texts | None = None
    not_applicable: Texts | None = None
    nets: Nets | None = None


class Panel(Strict):
    """How a long file has several rows for one person."""

    person: str
    wave: str
    constant: Texts = ()


class FileOptions(Strict):
    """The `[file]` table: overrides for each guess about how a file is laid out."""

    encoding: str | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    skip_rows: Rows | None = None
    header_rows: Rows | None = None
    blank_rows: Literal["skip", "keep"] | None = None
    vendor: Vendor | None = None
    sheet: str | None = None
    table: str | None = None
    query: str | None = None

    @property
    def subquery(self) -> str | None:
        """The query, as it can follow FROM, even if it ends in a semicolon or a comment."""
        return f"(\n{self.query.strip().rstrip(';')}\n)" if self.query else None


class Item(Strict):
    """One question of a questionnaire, in the questionnaire's own names and codes."""

    name: str
    spec: QuestionSpec
    labels: tuple[str, ...] = ()  # Its wording in each language. An export may use it as a header.
    choices: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # Each code's labels.
    aliases: tuple[str, ...] = ()  # Its other names.
    forbidden: Rule = ()
    routing: str = ""  # As the questionnaire puts it.
    untranslated: tuple[tuple[str, str], ...] = ()  # What is lacking, and its text.
    inputs: tuple[str, ...] = ()  # What the survey calculates it from.
    # As SQL with every name in quotes: that calculation, and a constraint on several answers.
    calculation: str = ""
    rule: str = ""
    among: str = ""  # The item whose ticks are its choices.


class Instrument(Strict):
    """What a questionnaire says. It travels inside the codebook, and so counts in its digest."""

    tool: str
    items: tuple[Item, ...]


class Codebook(Strict):
    """A whole codebook. `docs/codebook.md` describes each key."""

    version: Literal[1] = 1
    id: Texts | None = None
    weight: str | None = None
    strata: str | None = None
    psu: str | None = None
    classes: Texts = ()
    min_donors: Count = 1
    widen_classes: bool = False
    max_donor_uses: Count | None = None
    blank_respondents: Literal["fill", "leave"] | None = None
    min_answered: Share | None = None
    skips: SkipsName | None = None
    missing: Texts | None = None
    not_applicable: Texts | None = None
    forms: Texts | None = None
    record: Texts | None = None
    linked: tuple[tuple[str, ...], ...] = ()
    forbidden: Annotated[tuple[Condition, ...], Limited] = ()
    rules: Annotated[tuple[RuleText, ...], Limited] | None = None
    rankings: tuple[Ranking, ...] | None = None
    analyses: Annotated[tuple[FormulaText, ...], Limited] = ()
    panel: Panel | None = None
    targets: dict[str, Annotated[dict[str, Size], Field(min_length=1)]] = Field(
        default_factory=dict
    )
    max_weight: Annotated[float, Field(ge=1, allow_inf_nan=False)] | None = None
    rake_within: str | None = None
    sections: tuple[Section, ...] = ()
    file: FileOptions = FileOptions()
    questions: dict[str, QuestionSpec] = Field(default_factory=dict)
    instrument: Instrument | None = None

    @property
    def digest(self) -> str:
        """The SHA-256 of what it says. Comments, spacing and keys that it lacks do not count."""
        said = self.model_dump(mode="json", exclude_defaults=True)
        return hashlib.sha256(json.dumps(said, sort_keys=True).encode()).hexdigest()

    @property
    def meaning(self) -> dict[str, Any]:
        """What it says of the answers: not of the file, whom to fill, the weights or the tables."""
        apart = dict.fromkeys(["file", "blank_respondents", "min_answered", *WEIGHTING], True)
        nets: dict[str, Any] = {key: {"__all__": {"nets"}} for key in ("questions", "sections")}
        return self.model_dump(exclude=apart | nets)

    @property
    def raked_within(self) -> str | None:
        """The question whose groups are each raked alone: by default a panel's wave."""
        return self.rake_within or (self.panel.wave if self.panel else None)

    @property
    def design(self) -> dict[str, str]:
        """The columns of the sample's design, by their keys."""
        named = {"weight": self.weight, "strata": self.strata, "psu": self.psu}
        return {key: name for key, name in named.items() if name is not None}

    def matches(self) -> defaultdict[str, list[Match]]:
        """Return every test that a condition makes of each question, always in the same order."""
        conditions = [c for _, spec in sorted(self.questions.items()) for c in spec.routing]
        by_question = defaultdict[str, list[Match]](list)
        for condition in (*conditions, *self.forbidden):
            for name, match in condition.items():
                by_question[name].append(match)
        return by_question

    def gates(self, name: str) -> list[str]:
        """Return the questions that decide whether one is asked."""
        return list(dict.fromkeys(gate for c in self.questions[name].routing for gate in c))

    def edits(self) -> list[tuple[Key, tuple[str, ...]]]:
        """Return where each rule between answers is stated, and the questions that it names."""
        edits: list[tuple[Key, tuple[str, ...]]] = []
        for place, text in enumerate(self.rules or ()):
            edits.append((("rules", place), parsing.condition(text).questions))
        for place, ranking in enumerate(self.rankings or ()):
            edits.append((("rankings", place), ranking))
        for name, spec in self.questions.items():
            if spec.derived:
                sources = parsing.value(spec.derived).questions
                edits.append((("questions", name, "derived"), (name, *sources)))
            if spec.among:
                edits.append((("questions", name, "among"), (name, spec.among)))
        return edits

    def conditions(self) -> list[Condition]:
        """Return every condition of its routing, its sections and its forbidden combinations."""
        routing = [c for spec in self.questions.values() for c in spec.routing]
        return [*routing, *(c for s in self.sections for c in s.asked_if or ()), *self.forbidden]

    def named_by_rules(self) -> set[str]:
        """Return the questions that a condition, rule, class, link, panel or target relies on."""
        named = [names for _, names in self.edits()]
        named.append((*self.targets, *filter(None, [self.rake_within])))
        named += [(self.panel.wave, *self.panel.constant)] if self.panel else []
        return set(self.classes).union(*self.conditions(), *self.linked, *named)
