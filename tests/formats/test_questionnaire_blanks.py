"""What each tool's blanks mean. The tables are too small to learn any of it from."""

import json

import numpy as np
import openpyxl
import polars as pl
import pytest

from support import clean, repeated, write


def xlsform(*rows):
    book = openpyxl.Workbook()
    survey, choices = book.create_sheet("survey"), book.create_sheet("choices")
    for row in [("type", "name", "relevant", "calculation", "label"), *rows]:
        survey.append([*row, *[None] * (4 - len(row)), *row[1:2]][:5])
    for name in ["name", "yes", "no", "low"]:
        choices.append(["list_name", name, "label"] if name == "name" else ["c", name, name])
    book.save("form.xlsx")
    return "form.xlsx"


def redcap(*fields):
    headers = ["field_name", "field_type", "select_choices_or_calculations", "branching_logic"]
    rows = [("record_id", "text", "", ""), *fields]
    return write(
        "form.csv", pl.DataFrame(rows, headers, orient="row").with_columns(field_label="field_name")
    )


def qsf(questions, **options):
    payloads = [
        {
            "QuestionID": f"QID{n}",
            "DataExportTag": f"Q{n}",
            "QuestionType": "MC",
            "Selector": "SAVR",
        }
        | {"Choices": {code: {"Display": f"c{code}"} for code in "123"}}
        | more
        for n, more in enumerate(questions, 1)
    ]
    listed = [{"QuestionID": payload["QuestionID"]} for payload in payloads]
    elements = [
        ("BL", [{"ID": "B", "BlockElements": listed, "Options": options}]),
        ("FL", {"Flow": [{"ID": "B"}]}),
        *(("SQ", payload) for payload in payloads),
    ]
    listed = [{"Element": kind, "Payload": payload} for kind, payload in elements]
    return write("form.qsf", json.dumps({"SurveyElements": listed}))


def filled(found, question):
    return found.flags.filter(question=question)["value"].drop_nulls().to_list()


@pytest.mark.parametrize("fill", ["best", "draw"])
def test_a_follow_up_that_a_blank_lets_be_shown_says_nothing_of_that_blank(fill):
    form = xlsform(
        ("select_one c", "car"), ("select_one c", "fuel", "${car} != 'no'"), ("integer", "n")
    )
    table = repeated("car,fuel,n", (60, "no,,1"), (20, "yes,low,1"), (20, ",low,1"))
    found = clean(table, questionnaire=form, fill=fill)
    assert set(found.flags["status"]) == {"imputed"} and filled(found, "car").count("no") >= 13


def test_a_gap_behind_such_a_follow_up_is_filled_only_where_the_filters_fill_opens_it():
    form = xlsform(
        ("select_one c", "car"),
        ("select_one c", "fuel", "${car} != 'no'"),
        ("select_one c", "tank", "${fuel} = 'low'"),
        ("integer", "n"),
    )
    rows = (60, "no,,,1"), (20, "yes,low,no,1"), (20, ",low,,1"), (8, ",low,yes,1")
    table = clean(repeated("car,fuel,tank,n", *rows), questionnaire=form).table
    assert set(table[80:100]["car", "fuel", "tank"].rows()) <= {
        ("no", "low", None),
        *(("yes", "low", answer) for answer in ("yes", "no")),
    }
    assert 12 <= (table[80:100]["car"] == "no").sum() < 20
    assert "no" in table[100:]["car"] and set(table[100:]["tank"]) == {"yes"}


def test_not_selected_is_true_of_a_blank():
    test = {"LeftOperand": "q://QID1/SelectableChoice/2", "Operator": "NotSelected"}
    form = qsf([{}, {"DisplayLogic": {"0": {"0": test}}}, {}])
    table = repeated("Q1,Q2,Q3", (60, "2,,1"), (20, "1,3,1"), (20, ",3,1"))
    assert filled(clean(table, questionnaire=form), "Q1").count("2") >= 13


def test_a_question_for_those_who_gave_no_answer_has_gaps_and_donors():
    form = xlsform(("integer", "pay"), ("select_one c", "band", "${pay} = ''"), ("integer", "n"))
    found = clean(
        repeated("pay,band,n", (9, "5,,1"), (3, ",low,1"), (2, ",,1")), questionnaire=form
    )
    assert filled(found, "band") == ["low"] * 2 and found.table["band"].null_count() == 9
    assert not found.summary.warnings


