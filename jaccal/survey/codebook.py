"""The codebook: what the user says a table means. Every key is optional."""

import hashlib
import json
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from jaccal.names import Vendor

LARGEST = 10**15  # Of any count. It is more than any table has, and leaves room in 64 bits.
Count = Annotated[int, Field(ge=1, le=LARGEST)]
Rows = Annotated[int, Field(ge=0, le=LARGEST)]


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _spelt(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _known(kind: str) -> str:
    from jaccal.survey.kinds import KINDS  # Each kind reads a codebook in turn.

    if kind not in (*KINDS, "ignore"):
        raise ValueError(f"Input should be {', '.join(map(repr, KINDS))} or 'ignore'")
    return kind


Kind = Annotated[str, AfterValidator(_known)]
Texts = Annotated[tuple[Annotated[str, BeforeValidator(_spelt)], ...], BeforeValidator(_listed)]


class Strict(BaseModel):
    """Settings that refuse unknown keys, and take a bare number for its text."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Match(Strict):
    """Some of a question's answers: a list of levels, or a range of numbers with both ends in."""

    levels: Texts = ()
    min: float | None = None
    max: float | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, value: Any) -> Any:
        return value if isinstance(value, dict | Match) else {"levels": value}

    @property
    def is_range(self) -> bool:
        """Whether either end is given."""
        return self.min is not None or self.max is not None


Condition = dict[str, Match]
"""Holds when every question named has a matching answer."""


class QuestionSpec(Strict):
    """One `[questions.NAME]` table."""

    kind: Kind | None = None
    levels: Texts | None = None
    asked_if: Annotated[tuple[Condition, ...], BeforeValidator(_listed)] | None = None
    missing: Texts | None = None
    not_applicable: Texts | None = None
    impute: bool = True
    separator: Annotated[str, Field(min_length=1)] | None = None
    columns: Texts | None = None
    unticked: Texts | None = None
    none_ticked: Literal["answer", "gap"] | None = None

    def members(self, name: str) -> tuple[str, ...]:
        """Return the question's columns. A joined column, if there is one, comes first."""
        joined = (name,) if self.separator or not self.columns else ()
        return joined + (self.columns or ())

    @property
    def conditions(self) -> tuple[Condition, ...]:
        """The ways to be asked. With none, or an empty one, everyone is."""
        return self.asked_if if self.asked_if and all(self.asked_if) else ()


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


class Codebook(Strict):
    """A whole codebook. `docs/codebook.md` describes each key."""

    version: Literal[1] = 1
    id: Texts | None = None
    weight: str | None = None
    classes: Texts = ()
    min_donors: Count = 1
    widen_classes: bool = False
    max_donor_uses: Count | None = None
    blank_respondents: Literal["fill", "leave"] | None = None
    missing: Texts | None = None
    not_applicable: Texts | None = None
    forms: Texts | None = None
    linked: tuple[tuple[str, ...], ...] = ()
    forbidden: tuple[Condition, ...] = ()
    file: FileOptions = FileOptions()
    questions: dict[str, QuestionSpec] = {}

    @property
    def digest(self) -> str:
        """The SHA-256 of what it says. Comments, spacing and keys that it lacks do not count."""
        said = self.model_dump(mode="json", exclude_defaults=True)
        return hashlib.sha256(json.dumps(said, sort_keys=True).encode()).hexdigest()

    def matches(self, name: str) -> list[Match]:
        """Return every test that a rule makes of one question, always in the same order."""
        conditions = [c for _, spec in sorted(self.questions.items()) for c in spec.conditions]
        return [c[name] for c in (*conditions, *self.forbidden) if name in c]

    def named_by_rules(self) -> set[str]:
        """Return the questions that a condition, a class or a link relies on."""
        conditions = [c for spec in self.questions.values() for c in spec.conditions]
        return set(self.classes).union(*conditions, *self.forbidden, *self.linked)


def overlaid(base: Any, top: Any) -> Any:
    """Return settings with the keys of `top` that were set, and the rest from `base`."""
    return base.model_copy(update={key: getattr(top, key) for key in top.model_fields_set})
