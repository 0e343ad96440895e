"""The names and defaults of options. It imports nothing, so that `jaccal --help` is quick."""

from typing import Literal

VERSION = "0.2.0"
MethodName = Literal["auto", "knn", "hamming", "gaussian", "mode"]
SimilarityName = Literal["calibrated", "initial", "expected"]
FillName = Literal["best", "draw"]
SkipsName = Literal["leave", "fill"]
WriteName = Literal["replace", "merge", "append"]
ToolName = Literal["mice", "stata", "spss", "sas"]
Mechanism = Literal["mcar", "mar", "nmar"]
Vendor = Literal[
    "qualtrics",
    "surveymonkey",
    "google-forms",
    "redcap",
    "kobo",
    "limesurvey",
    "typeform",
    "microsoft-forms",
    "none",
]

FIXED_BY_THE_FIT = ("method", "similarity", "k")  # A wave keeps these.
INPUT, ROW = "jaccal_input", "jaccal_row"  # Under `append`: where a row came from, and its number.

DEFAULT_STORE = "jaccal.duckdb"
DEFAULT_MEMORY = "4GB"
DEFAULT_WAIT = 120.0
