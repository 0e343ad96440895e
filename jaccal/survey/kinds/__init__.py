"""The kinds of question, by their names in a codebook."""

from jaccal.survey.kinds.choice import Choice
from jaccal.survey.kinds.date import Date
from jaccal.survey.kinds.number import Number
from jaccal.survey.kinds.ordinal import Ordinal
from jaccal.survey.kinds.ticks import Flag, MultiSelect

KINDS: dict[str, Choice] = {
    "nominal": Choice(),
    "ordinal": Ordinal(),
    "multi": MultiSelect(),
    "flag": Flag(),
    "numeric": Number(),
    "date": Date(),
}
