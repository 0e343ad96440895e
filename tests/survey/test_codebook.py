import json
import re
import tomllib
from pathlib import Path

import polars as pl
import pyreadstat
import pytest

from support import COMMUTE, COMMUTE_BOOK, clean, read, repeated, survey, write


def test_a_draft_repeats_the_guesses_and_suggests_the_rest(cli):
    cli("codebook", COMMUTE, "-o", "draft.toml")
    text = Path("draft.toml").read_text()
    book = tomllib.loads(text)
    assert book["id"] == "respondent" and "weight" not in book
    assert book["questions"]["satisfaction"]["levels"][::2] == [
        "Very dissatisfied",
        "Neutral",
        "Very satisfied",
    ]
    assert "Train, tram or metro" in book["questions"]["modes"]["levels"]
    assert '# asked_if = {car = ["Yes"]}' in text and '# missing = ["Refused"]' in text
    cli("check", COMMUTE, "--codebook", "draft.toml")
    assert clean(read(COMMUTE), text).table.equals(clean(read(COMMUTE)).table)

    edited = clean(read(COMMUTE), re.sub("^# (asked_if|missing)", r"\1", text, flags=re.M)).table
    assert edited.filter(car="No")["fuel"].is_null().all()
    assert "Refused" not in edited["tenure"]


def test_a_draft_does_not_overwrite_edits(cli):
    write("book.toml", "# mine")
    assert "--overwrite" in cli("codebook", COMMUTE, "-o", "book.toml", status=2).err
    assert Path("book.toml").read_text() == "# mine"


def test_a_draft_survives_awkward_text(cli):
    awkward = ['say "hi"', "a.b", "two\nlines", "[x]", "#1 = \\", "\x1b[31m"]
    write("in.csv", pl.DataFrame(dict.fromkeys(awkward, awkward * 3)))
    cli("codebook", "in.csv", "-o", "draft.toml")
    assert list(tomllib.loads(Path("draft.toml").read_text())["questions"]) == awkward
    cli("check", "in.csv", "--codebook", "draft.toml")


def test_a_draft_suggests_tick_boxes_and_ranges(cli):
    rows = [(3, f"{age},{'x' if age >= 40 else ''},1,{(-1) ** age}") for age in range(10, 70)]
    write("in.csv", repeated("age,job,why_1,why_2", *rows))
    cli("codebook", "in.csv", "-o", "draft.toml")
    text = Path("draft.toml").read_text()
    assert '# columns = ["why_1", "why_2"]\n# unticked = ["-1"]' in text
    assert "# missing" not in text  # It would leave a tick as the only answer.
    assert "# asked_if = {age = {min = 40" in text


def test_a_draft_shows_the_value_labels_of_likely_tick_boxes(cli):
    boxes = pl.DataFrame({"why_1": [0, 1, 1], "why_2": [1, 0, 1]})
    labels = {name: {0: "Not chosen", 1: "Chosen"} for name in boxes.columns}
    pyreadstat.write_sav(boxes, "in.sav", variable_value_labels=labels)
    cli("codebook", "in.sav", "-o", "draft.toml")
    text = Path("draft.toml").read_text()
    assert '# columns = ["why_1", "why_2"]' in text
    assert text.count("# 0 = Not chosen; 1 = Chosen") == 2


def test_check_passes_a_sound_table_and_computes_nothing(cli):
    assert "No problem" in cli("check", COMMUTE, "--codebook", COMMUTE_BOOK).out
    assert not list(Path().iterdir())


def test_a_key_of_the_whole_table_under_a_question_is_told_where_it_belongs(cli):
    write("in.csv", "id,w,car\n1,1,yes\n2,2,no\n")
    write("book.toml", '[questions.car]\nweight = "w"')
    out = cli("check", "in.csv", "--codebook", "book.toml", status=3).out
    assert "line 2: Unknown key 'questions.car.weight'. Move 'weight' up" in out


