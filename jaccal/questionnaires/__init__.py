"""Read a questionnaire's own definition. One tool a module."""

import importlib
from functools import lru_cache

from jaccal.codebook.codebook import Instrument
from jaccal.errors import InputError, brief
from jaccal.formats.snapshot import Snapshot
from jaccal.places.addresses import Place

READERS = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xls"], "xlsform"),
    ".csv": "redcap",
    ".qsf": "qualtrics",
}
KINDS = "an XLSForm (.xlsx), a REDCap data dictionary (.csv) or a Qualtrics .qsf"


def read(path: Place) -> Instrument:
    """Parse a questionnaire. Its expressions are never run."""
    if path.suffix.lower() not in READERS:
        raise InputError(f"Cannot read the questionnaire {path}: it must be {KINDS}.")
    return _parse(Snapshot.of_file(path))


@lru_cache(maxsize=1)  # A job asks again for every file of a pass.
def _parse(snapshot: Snapshot) -> Instrument:
    reader = importlib.import_module(f"{__name__}.{READERS[snapshot.path.suffix.lower()]}")
    try:
        instrument: Instrument = reader.read(snapshot)
        if not instrument.items:
            raise ValueError("It has no question")
    except Exception as error:  # noqa: BLE001 - each library fails on damage in its own way
        why = f"It lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise InputError(
            f"The questionnaire {snapshot.path} is damaged, or is not {KINDS}. {brief(why, 300)}."
        ) from None
    return instrument
