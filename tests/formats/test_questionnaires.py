"""A questionnaire gives the rules that a person would have typed."""

import json
import tomllib
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest

from jaccal import JaccardImputer
from jaccal.codebook.conditions import in_words
from jaccal.questionnaires.expressions import translate
from support import clean, hide, read, write

ROWS = 15  # Too few to learn any routing from, so whatever is left comes from the questionnaire.
DRINKS = {"tea": "Tea", "milk": "Milk", "beer": "Beer", "none": "Nothing"}


def people():
    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "car": ["1", "0", "1"] * 5,
            "age": ["30", "40", "12", "50", "70"] * 3,
            "drinks": ["tea", "tea milk", "none", "beer milk", "beer"] * 3,
            "fuel": random.choice(["1", "2"], ROWS),
            "pints": random.choice(["1", "2", "3"], ROWS),
            "phone": ["555"] * ROWS,
        }
    )
    return table.with_columns(pl.when(asked).then(name) for name, asked in ASKED.items())


ASKED = {
    "fuel": (pl.col("car") == "1") & (pl.col("age").cast(int) > 17),
    "pints": pl.col("drinks").str.contains("beer"),
}


def with_gaps(table):
    """Take the first answer from each of the last three columns."""
    for name in ("fuel", "pints", "phone"):
        table[int(table[name].is_not_null().arg_max()), name] = None
    return table


def xlsform(path="form.xlsx", pints="selected(${drinks}, 'beer')"):
    alone = "count-selected(.) <= 2 and not(selected(., 'none') and count-selected(.) > 1)"
    sheets = {
        "survey": [
            ["type", "name", "label", "relevant", "constraint"],
            ["select_one yn", "car", "Have you a car?"],
            ["integer", "age", "How old are you?", None, ". > 0 and . < 120"],
            ["select_multiple drinks", "drinks", "What do you drink?", None, alone],
            ["begin_group", "adults", "Adults", "${age} > 17"],
            ["select_one fuels", "fuel", "Which fuel?", "${car} != '0'"],
            ["end_group"],
            ["integer", "pints", "How many pints?", pints],
            ["text", "phone", "Your number?"],
            ["integer", "absent", "Left out of the export", "${car} = '1'"],
        ],
        "choices": [
            ["list_name", "name", "label"],
            *(["yn", "1", "Yes"], ["yn", "0", "No"], ["fuels", "1", "Gas"], ["fuels", "2", "Oil"]),
            *(["drinks", *choice] for choice in DRINKS.items()),
        ],
    }
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def boxes(table, header):
    ticks = (pl.col("drinks").str.contains(code).cast(int).alias(header(code)) for code in DRINKS)
    return table.with_columns(ticks).drop("drinks")


def redcap():
    drinks = " | ".join(f"{code}, {label}" for code, label in DRINKS.items())
    fields = [
        ("record_id", "text", "", "", "", "", ""),
        ("car", "yesno", "", "", "", "", ""),
        ("age", "text", "", "integer", "", "", ""),
        ("drinks", "checkbox", drinks, "", "", "", "@NONEOFTHEABOVE='none' @MAXCHECKED=2"),
        ("fuel", "radio", "1, Gas | 2, Oil", "", "", '[car] = "1" AND [age] > 17', ""),
        ("pints", "text", "", "number", "", "[drinks(beer)] = '1'", ""),
        ("phone", "text", "", "number", "y", "", ""),
    ]
    headers = (
        "Variable / Field Name;Field Type;Choices, Calculations, OR Slider Labels;"
        "Text Validation Type OR Show Slider Number;Identifier?;"
        "Branching Logic (Show field only if...);Field Annotation"
    )
    table = pl.DataFrame(fields, headers.split(";"), orient="row")
    return write("form.csv", table.with_columns(pl.first().alias("Field Label")))


