"""The options that commands share. One that is not given is None, and keeps its default."""

from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from jaccal.errors import InputError
from jaccal.names import FillName, MethodName, SimilarityName, SkipsName, Vendor, WriteName
from jaccal.places.addresses import Place, place

if TYPE_CHECKING:
    from jaccal.pipeline.settings import Settings

Location = Annotated[Place, Parameter(converter=lambda _, tokens: place(tokens[0].value))]
Input = Annotated[
    Location,
    Parameter(help="The table: CSV, TSV, Parquet, Excel, SPSS, Stata, SAS, DuckDB or PostgreSQL."),
]
Output = Annotated[
    Location,
    Parameter(name=["--output", "-o"], help="Where to write. The extension sets the format."),
]
OutputTable = Annotated[
    str | None,
    Parameter(
        group="Outputs",
        help="The table to write in a database. In DuckDB, by default the file's name.",
    ),
]
Json = Annotated[bool, Parameter(help="Print JSON on standard output.")]
Direct = Annotated[bool, Parameter(help="Read, compute and write, with no Prefect and no store.")]


@Parameter(name="*", group="Meaning")
@dataclass(kw_only=True)
class Meaning:
    """What the table means."""

    codebook: Location | None = None
    """A TOML codebook. Whatever it leaves open is guessed."""
    questionnaire: Location | None = None
    """An XLSForm, a REDCap data dictionary or a Qualtrics .qsf. A codebook beside it wins."""
    skips: SkipsName | None = None
    """What to do with blanks that may be no gaps, such as those of routing. Default leave."""
    id: list[str] | None = None
    """The column that identifies a respondent. Repeat it for several."""
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    """A code that is a gap, beside the blank cell. Repeat it for several."""


@Parameter(name="*", group="File layout (guessed unless given)")
@dataclass(kw_only=True)
class FileLayout:
    """How the file is laid out."""

    encoding: str | None = None
    """Such as utf-8 or cp1252."""
    separator: str | None = None
    """One character, or `tab`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    skip_rows: int | None = None
    """Rows above the header."""
    header_rows: int | None = None
    """Rows in the header."""
    blank_rows: Literal["skip", "keep"] | None = None
    """Whether a wholly empty row is a respondent."""
    vendor: Vendor | None = None
    """The tool that exported the file."""
    sheet: str | None = None
    """A workbook's sheet."""
    table: str | None = None
    """A database's table."""
    query: str | None = None
    """The SQL that selects the rows, in place of --table."""


@Parameter(name="*", group="Method")
@dataclass(kw_only=True)
class Computing:
    """What every computation takes."""

    seed: int | None = None
    """The same seed gives the same output. Default 0."""
    memory: str | None = None
    """The memory to plan for. Default 4GB."""


@Parameter(name="*", group="Method")
@dataclass(kw_only=True)
class Comparing(Computing):
    """How respondents are compared."""

    similarity: SimilarityName | None = None
    """The Jaccard similarity to use. Default calibrated."""


@Parameter(name="*", group="Method")
@dataclass(kw_only=True)
class Choosing(Comparing):
    """How values are chosen."""

    method: MethodName | None = None
    """Default auto, the most accurate."""
    k: Annotated[int | None, Parameter(name=["--k", "-k"])] = None
    """How many donors vote. knn and hamming choose it on hidden answers, and auto needs none."""
    fill: FillName | None = None
    """A draw that keeps shares and relationships (default), or the likeliest answer."""
    shift: list[str] | None = None
    """Assume that those who did not answer differ: QUESTION=AMOUNT, or QUESTION:LEVEL=LOG_ODDS."""
    blank_respondents: Literal["fill", "leave"] | None = None
    """What to do with those who answered nothing. Default leave."""
    min_answered: float | None = None
    """Leave respondents who answered less than this share of what applied to them. Default 0."""
    donors: str | None = None
    """Fill from the stored fit of this run: its number, or `latest`."""
    model: Location | None = None
    """Fill from the model in this file."""
    cluster: str | None = None
    """A Dask scheduler's address, or `local`."""


@Parameter(name="*", group="Cleaning")
@dataclass(kw_only=True)
class Amending:
    """What is changed before the gaps are filled."""

    corrections: Location | None = None
    """Apply the actions that a reviewer set in the findings of `jaccal screen`."""
    repair: bool = False
    """Blank and refill the fewest answers that break declared rules."""


@Parameter(name="*", group="Outputs")
@dataclass(kw_only=True)
class Extras:
    """How the output is written, and what beside it."""

    write: WriteName | None = None
    """How a table in a database takes the rows. Default replace; merge goes by the id."""
    accept_changes: bool = False
    """Publish a delivery that looks broken. The questions concerned stay unfilled."""
    coded: bool = False
    """Write an SPSS or Stata file's categories as numbers with value labels."""
    flags: Location | None = None
    """Where to list every gap and its fate. By default beside the output."""
    no_flags: bool = False
    """Write no flags."""
    report: Location | None = None
    """Also write an HTML report."""
    save_model: Location | None = None
    """Also write the fitted model, which holds the donors' answers."""


@Parameter(name="*", group="Store")
@dataclass(kw_only=True)
class Storing:
    """Where runs are kept."""

    store: Path | None = None
    """The DuckDB file of runs and artefacts. Default jaccal.duckdb."""
    wait: float | None = None
    """Seconds to wait if someone else holds it. Default 120."""


def settings_of(*groups: object, **more: Any) -> "Settings":
    """Gather the options that were given."""
    from jaccal.pipeline.settings import Settings, checked

    values = {key: value for key, value in more.items() if value is not None}
    for group in groups:
        if is_dataclass(group):
            given = {f.name: v for f in fields(group) if (v := getattr(group, f.name)) != f.default}
            values |= {"file": given} if isinstance(group, FileLayout) else given
    if values.pop("no_flags", False):
        if "flags" in values:
            raise InputError("Give --flags or --no-flags, not both.")
        values["flags"] = False
    return checked(Settings, values)
