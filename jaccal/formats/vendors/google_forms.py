"""Google Forms: one header of full wording, a timestamp first, and no id."""

import re

from jaccal.codebook.codebook import Codebook
from jaccal.formats.vendors.shape import ignoring
from jaccal.survey.table import Table

NAME = "Google Forms"
TIMESTAMP = r"Timestamp|Zeitstempel|Horodateur|Marca temporal|Carimbo de data/hora|Tijdstempel"
METADATA = rf"{TIMESTAMP}|Email Address|Username|(Total )?Score"


def wrote(table: Table) -> bool:
    """Go by the first column's name, which is capitalised."""
    return re.fullmatch(TIMESTAMP, table.columns[0].name) is not None


def hints(table: Table) -> Codebook:
    """Find the metadata. Joined multi-selects are recognised as in any other file."""
    return Codebook(questions=ignoring(table, METADATA))