def qsf():
    def question(number, tag, kind="MC", selector="SAVR", choices=(), **more):
        listed = {str(n): {"Display": text} for n, text in enumerate(choices, 1)}
        named = {
            "QuestionID": f"QID{number}",
            "DataExportTag": tag,
            "QuestionText": f"<b>{tag}?</b>",
        }
        return named | {"QuestionType": kind, "Selector": selector, "Choices": listed} | more

    def logic(left, operator, right=""):
        test = {"LeftOperand": f"q://{left}", "Operator": operator, "RightOperand": right}
        return {"0": {"0": test, "Type": "If"}, "Type": "BooleanExpression"}

    number = {"Validation": {"Settings": {"ContentType": "ValidNumber"}}}
    beer = logic("QID3/SelectableChoice/3", "Selected")
    questions = [
        question(1, "car", choices=["Yes", "No"], RecodeValues={"1": "1", "2": "0"}),
        question(2, "age", "TE", "SL", **number),
        question(3, "drinks", selector="MAVR", choices=DRINKS.values()),
        question(4, "fuel", choices=["Gas", "Oil"]),
        question(5, "pints", "TE", "SL", DisplayLogic=beer, **number),
        question(6, "phone", "TE", "SL"),
    ]
    skip = {"Locator": "q://QID1/SelectableChoice/2", "Condition": "Selected"}
    elements = [{"QuestionID": f"QID{n}"} for n in range(1, 7)]
    elements[0]["SkipLogic"] = [skip | {"SkipToDestination": "ENDOFBLOCK"}]
    # Children are asked of the car alone, and adults go on to its fuel.
    blocks = {"A": [1, 2, 4, 5], "B": [0], "C": [0, 3]}
    child = logic("QID2/ChoiceTextEntryValue", "LessThanOrEqual", "17")
    ending = {"Type": "Branch", "BranchLogic": child, "Flow": [{"ID": "B"}, {"Type": "EndSurvey"}]}
    payloads = [
        *(("SQ", found) for found in questions),
        ("BL", [{"ID": k, "BlockElements": [elements[n] for n in v]} for k, v in blocks.items()]),
        ("FL", {"Flow": [{"ID": "A"}, ending, {"ID": "C"}]}),
    ]
    survey = {"SurveyElements": [{"Element": e, "Payload": payload} for e, payload in payloads]}
    return write("form.qsf", json.dumps(survey))


def as_qualtrics(table):
    texts = pl.col("drinks").str.replace_all(" ", ",").str.replace_many(DRINKS)
    return table.with_columns(texts, pl.col("car").replace({"1": "Yes", "0": "No"}))


EXPORTS = {
    "xlsform": (xlsform, lambda table: table),
    "xlsform, boxes and groups": (
        xlsform,
        lambda table: boxes(table, "drinks/{}".format).rename({"fuel": "adults/fuel"}),
    ),
    "xlsform, labels": (
        xlsform,
        lambda table: table.with_columns(pl.col("car").replace({"1": "Yes", "0": "No"})).rename(
            {"car": "Have you a car?", "age": "How old are you?"}
        ),
    ),
    "redcap": (redcap, lambda table: boxes(table, "drinks___{}".format)),
    "redcap, labels": (redcap, lambda t: boxes(t, lambda code: f"drinks (choice={DRINKS[code]})")),
    "qualtrics, labels": (qsf, as_qualtrics),
}


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(("form", "export"), EXPORTS.values(), ids=EXPORTS)
def test_gaps_are_filled_and_skips_are_not_and_the_draft_says_the_same(form, export, cli):
    table = export(with_gaps(people()))
    found = clean(table, questionnaire=form(), method="mode")
    assert found.summary.statuses == {"imputed": 2} and "could not be translated" not in found.said
    whole = export(people()).drop("phone").select(pl.all().is_null())
    assert found.table.drop("phone").select(pl.all().is_null()).equals(whole)
    assert found.table["phone"].equals(table["phone"])
    cli("codebook", "in.csv", "-o", "draft.toml", "--questionnaire", form())
    cli("check", "in.csv", "--codebook", "draft.toml")
    assert clean(table, Path("draft.toml").read_text(), method="mode").table.equals(found.table)


@pytest.mark.parametrize("form", [xlsform, redcap])
def test_exclusive_options_and_the_most_ticks_come_out_in_those_words(form, cli):
    table = people() if form is xlsform else boxes(people(), "drinks___{}".format)
    cli("codebook", write("in.csv", table), "-o", "draft.toml", "--questionnaire", form())
    drinks = tomllib.loads(Path("draft.toml").read_text())["questions"]["drinks"]
    assert (drinks["exclusive"], drinks["max_ticked"], "valid" in drinks) == (["none"], 2, False)


