"""A model as a file: a zip of `format.json`, `model.json`, and its arrays as Parquet."""

import io
import json
import zipfile
import zlib
from pathlib import Path

import polars as pl

from jaccal import __version__
from jaccal.errors import InputError
from jaccal.model.model import Model
from jaccal.system import documents, faults
from jaccal.system.addresses import Place

FORMAT = 2
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    LookupError,
    TypeError,
    ValueError,
    pl.exceptions.PolarsError,
)


def write(model: Model, path: Path) -> None:
    """Write a new file. The same model gives the same bytes."""
    body, parts = documents.pack(model)
    about = json.dumps({"jaccal_model": FORMAT, "written_by": __version__})
    members = {"format.json": about, "model.json": body}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in members.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
        for number, part in enumerate(parts):
            archive.writestr(zipfile.ZipInfo(f"parts/{number}.parquet"), part)


def read(path: Place) -> Model:
    """Read a file. Nothing in it is ever run."""
    with faults.explaining("read", path):
        content = path.read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            version = json.loads(archive.read("format.json"))["jaccal_model"]
            if version <= FORMAT:
                count = sum(name.startswith("parts/") for name in archive.namelist())
                parts = [archive.read(f"parts/{number}.parquet") for number in range(count)]
                model: Model = documents.unpack(Model, archive.read("model.json").decode(), parts)
                return model
    except DAMAGE:
        raise InputError(
            f"{path} is damaged, or is not a model that jaccal saved. Save it again, with "
            "--save-model."
        ) from None
    raise InputError(
        f"{path} is a model of format {version}, from a newer jaccal: this one reads up to format "
        f"{FORMAT}. Upgrade jaccal."
    )
