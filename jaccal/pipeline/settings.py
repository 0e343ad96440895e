"""Everything that a run can be told. The command line, job files and flows share these names."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ByteSize, Field, TypeAdapter, ValidationError, model_validator

from jaccal.errors import InputError
from jaccal.names import (
    DEFAULT_MEMORY,
    DEFAULT_STORE,
    DEFAULT_WAIT,
    FillName,
    MethodName,
    SimilarityName,
)
from jaccal.survey.codebook import Codebook, Count, FileOptions, Strict, Texts, overlaid
from jaccal.survey.findings import Finding, refuse_fatal
from jaccal.survey.toml_file import TomlFile, describe_fault

Model = TypeVar("Model", bound=BaseModel)
MOST_IMPUTATIONS = 10_000
MOST_MEMORY = 10**18
FIXED_BY_THE_FIT = ("method", "similarity", "k", "id", "missing")  # A wave keeps these.


class Gates(Strict):
    """Limits that stop a run before it publishes anything."""

    max_gap_share: Annotated[float, Field(ge=0, le=1)] | None = None
    max_share_shift: Annotated[float, Field(ge=0)] | None = None  # In points.
    min_gain_over_mode: float | None = None  # In points of held-out accuracy.
    max_drift: Annotated[int, Field(ge=0)] | None = None  # Differences from the donors' table.
    stop_on_routing: bool = False


class Settings(Strict):
    """The options of `jaccal impute`, under the same names. `docs/commands.md` describes each.

    Examples
    --------
    >>> Settings(id="respondent", fill="draw", file={"separator": ";"}).id
    ('respondent',)
    """

    codebook: Path | None = None
    id: Texts = ()
    missing: Texts = ()
    blank_respondents: Literal["fill", "leave"] | None = None
    file: FileOptions = FileOptions()

    method: MethodName = "auto"
    similarity: SimilarityName = "calibrated"
    k: Count | None = None
    fill: FillName = "best"
    imputations: Annotated[int, Field(ge=1, le=MOST_IMPUTATIONS)] | None = None
    seed: Annotated[int, Field(ge=0)] = 0
    memory: str = DEFAULT_MEMORY
    donors: str | None = None
    gates: Gates = Gates()

    flags: Path | bool = True
    report: Path | None = None
    output_table: str | None = None
    store: Path = Path(DEFAULT_STORE)
    wait: Annotated[float, Field(ge=0)] = DEFAULT_WAIT
    cluster: str | None = None

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.imputations and self.fill == "best" and "fill" in self.model_fields_set:
            raise ValueError("Imputations are draws, so leave `fill` out or set it to 'draw'")
        if self.k and self.method in ("gaussian", "mode"):
            raise ValueError(f"The method {self.method!r} takes no `k`")
        try:
            self.memory_bytes  # noqa: B018
        except (ValidationError, OverflowError):
            raise ValueError(f"`memory` must be a size such as 4GB, not {self.memory!r}") from None
        return self

    @property
    def memory_bytes(self) -> int:
        """The memory that the run may use."""
        size = self.memory + "B" * self.memory.upper().endswith(("K", "M", "G", "T"))
        return min(int(TypeAdapter(ByteSize).validate_python(size)), MOST_MEMORY)

    @property
    def draws(self) -> bool:
        """Whether fills are drawn."""
        return self.fill == "draw" or self.imputations is not None

    @property
    def ranking(self) -> SimilarityName:
        """The similarity to compute. Methods that take no Jaccard vote need no calibration."""
        return self.similarity if self.method in ("auto", "knn") else "initial"

    def inspect_codebook(self) -> tuple[Codebook, TomlFile | None, list[Finding]]:
        """Read what can be read of the codebook, lay the short forms over it, and list faults."""
        origin = TomlFile.read(self.codebook) if self.codebook else None
        parsed, findings = origin.parse(Codebook) if origin else (None, [])
        book = parsed or Codebook()
        short: dict[str, Any] = {"file": overlaid(book.file, self.file)}
        if self.id:
            short["id"] = self.id
        if self.missing:
            short["missing"] = (*(book.missing or ()), *self.missing)
        if self.blank_respondents:
            short["blank_respondents"] = self.blank_respondents
        return book.model_copy(update=short), origin, findings

    def read_codebook(self) -> tuple[Codebook, TomlFile | None]:
        """Read the codebook, or refuse it with all its faults."""
        book, origin, findings = self.inspect_codebook()
        refuse_fatal(findings)
        return book, origin


def checked(model: type[Model], values: Any) -> Model:
    """Validate settings, with faults in a user's words."""
    try:
        return model.model_validate(values)
    except ValidationError as invalid:
        raise InputError("\n".join(describe_fault(model, f) for f in invalid.errors())) from None


def reading_options(book: Codebook) -> FileOptions:
    """Return how to read the file. Where every respondent has an id, an empty row is nobody."""
    if book.id and book.file.blank_rows is None:
        return book.file.model_copy(update={"blank_rows": "skip"})
    return book.file