def test_an_answer_outside_its_constraint_is_not_given():
    table = people().with_columns(age=pl.Series(["999"] * 10 + ["30"] + [None] * 4))
    found = clean(table, questionnaire=xlsform(), fill="draw", blank_respondents="fill")
    assert set(found.flags.filter(question="age")["value"]) == {"30"}


def test_a_codebook_wins_and_the_estimators_take_a_questionnaire():
    table = with_gaps(people())
    found = clean(table, "questions.pints.asked_if = []", questionnaire=xlsform())
    assert not found.table["pints"].has_nulls() and found.table["fuel"].has_nulls()
    with pytest.warns(UserWarning):
        filled = JaccardImputer(questionnaire="form.xlsx").fit_transform(table)
    assert filled["fuel"].is_null().equals(people()["fuel"].is_null())


def test_a_rule_that_cannot_be_translated_is_listed_and_learnt_instead():
    form = xlsform(pints="regex(${drinks}, 'beer') or __import__('os')")
    table = pl.concat([people()] * 10)
    found = clean(table, questionnaire=form, method="mode")
    assert "pints, routing: regex(${drinks}, 'beer')" in found.said
    assert found.table["pints"].equals(table["pints"])
    assert set(found.flags["status"]) == {"likely_skipped"}


@pytest.mark.parametrize(
    ("text", "meaning", "is_exact"),
    [
        ("${a} = 1 or ${a} = '2'", "'a' is '1' or '2'", True),
        ("18 <= ${a} and ${a} < 65", "'a' is at least 18 and below 65", True),
        ("not(selected(${a}, ‘x’)) and ${b} != ''", "'a' is not 'x' and 'b' is answered", True),
        ("[a] <> '1' OR [b(2)] = \"0\"", "'a' is not '1', or if 'b' is not '2'", True),
        ("string-length(${a}) > 0", "'a' is answered", True),
        ("${a} = 1 and ${b} + ${c} > 3", "'a' is '1'", False),
        ("not(${a} = 1 or today() > ${b})", "'a' is not '1'", False),
        ("not(${a} = 1 and today() > ${b})", "", False),
        ("[visit_1][a] = '1'", "", False),
        ("${a} = = 1", "", False),
        ("not(" * 2000 + "${a}" + ")" * 2000, "", False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_left_of_an_expression_never_routes_past_too_many(text, meaning, is_exact):
    found = translate(text)
    assert (in_words(found.true), found.is_exact) == (meaning, is_exact)


@pytest.mark.parametrize("form", [xlsform, redcap, qsf])
def test_another_surveys_questionnaire_or_a_damaged_one_is_refused(form, cli):
    words = ["-o", "out.csv", "--direct", "--questionnaire", path := Path(form())]
    other = hide(people()).rename(lambda name: name if name == "age" else f"other {name}")
    assert "another survey" in cli("impute", write("other.csv", other), *words, status=2).err
    for content in (path.read_bytes()[:40], b"{}", b"a,b\n1,2\n"):
        write(path, content)
        assert "damaged" in cli("impute", write("in.csv", people()), *words, status=2).err
    assert not Path("out.csv").exists()


def test_a_dictionary_without_its_branching_is_refused(cli):
    write("form.csv", read(redcap()).drop("^Branching.*$"))
    words = "check", write("in.csv", people()), "--questionnaire", "form.csv"
    assert "No column's header has 'branching'" in cli(*words, status=2).err


def test_a_wave_keeps_the_questionnaire_of_its_model(cli):
    write("in.csv", with_gaps(people()))
    words = ["impute", "in.csv", "--direct", "-o"]
    cli(*words, "first.csv", "--questionnaire", xlsform(), "--save-model", "a.jaccal")
    cli(*words, "out.csv", "--model", "a.jaccal")
    assert read("out.csv").equals(read("first.csv"))
    words += ["out.csv", "--model", "a.jaccal", "--questionnaire"]
    cli(*words, "form.xlsx")
    assert "another questionnaire" in cli(*words, xlsform(pints=""), status=2).err
