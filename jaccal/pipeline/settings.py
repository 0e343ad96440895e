"""Everything that a run can be told. The command line, job files and flows share these names."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, Field, StrictBool, ValidationError, model_validator

from jaccal import questionnaires
from jaccal.codebook.codebook import Codebook, FileOptions
from jaccal.codebook.findings import Finding, refuse_fatal
from jaccal.codebook.strict import Count, Location, Share, Strict, Texts, overlaid
from jaccal.codebook.toml_file import TomlFile, describe_fault
from jaccal.diagnostics.gates import Gates
from jaccal.errors import InputError
from jaccal.imputation import shifts
from jaccal.imputation.budget import bytes_in
from jaccal.imputation.fills import FillSettings
from jaccal.imputation.model import FitSettings, Model
from jaccal.names import (
    DEFAULT_MEMORY,
    DEFAULT_STORE,
    DEFAULT_WAIT,
    FIXED_BY_THE_FIT,
    FillName,
    MethodName,
    SimilarityName,
    SkipsName,
    ToolName,
    WriteName,
)
from jaccal.places.addresses import is_address
from jaccal.screening.log import Log

Options = TypeVar("Options", bound=BaseModel)
CodebookLike = str | os.PathLike[str] | dict[str, Any]
MOST_IMPUTATIONS = 10_000
CHOICES = ("blank_respondents", "min_answered", "skips")  # These are a codebook's keys too.


def _readable_shifts(texts: tuple[str, ...]) -> tuple[str, ...]:
    for text in texts:
        shifts.split(text)
    return texts


class Settings(Strict):
    """The options of `jaccal impute`, under the same names. `docs/commands.md` describes each.

    Examples
    --------
    >>> Settings(id="respondent", fill="best", file={"separator": ";"}).id
    ('respondent',)
    """

    codebook: Location | None = None
    questionnaire: Location | None = None
    id: Texts = ()
    missing: Texts = ()
    blank_respondents: Literal["fill", "leave"] | None = None
    min_answered: Share | None = None
    skips: SkipsName | None = None
    file: FileOptions = FileOptions()

    corrections: Location | None = None
    repair: bool = False
    screen: Location | None = None
    interviewer: str | None = None

    method: MethodName = "auto"
    similarity: SimilarityName = "calibrated"
    k: Count | None = None
    fill: FillName = "draw"
    imputations: Annotated[int, Field(ge=1, le=MOST_IMPUTATIONS)] | None = None
    shift: Annotated[Texts, AfterValidator(_readable_shifts)] = ()
    seed: Annotated[int, Field(ge=0)] = 0
    memory: str = DEFAULT_MEMORY
    donors: str | None = None
    model: Location | None = None
    gates: Gates = Gates()
    accept_changes: bool = False

    imputations_for: ToolName | None = None
    coded: bool = False
    flags: Annotated[StrictBool | Location, Field(union_mode="left_to_right")] = True
    report: Location | None = None
    save_model: Location | None = None
    output_table: str | None = None
    write: WriteName = "replace"
    store: Path = Path(DEFAULT_STORE)
    wait: Annotated[float, Field(ge=0)] = DEFAULT_WAIT
    cluster: str | None = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.imputations and self.fill == "best":
            raise ValueError("Imputations are draws, so leave `fill` out or set it to 'draw'")
        if self.imputations_for and not self.imputations:
            raise ValueError("`imputations_for` is a layout of imputations, so say how many")
        if self.imputations_for and self.write != "replace":
            raise ValueError(
                f"`imputations_for` numbers one table's rows, so it cannot {self.write}"
            )
        if self.k and self.method in ("gaussian", "mode"):
            raise ValueError(f"The method {self.method!r} takes no `k`")
        if is_address(self.store):
            raise ValueError("The store is a file on this machine, and cannot be an address")
        if self.donors and self.model:
            raise ValueError("Give `donors` or `model`, not both")
        try:
            bytes_in(self.memory)
        except (ValidationError, OverflowError):
            raise ValueError(f"`memory` must be a size such as 4GB, not {self.memory!r}") from None
        return self

    @property
    def is_wave(self) -> bool:
        """Whether the model is an earlier one."""
        return bool(self.donors or self.model)

    @property
    def screens(self) -> bool:
        """Whether a run that fills also screens."""
        return bool(self.screen) or self.gates.max_suspect_share is not None

    def read_corrections(self) -> Log | None:
        """Read the changes that a reviewer wants. The log of `screen` may not exist yet."""
        if not self.corrections or (self.corrections == self.screen and not self.screen.exists()):
            return None
        return log if (log := Log.read(self.corrections, self.repair)).entries else None

    def for_fit(self) -> FitSettings:
        """Return the settings that a fit depends on."""
        fixed = self.method, self.similarity, self.k, self.seed, self.memory
        return FitSettings(*fixed, is_for_draws=self.fill == "draw")

    def for_fill(self) -> FillSettings:
        """Return the settings that fills depend on."""
        fill = "draw" if self.imputations else self.fill
        return FillSettings(fill, self.imputations, self.seed, self.shift)

    def for_command(self, command: str) -> Self:
        """Return them with a command's own default: a classification takes the likeliest label."""
        is_usual = command != "classify" or "fill" in self.model_fields_set
        return self if is_usual else self.model_copy(update={"fill": "best"})

    def following(self, model: Model) -> Self:
        """Take the method from an earlier model, and its last wave's fill and seed unless given."""
        if (last := model.last_fills) is None:
            return self
        taken = {name: getattr(model.tuned.settings, name) for name in FIXED_BY_THE_FIT}
        for name in self.model_fields_set & taken.keys():
            if getattr(self, name) != taken[name]:
                raise InputError(
                    f"The model was fitted with {name} = {taken[name]!r}, which its waves keep. "
                    f"Leave out `{name}`, or fit afresh."
                )
        usual: dict[str, Any] = {"seed": last.settings.seed}
        if not last.settings.imputations:
            usual["fill"] = last.settings.fill
        usual = {name: value for name, value in usual.items() if name not in self.model_fields_set}
        return self.model_copy(update=taken | usual)

    def inspect_codebook(self) -> tuple[Codebook, TomlFile | None, list[Finding]]:
        """Read what can be read of the codebook, lay the short forms over it, and list faults."""
        origin = TomlFile.read(self.codebook) if self.codebook else None
        parsed, findings = origin.parse(Codebook) if origin else (None, [])
        book = parsed or Codebook()
        short: dict[str, Any] = {}
        if self.file.model_fields_set:
            short["file"] = overlaid(book.file, self.file)
        if self.id:
            short["id"] = self.id
        if self.missing:
            short["missing"] = (*(book.missing or ()), *self.missing)
        short |= {key: getattr(self, key) for key in CHOICES if getattr(self, key) is not None}
        if self.questionnaire:
            short["instrument"] = questionnaires.read(self.questionnaire)
        return book.model_copy(update=short), origin, findings

    def read_codebook(self) -> tuple[Codebook, TomlFile | None]:
        """Read the codebook, or refuse it with all its faults."""
        book, origin, findings = self.inspect_codebook()
        refuse_fatal(findings)
        return book, origin


def checked(model: type[Options], values: Any) -> Options:
    """Validate settings, with faults in a user's words."""
    try:
        return model.model_validate(values)
    except ValidationError as invalid:
        raise InputError("\n".join(describe_fault(model, f) for f in invalid.errors())) from None


def given_codebook(codebook: CodebookLike | None) -> tuple[Codebook, TomlFile | None]:
    """Read a codebook that a program gives as a file's name, or as its keys."""
    if isinstance(codebook, str | os.PathLike):
        return checked(Settings, {"codebook": codebook}).read_codebook()
    return checked(Codebook, codebook or {}), None


def reading_options(book: Codebook) -> FileOptions:
    """Return how to read the file. Where every respondent has an id, an empty row is nobody."""
    if book.id and book.file.blank_rows is None:
        return book.file.model_copy(update={"blank_rows": "skip"})
    return book.file