@pytest.mark.parametrize("formula", ["if(${smoke} = 'yes', 1, 0)", "string-length(${smoke}) > 2"])
def test_a_calculation_on_a_blank_tells_nothing_of_it(formula):
    form = xlsform(
        ("select_one c", "smoke"), ("integer", "n"), ("calculate", "risk", None, formula)
    )
    table = repeated("smoke,n,risk", (60, "yes,1,1"), (20, "no,1,0"), (20, ",1,0"))
    assert 13 <= filled(clean(table, questionnaire=form), "smoke").count("yes") <= 17


def test_a_total_never_becomes_the_gate_of_its_own_part():
    total = "coalesce(${wage}, 0) + coalesce(${rent}, 0)"
    form = xlsform(("integer", "wage"), ("integer", "rent"), ("calculate", "total", None, total))
    wage, rent = np.random.default_rng(0).integers((1000, 300), (4000, 900), (300, 2)).T
    table = pl.DataFrame({"wage": wage, "rent": rent}).with_columns(
        pl.when(pl.int_range(300) % 8 > 0).then("wage")
    )
    found = clean(table.with_columns(total=pl.sum_horizontal(pl.all())), questionnaire=form)
    assert found.table["wage"].cast(int).min() >= 1000 and not found.table["wage"].has_nulls()


def test_one_name_in_two_groups_keeps_both_rules_and_equals_takes_the_whole_answer():
    def group(name, relevant):
        return ("begin_group", name, relevant), ("select_one c", "size"), ("end_group",)

    form = xlsform(
        ("select_multiple c", "m"), *group("a", "${m} = 'low'"), *group("b", "${m} != 'low'")
    )
    rows = (3, "low,yes,"), (3, "low no,,no"), (1, "low,,"), (1, "low no,,")
    found = clean(repeated("m,a/size,b/size", *rows), questionnaire=form)
    assert found.flags["id", "question", "value"].rows() == [
        ("7", "a/size", "yes"),
        ("8", "b/size", "no"),
    ]


def test_zeros_in_hidden_boxes_prove_nothing_and_a_box_for_unknown_is_a_code():
    form = redcap(
        ("ill", "yesno", "", ""),
        ("sym", "checkbox", "1, a | 2, b", "[ill] = '1'"),
        ("n", "yesno", "", ""),
    )
    rows = (60, "0,0,0,0,1"), (10, "1,1,0,0,1"), (10, "1,0,0,1,1"), (20, ",0,0,0,1")
    table = repeated("ill,sym___1,sym___2,sym___unk,n", *rows).replace("id", "record_id", 1)
    found = clean(table, questionnaire=form)
    assert 13 <= filled(found, "ill").count("0") <= 17 and set(filled(found, "sym")) == {"1"}
    assert (found.table["sym___unk"] == "1").sum() == 10 and "'unk' in 'sym'" in found.said


def test_branching_reads_the_record_and_not_the_row():
    form = redcap(
        ("sex", "radio", "1, F | 2, M", ""),
        ("pain", "yesno", "", ""),
        ("pregnant", "yesno", "", "[sex] = '1'"),
    )
    table = """record_id,redcap_repeat_instrument,redcap_repeat_instance,sex,pain,pregnant
        1,,,1,,
        1,visit,1,,1,0
        1,visit,2,,0,
        2,,,2,,
        2,visit,1,,1,
    """
    found = clean(table.replace(" ", ""), questionnaire=form)
    assert found.flags["id", "question", "value"].rows() == [("1|visit|2", "pregnant", "0")]
    assert found.summary.questions[0].answered == 2 and not found.summary.warnings


def test_a_block_that_shows_a_few_of_its_questions_gets_no_fill():
    few = {
        "RandomizeQuestions": "RandomWithOnlyX",
        "Randomization": {"Advanced": {"TotalRandSubset": 2}},
    }
    table = repeated("Q1,Q2,Q3", (3, "1,2,"), (3, ",2,3"), (3, "1,,3"))
    assert not clean(table, questionnaire=qsf([{}] * 3, **few), skips="fill").summary.filled
    assert clean(table, questionnaire=qsf([{}] * 3), skips="fill").summary.filled == 9


@pytest.mark.parametrize(("group", "wanted"), [("Selected", {"1", "2"}), ("Unselected", {"3"})])
def test_choices_are_carried_forward(group, wanted):
    carried = {"Choices": [], "DynamicChoices": {"Locator": f"q://QID1/ChoiceGroup/{group}Choices"}}
    is_ticked = group == "Selected"
    donors = [(3, f'"{a},{b}",{a if is_ticked else c}') for a, b, c in ("123", "231", "312")]
    found = clean(
        repeated("Q1,Q2", *donors, (12, '"1,2",')),
        questionnaire=qsf([{"Selector": "MAVR"}, carried]),
        skips="fill",
    )
    assert len(filled(found, "Q2")) == 12 and set(filled(found, "Q2")) <= wanted
