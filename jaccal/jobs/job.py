"""The job file."""

import glob
import string
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from jaccal.codebook.findings import refuse_fatal
from jaccal.codebook.strict import Location, Strict, Texts, listed, overlaid
from jaccal.codebook.toml_file import TomlFile
from jaccal.diagnostics.gates import Gates
from jaccal.errors import InputError
from jaccal.formats import files
from jaccal.formats.snapshot import Snapshot
from jaccal.formats.table_names import TableName
from jaccal.names import FillName
from jaccal.pipeline import outputs
from jaccal.pipeline.settings import Settings
from jaccal.places import faults
from jaccal.places.addresses import Place, is_postgres, place, within, without_secrets
from jaccal.publishing import publish
from jaccal.publishing.destinations import Destination

PLACEHOLDERS = ("stem", "name", "hash")
BESIDE = ("flags", "report", "save_model", "screen", "corrections")
PATHS = ("codebook", "questionnaire", "store", "model", *BESIDE)

Template = Annotated[str, AfterValidator(without_secrets)]


class Tables(Strict):
    """One `[[tables]]` table: what `jaccal table` is to make of the job's output."""

    output: Template
    output_table: str | None = None
    questions: Texts = ()
    by: Texts = ()
    title: str | None = None


class Job(Settings):
    """Settings, and what to apply them to. It runs unattended, so its defaults are stricter."""

    version: Literal[1] = 1
    name: Annotated[str, Field(pattern=r"^[^/\\\x00]+$")] = "job"
    input: Template
    output: Template
    codebook: Location
    fill: FillName
    cron: str | None = None
    timezone: str = "UTC"
    settle_seconds: Annotated[float, Field(ge=0, le=86_400)] = 5
    quarantine: Location | None = None
    notify: Annotated[tuple[SecretStr, ...], BeforeValidator(listed)] = ()
    keep_days: Annotated[float, Field(ge=0, lt=100_000)] | None = None
    timeout_minutes: Annotated[float, Field(gt=0, le=100_000)] = 240
    tables: Annotated[tuple[Tables, ...], BeforeValidator(listed)] = ()
    _path: Path = Path()

    @classmethod
    def read(cls, path: Path, overrides: Settings | None = None) -> "Job":
        """Read a job file and its codebook."""
        job = cls.parse(path, overrides)
        if not job.blank_respondents and not job.read_codebook()[0].blank_respondents:
            job = job.model_copy(update={"blank_respondents": "leave"})
        return job

    @classmethod
    def parse(cls, path: Path, overrides: Settings | None = None) -> "Job":
        """Read a job file alone. Its paths are relative to the file."""
        job, findings = TomlFile.read(path).parse(cls)
        refuse_fatal(findings)
        assert job
        job._path = path.absolute()
        folder = job.folder
        changes: dict[str, Any] = {
            key: folder / value
            for key in (*PATHS, "quarantine")
            if isinstance(value := getattr(job, key), Path)
        }
        changes["gates"] = overlaid(Gates(stop_on_routing=True), job.gates)
        if "name" not in job.model_fields_set:
            changes["name"] = path.stem
        job = job.model_copy(update=changes)
        if overrides:
            nested = {
                key: overlaid(getattr(job, key), getattr(overrides, key))
                for key in ("file", "gates")
            }
            job = overlaid(job, overrides).model_copy(update=nested)
        return job

    @property
    def file_path(self) -> Path:
        """The job file."""
        return self._path

    @property
    def folder(self) -> Path:
        """Where the job file lies."""
        return self._path.parent

    @property
    def source(self) -> Place:
        """The input, or its pattern."""
        return within(self.folder, place(self.input))

    @property
    def is_pattern(self) -> bool:
        """Whether the input may match many files."""
        source = self.source
        return _is_pattern(self.input) and not (isinstance(source, Path) and source.exists())

    @property
    def drop_folder(self) -> Path:
        """The innermost folder that holds all the inputs."""
        fixed = takewhile(lambda part: not glob.has_magic(part), Path(self.input).parts[:-1])
        return self.folder.joinpath(*fixed)

    def snapshot_of(self, source: Place) -> Snapshot:
        """Copy an input as its run will."""
        return files.take_snapshot(source, self.read_codebook()[0].file, self.wait)

    def settings_for(self, source: Place, digest: str) -> tuple[Place, Settings]:
        """Return an input's output, and its settings."""
        values = self._values(source, digest)
        given = self.model_fields_set & Settings.model_fields.keys()
        chosen = {key: getattr(self, key) for key in given}
        beside = (key for key in BESIDE if isinstance(chosen.get(key), Place))
        chosen |= {key: self._filled(chosen[key], values) for key in beside}
        if self.output_table:
            chosen["output_table"] = _table_named(self.output_table, source, values)
        return self._filled(place(self.output), values), Settings(**chosen)

    def tables_for(self, tables: Tables, source: Place, digest: str) -> tuple[Place, str | None]:
        """Return where a banner of an input's output goes, and its name if that is a database."""
        values = self._values(source, digest)
        name = tables.output_table and _table_named(tables.output_table, source, values)
        return self._filled(place(tables.output), values), name

    def _values(self, source: Place, digest: str) -> dict[str, str]:
        values = {"stem": source.stem, "name": source.name, "hash": digest[:12]}
        if is_postgres(source):
            values["stem"] = values["name"] = self.read_codebook()[0].file.table or self.name
        return values

    def _filled(self, pattern: Place, values: dict[str, str]) -> Place:
        if isinstance(pattern, Path) and pattern.is_relative_to(self.folder):
            pattern = pattern.relative_to(self.folder)
        return within(self.folder, type(pattern)(str(pattern).format_map(values)))

    def corrections_for(self, source: Place, digest: str) -> str | None:
        """Hash the changes that a reviewer has asked for in an input."""
        try:
            log = self.settings_for(source, digest)[1].read_corrections()
        except InputError as error:  # Its run will refuse it, and say why.
            return str(error)
        return log.digest if log else None

    def outputs_for(self, source: Place, digest: str) -> Destination:
        """Name an input's files, and refuse any that the next pass would take for an input."""
        output, settings = self.settings_for(source, digest)
        named = outputs.named(output, settings, in_job=True)
        copies = {"quarantine": self.quarantine / source.name} if self.quarantine else {}
        copies |= {"findings": settings.screen} if settings.screen else {}
        banners = (self.tables_for(own, source, digest)[0] for own in self.tables)
        copies |= {f"tables ({number})": own for number, own in enumerate(banners, 1)}
        for kind, path in (named.files | copies).items():
            if self.is_pattern and self._would_read(path):
                raise InputError(
                    f"{path} would be read as an input ({self.input}). Write the {kind} to "
                    "another folder."
                )
        return named

    def _would_read(self, path: Place) -> bool:
        if not (isinstance(path, Path) and isinstance(self.source, Path)):
            return publish.matches(path, self.source)
        inside = str(self.source.relative_to(self.drop_folder))
        pattern = str(Path(glob.escape(str(faults.real(self.drop_folder))), inside))
        return (faults.real(path.parent) / path.name).match(pattern)

    @field_validator("cron")
    @classmethod
    def _is_cron(cls, cron: str) -> str:
        try:
            CronSim(cron, datetime.now())
        except CronSimError as error:
            raise ValueError(
                f"{error}. Give minute, hour, day, month and weekday, as in '0 2 * * *'"
            ) from None
        if len(cron.split()) != 5:
            raise ValueError("Give five fields: minute, hour, day, month and weekday")
        return cron

    @field_validator("timezone")
    @classmethod
    def _is_zone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("Give a time zone's name, such as 'Europe/London'") from None
        return zone

    @model_validator(mode="after")
    def _outputs_differ(self) -> Self:
        is_gathered = self.write != "replace"
        named: list[tuple[Job | Tables, str, bool]] = [(self, key, True) for key in BESIDE]
        writers: list[Job | Tables] = [self, *self.tables]
        for own in writers:
            varies = "output_table" if is_postgres(place(own.output)) else "output"
            named += [(own, k, k == varies and not is_gathered) for k in ("output", "output_table")]
        for owner, key, is_own in named:
            if isinstance(pattern := getattr(owner, key), str | Path):
                used = {name for _, name, _, _ in string.Formatter().parse(str(pattern))} - {None}
                shown = key if owner is self else f"tables.{key}"
                if used - {*PLACEHOLDERS}:
                    raise ValueError(
                        f"`{shown}` may hold {{stem}}, {{name}} and {{hash}}, and no other braces"
                    )
                if _is_pattern(self.input) and is_own and not used:
                    other = ', or set write = "merge"' if key == "output_table" else ""
                    raise ValueError(
                        f"`input` is a pattern, so `{shown}` needs {{stem}} in its name{other}"
                    )
        return self


def _table_named(pattern: str, source: Place, values: dict[str, str]) -> str:
    if is_postgres(source):  # A table's name may bring its schema along.
        return pattern.format_map(values)
    return str(TableName.parse(pattern).filled(values))


def _is_pattern(text: str) -> bool:
    return glob.has_magic(text) and not is_postgres(place(text))
