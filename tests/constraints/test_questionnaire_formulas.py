"""A questionnaire's calculations, and its constraints between answers, become rules."""

import numpy as np
import openpyxl
import polars as pl
import pytest

from jaccal.questionnaires import formulas
from support import clean, hide, write


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("${a} + ${b} div 2", '"a" + "b" / 2'),
        ("round([kg] / ([cm]/100)^2, 1)", 'round(("kg" / power(("cm" / 100), 2)), 1)'),
        ("if(selected(${a}, 'x'), 1, 0)", """CASE WHEN ("a" = 'x') THEN 1 ELSE 0 END"""),
        ("int(${a})", 'CASE WHEN "a" < 0 THEN ceil("a") ELSE floor("a") END'),
        ("sum([a], [b])", '("a" + "b")'),
        ("sum(${a})", ""),
        ("datediff([a], 'today', 'y')", ""),
        ("concat(${a}, ${b})", ""),
    ],
)
def test_a_calculation_is_translated_whole_or_not_at_all(theirs, ours):
    assert formulas.calculation(theirs) == ours


def xlsform():
    book = openpyxl.Workbook()
    sheet = book.create_sheet("survey")
    for row in [
        ["type", "name", "label", "constraint", "calculation"],
        ["integer", "men", "Men"],
        ["integer", "women", "Women"],
        ["calculate", "people", None, None, "${men} + ${women}"],
        ["integer", "ill", "Ill", ". >= 0 and . <= ${people}"],
    ]:
        sheet.append(row)
    book.save("form.xlsx")
    return "form.xlsx"


def redcap():
    rows = [[name, "text", "", "integer"] for name in ("id", "men", "women", "ill")]
    rows += [["people", "calc", "sum([men], [women])", ""]]
    headers = ["field_name", "field_type", "select_choices_or_calculations", "text_validation_type"]
    table = pl.DataFrame(rows, headers, orient="row")
    return write("form.csv", table.with_columns(field_label="field_name", branching_logic=None))


@pytest.mark.parametrize("form", [xlsform, redcap])
def test_fills_keep_to_them(form):
    random = np.random.default_rng(0)
    men, women = random.integers(0, 6, (2, 150))
    whole = pl.DataFrame({"men": men, "women": women, "people": men + women})
    table = hide(whole.with_columns(ill=random.integers(0, men + women + 1)), 0.3)
    book = 'rules = []\nblank_respondents = "fill"'
    found = clean(table.with_row_index("id"), book, questionnaire=form(), method="mode")
    filled = found.table.cast(int)
    assert not filled.null_count().sum_horizontal().item()
    assert (filled["people"] == filled["men"] + filled["women"]).all()
    assert (filled["ill"] <= filled["people"]).all() == (form is xlsform)
    assert "derived" in found.flags["status"]