def test_check_lists_every_problem_at_once_with_its_place(cli):
    write("in.csv", "id,w,car,fuel,age\n1,1,yes,petrol,30\n2,x,no,diesel,old\n2,1,maybe,,40\n")
    lines = [
        'id = "id"',
        'weight = "w"',
        'clases = ["car"]',
        "[questions.car]",
        'levels = ["yes", "no"]',
        'kind = "nomnal"',
        "[questions.fuel]",
        'asked_if = { car = ["yes", "yess"] }',
        "[questions.age]",
        'kind = "numeric"',
        "[questions.fule]",
        "[[forbidden]]",
        'cat = ["no"]',
    ]
    write("book.toml", "\n".join(lines))
    out = cli("check", "in.csv", "--codebook", "book.toml", status=3).out
    for expected in [
        "book.toml, line 3: Unknown key 'clases'. Did you mean 'classes'?",
        "book.toml, line 6: questions.car.kind = 'nomnal'",
        "book.toml, line 8: 'car' has no answer 'yess'. Did you mean 'yes'?",
        "book.toml, line 11: in.csv has no column 'fule'. Did you mean 'fuel'?",
        "book.toml, line 12: There is no question 'cat'. Did you mean 'car'?",
        "in.csv, column 'id': Duplicate ids: '2' (lines 3, 4)",
        "in.csv, line 3, column 'w': A weight must be a number",
        "in.csv, line 3, column 'fuel': Answered although",
        "in.csv, line 3, column 'age': 'old' is not a number",
        "in.csv, line 4, column 'car': 'maybe' is not among the codebook's levels",
    ]:
        assert expected in out
    assert (
        len(
            json.loads(cli("check", "in.csv", "--codebook", "book.toml", "--json", status=3).out)[
                "problems"
            ]
        )
        == 10
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id = ", "not valid TOML"),
        ("[questions.q0]\nask_if = {}", "Did you mean 'asked_if'?"),
        ("[questions.q0]\nasked_if = { q1 = { mn = 1 } }", "Did you mean 'min'?"),
        ('[questions.q0]\nasked_if = "q1 == 1"', "asked_if"),
        ('[file]\nseperator = ";"', "Did you mean 'separator'?"),
        ("version = 2", "version"),
        ("min_donors = 0", "min_donors"),
        ('linked = [["q0", "q1"], ["q1", "q2"]]', "linked more than once"),
        ('classes = ["q0"]\n[questions.q0]\nkind = "ignore"', "It is ignored"),
        ('missing = ["9"]\nnot_applicable = [9]', "both"),
        ('[questions.q0]\nkind = "flag"\nseparator = ";"', "belongs to"),
        ('[questions.q0]\nlevels = ["a", "A"]', "twice"),
        ('[questions.m]\ncolumns = ["q0"]\n[questions.q0]', "more than one question"),
        ("[[forbidden]]", "at least one"),
        ("[[forbidden]]\nq0 = []", "names no level"),
    ],
)
def test_a_faulty_codebook_stops_a_run(cli, text, message):
    write("in.csv", survey(20))
    err = cli(
        "impute",
        "in.csv",
        "-o",
        "out.csv",
        "--codebook",
        write("book.toml", text),
        "--direct",
        status=2,
    ).err
    assert "book.toml" in err and message in err
    cli("check", "in.csv", "--codebook", "book.toml", status=3)


def test_an_undeclared_level_is_kept_and_counted():
    found = clean(
        repeated("a,q", (3, "x,yes"), (2, "x,maybe")), '[questions.q]\nlevels = ["yes", "no"]'
    )
    assert (
        "'maybe' is not among the codebook's levels. It is kept and never donated, in 2 rows"
        in found.said
    )


def test_a_draft_shows_ranges_far_codes_and_empty_columns(cli):
    rows = [(2, f"{n},{n - 10},") for n in range(1, 25)] + [(2, "-3105,-40,")]
    cli("codebook", write("in.csv", repeated("income,balance,empty", *rows)), "-o", "draft.toml")
    _, income, balance, empty = Path("draft.toml").read_text().split("[questions.")
    assert "# From -3105 to 24." in income and '# missing = ["-3105"]' in income
    assert "# missing" not in balance
    assert "# Nobody answered." in empty


def test_numbered_categories_are_ordinal_unless_their_name_says_otherwise(cli):
    rows = [(3, f"{n},{n}") for n in range(1, 5)]
    cli("codebook", write("in.csv", repeated("rating,home_region", *rows)), "-o", "draft.toml")
    questions = tomllib.loads(Path("draft.toml").read_text())["questions"]
    assert (questions["rating"]["kind"], questions["home_region"]["kind"]) == ("ordinal", "nominal")


def test_a_long_limit_is_quoted_in_full():
    book = 'questions.pay = { kind = "numeric", valid = { max = 1234567 } }'
    assert "1234567" in clean("id,pay\n1,5\n2,7\n3,2000000\n4,\n", book).said
