import polars as pl
import pytest

from jaccal import InputError
from jaccal.codebook.codebook import Codebook
from jaccal.encoding.encode import encode
from jaccal.encoding.evidence import responses
from jaccal.formats.files import read_table
from support import clean, hide, read, repeated, survey, write


def levels(found, question):
    return next(q.levels for q in found.summary.questions if q.name == question)


def encoded(frame):
    return encode(read_table(write("in.csv", frame)), Codebook())


def test_none_and_na_are_answers_beside_blanks():
    found = clean("pets,country\nNone,NA\nCat,ZA\n,\n")
    assert found.summary.gaps == 2
    assert found.table.rows()[:2] == [("None", "NA"), ("Cat", "ZA")]
    assert "never donated" not in found.said


@pytest.mark.parametrize("code", ["NA", "?"])
def test_a_placeholder_is_the_gap_where_no_cell_is_blank(code):
    masked = hide(survey(60))
    found = clean(masked.fill_null(code))
    assert f"{code!r} is read as a gap" in found.said
    assert found.table.equals(clean(masked).table)
    assert clean(masked.fill_null(code), missing="").summary.gaps == 0


def test_leading_zeros_and_yes_no_keep_their_spelling():
    found = clean(
        repeated("area,ok", (3, "01,Yes"), (3, "1,No"), (3, "02,No"), (1, ",Yes"), (1, "1,"))
    )
    assert sorted(levels(found, "area")) == ["01", "02", "1"]
    assert found.table.rows()[-2:] == [("10", "01", "Yes"), ("11", "1", "No")]


@pytest.mark.parametrize(
    "spellings",
    [
        ("Yes", "yes", " Yes "),
        ("2", "2.0", "2.00"),
        ("caf\u00e9", "cafe\u0301", "CAFÉ"),
        ("a b", "a  b", "a\u00a0b"),
    ],
)
def test_spellings_of_one_answer_are_one_level_and_the_commonest_fills(spellings):
    common, *rare = spellings
    found = clean(
        repeated("same,q", *[(1, f"s,{text}") for text in rare], (2, f"s,{common}"), (1, "s,"))
    )
    assert len(levels(found, "q")) == 1
    assert found.table["q"].to_list() == [*rare, common, common, common]


@pytest.mark.parametrize(
    ("cells", "kind", "order"),
    [
        (
            ["Agree", "Strongly disagree", "Neutral"],
            "ordinal",
            ["Strongly disagree", "Neutral", "Agree"],
        ),
        (["Often", "Never", "Always", "Rarely"], "ordinal", ["Never", "Rarely", "Often", "Always"]),
        (["30-44", "> 60", "Under 18", "18-29"], "ordinal", ["Under 18", "18-29", "30-44", "> 60"]),
        (["10", "9", "8"], "ordinal", ["8", "9", "10"]),
        (
            ["Yes, very rude", "Yes, somewhat rude", "No, not rude"],
            "ordinal",
            ["No, not rude", "Yes, somewhat rude", "Yes, very rude"],
        ),
        (
            [
                "Yes, often",
                "Yes, rarely",
                "No, often",
                "No, rarely",
                "Maybe, often",
                "Maybe, rarely",
            ],
            "nominal",
            None,
        ),
        (["Tea", "Tea;Milk", "Milk;Juice", "Juice", "Tea;Milk;Juice"], "multi", None),
        (["1", "1,3", "2,3", "3", "1,2,3"], "multi", None),
        ([f"${i * 1375:,}" for i in range(1, 40)], "numeric", None),
        ([f"{i * 1375:,}" for i in range(1, 40)], "numeric", None),
        ([f"{i:05}" for i in range(40)], "nominal", None),
    ],
)
def test_kinds_and_orders_are_guessed(cells, kind, order):
    (question,) = encoded(pl.DataFrame({"q": cells * 3})).questions
    assert question.scale.kind == kind
    assert order in (None, question.level_names)


def test_a_common_value_is_a_band_of_its_own():
    (question,) = encoded(pl.DataFrame({"gain": [0] * 900 + list(range(1, 101))})).questions
    assert question.level_names[0] == "0" and 5 <= question.width <= 20


def test_ten_thousand_distinct_values_do_not_blow_up_the_encoding():
    places = [f"place {i}" for i in range(10_000)]
    frame = pl.DataFrame({"place": places * 7, "amount": [i / 8 for i in range(10_000)] * 7})
    assert responses(encoded(frame)).layout.widths.tolist() == [101, 20]


def test_too_many_questions_are_refused():
    with pytest.raises(InputError, match="2,001 questions, and the limit is 2,000"):
        encoded(pl.DataFrame({f"q{i}": ["a", "b"] for i in range(2001)}))


@pytest.mark.parametrize(
    ("first", "last", "warning"),
    [
        ("Number,Do you drive?,Height\n", "", "Line 2 looks like labels or units"),
        (",,cm\n", "", "(--header-rows 2)"),
        ("", "Total,,3400\n", "Line 22 looks like totals"),
        ("", "210,Yhteensä,3400\n", "like totals"),
        ("x,maybe,170\n", "y,Total,170\n", ""),
    ],
    ids=["labels", "units", "totals", "sums", "respondents"],
)
def test_a_row_that_is_no_respondent_neither_gives_nor_receives(first, last, warning):
    header, rows = repeated("car,height", (10, "yes,160"), (10, "no,180")).split("\n", 1)
    found = clean(f"{header}\n{first}{rows}{last}", method="mode")
    notes = [text for text in found.summary.notes if "neither gives nor receives" in text]
    assert len(notes) == bool(warning) and warning in "".join(notes)
    assert found.flags.is_empty() and found.table.equals(read("in.csv"))
    assert len(found.summary.questions[-1].levels) == (2 if warning else 3)
    assert "identified by 'id'" in found.said


@pytest.mark.parametrize(("blanks", "warned"), [(30, True), (5, False)])
def test_a_lone_mark_among_blanks_is_warned_of(blanks, warned):
    found = clean(
        repeated("car,check", (10, "yes,failed"), (blanks, "no,")), method="mode", skips="fill"
    )
    assert ("Blanks in 'check'" in found.said and "invents answers" in found.said) == warned
