"""Scales in words: their order, and what lies off them."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

from jaccal import JaccardImputer
from jaccal.codebook.codebook import Codebook
from jaccal.encoding.encode import encode
from jaccal.formats.files import read_table
from jaccal.survey.table import Table
from support import ROOT, clean, read

SCALES = [
    "<1|1|2|3|4|5+",
    "<5|5|6|9|10+",
    "0|1-2|3-5|10-19|30",
    "Under 18|18-24 years old|25-34 years old|65 years or older",
    "Less than $10,000|$10,000 to $49,999|$50,000 to $149,999|$150,000 or more",
    "bis 999 €|1.000 bis 1.999 €|2.000 bis 9.999 €|10.000 € und mehr",
    "None|1 hour|2 hours|10 hours",
    "$0 - $24,999|$25,000 - $49,999|$100,000 - $149,999|150000",
    "Under 500,000|500,000 to 999,999|1 to 5 million|Over 5 million",
    "None|One|Two|Three|Nine or more",
    "Less than a month|1-6 months|7 months to 1 year|2-5 years|More than 5 years",
    "Never|Once a year or less|Every few months|Once a month|2-3 days a week|Several times a day",
    "Nie|Einmal im Monat|Mehrmals pro Woche|Täglich",
    "No, not rude at all|Yes, somewhat rude|Yes, very rude",
    "Strongly disagree|2|3|4|Strongly agree",
    "1 - Awful|2|3|4 - Superb",
    "Strongly disagree|Disagree|Neither agree nor disagree|Somewhat agree|Agree",
    "Very dissatisfied|Somewhat dissatisfied|Neutral|Satisfied|Extremely satisfied",
    "Not at all important|Not very important|Somewhat important|Very important",
    "Not at all|A little|Somewhat|A great deal",
    "Nicht wichtig|Kaum wichtig|Wichtig|Sehr wichtig",
    "Stimme gar nicht zu|Stimme eher nicht zu|Stimme eher zu|Stimme voll und ganz zu",
    "Pas du tout d'accord|Plutôt pas d'accord|Plutôt d'accord|Tout à fait d'accord",
    "Muy en desacuerdo|En desacuerdo|Ni de acuerdo ni en desacuerdo|De acuerdo|Muy de acuerdo",
    "Per niente|Poco|Abbastanza|Molto",
    "Zeer ontevreden|Ontevreden|Neutraal|Tevreden|Zeer tevreden",
    "Nigdy|Rzadko|Czasami|Często|Zawsze",
    "Never.|Rarely.|Most of the time.|Always.",
]


def question(cells, **others):
    return encode(Table.of(pl.DataFrame({"q": cells, **others})), Codebook())["q"]


def order_of(found):
    return [
        name
        for _, name in sorted(
            o for o in zip(found.ranks, found.level_names, strict=True) if o[0] == o[0]
        )
    ]


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("aside", ["Don't know", "Weiß nicht"])
def test_labels_show_their_order_and_not_knowing_has_no_place_in_it(scale, aside):
    found = question(sorted([*scale.split("|"), aside, "Prefer not to say"]) * 5)
    assert found.scale.kind == "ordinal" and order_of(found) == scale.split("|")
    assert found.level_names[-1] == aside


@pytest.mark.parametrize(
    "levels",
    [
        "Married|Not married|Divorced",
        "Brand 1|Brand 2|Brand 3",
        "1. Catholic|2. Muslim|3. Jewish",
        "One parent|Two friends|Six of us",
        "Day shift|Week pass|Year group",
        "Yes|No|Maybe",
        "North|South|East|West",
    ],
)
def test_labels_that_show_no_order_are_given_none(levels):
    assert question(levels.split("|") * 5).scale.kind == "nominal"


@pytest.mark.parametrize("seed", range(4))
def test_the_other_answers_show_the_order_in_any_language(seed):
    random = np.random.default_rng(seed)
    trait, group = random.normal(size=(2, 600))
    noisy = (trait + 0.7 * random.normal(size=(4, 600)) + 1.5).round().clip(0, 3).astype(int)
    scale = np.array(["egyáltalán nem", "kicsit", "eléggé", "nagyon"])
    others = {f"v{n}": own for n, own in enumerate(noisy[1:])}
    assert order_of(question(scale[noisy[0]], **others)) in ([*scale], [*scale[::-1]])
    # Each of these goes with other answers, but in no one order.
    kinds = (trait > 0) + 2 * (group > 0)
    assert question(scale[kinds], **others, w=group.round()).scale.kind == "nominal"
    assert question(random.choice(scale, 600), **others).scale.kind == "nominal"


def test_value_labels_order_their_codes():
    labels = {
        1: "Agree",
        2: "Disagree",
        3: "Neither agree nor disagree",
        4: "Strongly agree",
        8: "Don't know",
    }
    pyreadstat.write_sav(
        pl.DataFrame({"q": [*labels] * 5}), "in.sav", variable_value_labels={"q": labels}
    )

    found = encode(read_table(Path("in.sav")), Codebook())["q"]
    assert [name[0] for name in order_of(found)] == [*"2314"]


def test_an_ordered_type_is_a_scale():
    sizes, cells = ["wee", "bonny", "muckle"], ["muckle", "wee", "bonny", None] * 2
    frames = [
        pl.DataFrame({"q": pl.Series(cells, dtype=pl.Enum(sizes)), "r": [*"abababab"]}),
        pd.DataFrame({"q": pd.Categorical(cells, sizes, ordered=True), "r": [*"abababab"]}),
    ]
    for frame in frames:
        imputer = JaccardImputer("mode").fit(frame)
        assert imputer.codebook_["questions"]["q"] == {"kind": "ordinal", "levels": sizes}
        assert imputer.transform(frame)["q"].dtype == frame["q"].dtype


def test_the_demo_lists_its_hours_in_order():
    described = clean(read(ROOT / "data/yrbss.csv"), method="mode").summary.questions
    levels = {q.name: q.levels for q in described if q.kind == "ordinal"}
    assert levels["school_night_hours_sleep"] == ["<5", *"56789", "10+"]
    assert levels["hours_tv_per_school_day"] == ["<1", *"1234", "5+", "do not watch"]
