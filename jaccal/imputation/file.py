"""A model as a file: a zip of `format.json`, `model.json`, and its arrays as Parquet."""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from jaccal.errors import InputError
from jaccal.imputation import documents
from jaccal.imputation.fills import Fills
from jaccal.imputation.fit import fit
from jaccal.imputation.model import FitSettings, Model, fitted_by
from jaccal.imputation.published import Published
from jaccal.names import VERSION
from jaccal.places import faults
from jaccal.places.addresses import Place
from jaccal.survey.survey import Survey

FORMAT = 2
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    LookupError,
    TypeError,
    ValueError,
    pl.exceptions.PolarsError,
)


@dataclass(frozen=True)
class _Settings:
    settings: FitSettings


@dataclass(frozen=True)
class _Lasting:
    """What every release reads of a model. The rest can be fitted again."""

    donors: Survey
    tuning: _Settings
    last_wave: Survey | None
    last_fills: Fills | None
    earlier: tuple[Published, ...] = ()


def write(model: Model, path: Path) -> None:
    """Write a new file. The same model gives the same bytes."""
    body, parts = documents.pack(model)
    about = json.dumps({"jaccal_model": FORMAT, "written_by": VERSION})
    members = {"format.json": about, "model.json": body}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in members.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
        for number, part in enumerate(parts):
            archive.writestr(zipfile.ZipInfo(f"parts/{number}.parquet"), part)


def read(path: Place) -> Model:
    """Read a file. Nothing in it is ever run. A fit by other code is made again from its donors."""
    with faults.explaining("read", path):
        content = path.read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            version = json.loads(archive.read("format.json"))["jaccal_model"]
            if version <= FORMAT:
                count = sum(name.startswith("parts/") for name in archive.namelist())
                parts = [archive.read(f"parts/{number}.parquet") for number in range(count)]
                body = archive.read("model.json").decode()
                is_current = json.loads(body)["tuning"].get("fitted_by") == fitted_by()
                kind = Model if is_current else _Lasting
                saved: Model | _Lasting = documents.unpack(kind, body, parts)
    except DAMAGE:
        raise InputError(
            f"{path} is damaged, or is not a model that jaccal saved. Save it again, with "
            "--save-model."
        ) from None
    if version > FORMAT:
        raise InputError(
            f"{path} is a model of format {version}, from a newer jaccal: this one reads up to "
            f"format {FORMAT}. Upgrade jaccal."
        )
    if isinstance(saved, Model):
        return saved
    model = fit(saved.donors, saved.tuning.settings)
    return replace(
        model, last_wave=saved.last_wave, last_fills=saved.last_fills, earlier=saved.earlier
    )
