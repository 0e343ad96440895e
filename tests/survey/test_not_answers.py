"""What is no question, and what is no answer: neither is ever given to anybody."""

from pathlib import Path

import numpy as np
import polars as pl
import pyreadstat
import pytest

from jaccal import JaccardImputer, Settings
from jaccal.pipeline import direct
from support import clean, hide, read, repeated, survey, write

ROWS = 160
BASE = survey(ROWS, 2)


def chosen(options, seed=0, **weights):
    return pl.Series(np.random.default_rng(seed).choice(options, ROWS, **weights))


def drawn(table, codebook=None):
    return clean(table, codebook, fill="draw", method="mode", blank_respondents="fill")


def fills(found, question):
    return set(found.flags.filter(question=question)["value"].drop_nulls())


@pytest.mark.parametrize(
    "spelt",
    [
        lambda n: f"07700900{n:03}",
        lambda n: f"+44 20 7946 0{n:03}",
        lambda n: f"(212) 555-{n:04}",
        lambda n: f"{2125550101 + 7919 * n}",
        lambda n: f"AB{n // 3} {n // 3 % 7}CD",
        lambda n: f"Person {n // 2}",
    ],
    ids=["mobile", "abroad", "brackets", "digits", "postcode", "name"],
)
def test_near_unique_values_pass_through_whatever_their_header(spelt):
    table = BASE.with_columns(hide(pl.DataFrame({"q9": [spelt(n) for n in range(ROWS)]}), 0.1))
    assert drawn(table).table["q9"].equals(table["q9"])


@pytest.mark.parametrize(
    "spelt", [lambda n: 1000 * n + 10**7, lambda n: n / 1000, lambda n: 37 * n]
)
def test_amounts_that_all_differ_are_still_filled(spelt):
    table = BASE.with_columns(hide(pl.DataFrame({"q9": [spelt(n) for n in range(ROWS)]})))
    assert not drawn(table).table["q9"].has_nulls()


@pytest.mark.parametrize("header", ["heat [Other]", "heat_other", "Other (please specify)", "Q3a"])
def test_a_write_in_is_never_filled_even_where_other_is(header):
    heat = chosen(["gas", "wood", "Other"])
    typed = pl.select(pl.when(heat == "Other").then(chosen(["peat", "coal"], 1))).to_series()
    table = BASE.with_columns(heat=heat, **{header: typed})
    table = table.with_columns(pl.when(pl.int_range(ROWS) >= 30).then(pl.col("heat", header)))
    found = drawn(table)
    assert "Other" in fills(found, "heat") and found.table[header].equals(table[header])


def test_whoever_wrote_in_has_no_gap_and_a_grid_row_named_other_is_a_question():
    role = chosen(["cook", "clerk", "?"]).replace("?", None)
    table = BASE.with_columns(role=role, Other=pl.when(role.is_null()).then(chosen(["a", "b"])))
    assert drawn(table).flags.is_empty()
    scale = ["low", "mid", "high"]
    grid = BASE.with_columns(trust_police=chosen(scale), trust_other=chosen(scale, 1))
    assert not drawn(hide(grid, 0.6)).table["trust_other"].has_nulls()


@pytest.mark.parametrize("separator", [";", ", "])
def test_write_ins_among_the_options_are_not_given(separator, cli):
    random, options = np.random.default_rng(0), np.array(["Tea", "Milk", "Juice", "Water"])
    sets = [[*options[random.random(4) < 0.5]] or ["Tea"] for _ in range(ROWS)]
    cells = [separator.join(s + [f"my own {n}"] * (n % 6 == 0)) for n, s in enumerate(sets)]
    single = [f"my own {n}" if n % 8 == 0 else s[0] for n, s in enumerate(sets)]
    found = drawn(hide(BASE.with_columns(many=pl.Series(cells), one=pl.Series(single)), 0.3))
    assert found.summary.guessed["many"] == "multi"
    assert found.summary.left == 0 and not found.flags["value"].str.contains("my own").any()
    cli("codebook", "in.csv", "-o", "draft.toml")
    cli("check", "in.csv", "--codebook", "draft.toml")


def test_columns_that_hold_their_own_names_are_one_question_and_a_lone_one_has_no_gap():
    ticks = np.random.default_rng(0).random((4, ROWS)) < 0.55
    boxes = [
        pl.Series(name, [name if tick else None for tick in own])
        for name, own in zip(["Radio", "Podcasts", "Television", "Subscribed"], ticks, strict=True)
    ]
    table = BASE.with_columns(*boxes[:3], area=chosen(["n", "s"])).with_columns(boxes[3])
    found, ticked = drawn(table), pl.Series(ticks[:3].any(axis=0))
    assert found.table.filter(ticked).equals(table.filter(ticked))
    assert set(found.flags["question"]) == {"Radio to Television"}


@pytest.mark.parametrize(("last", "is_filled"), [("Gout", False), ("None of these", True)])
def test_if_many_tick_nothing_that_is_their_answer_unless_a_box_says_so(last, is_filled):
    ticks = np.random.default_rng(0).random((3, ROWS)) < 0.35
    table = BASE.with_columns(
        pl.Series(name, [name if tick else None for tick in own])
        for name, own in zip(["Asthma", "Diabetes", last], ticks, strict=True)
    )
    found = drawn(table)
    assert found.table.equals(table) != is_filled
    assert ("unticked" in [own.reason for own in found.summary.decisions]) != is_filled


@pytest.mark.parametrize("code", ["-99", "99", "-1", "9999", "Refused", "NA"])
def test_a_code_stays_where_it_is_and_is_named(code):
    table = hide(BASE.with_columns(trust=chosen([*"12345", code, code])), 0.3)
    found = drawn(table)
    assert fills(found, "trust") == set("12345")
    assert (found.table["trust"] == code).sum() == (table["trust"] == code).sum()
    assert f"--missing {code!r}" in found.said
    assert code in fills(
        drawn(table, f"questions.trust.levels = [1, 2, 3, 4, 5, '{code}']"), "trust"
    )


@pytest.mark.parametrize(
    "scale",
    [[-2, -1, 0, 1, 2], [-2, -1, 1, 2], [-1, 1], [*range(88, 101)], [*range(-9, 30)]],
    ids=str,
)
def test_numbers_that_belong_to_their_scale_are_no_codes(scale):
    assert "codes for no answer" not in drawn(hide(BASE.with_columns(q9=chosen(scale)))).said


def test_a_value_labelled_refused_is_not_given():
    frame = hide(BASE.with_columns(trust=chosen([1.0, 2.0, 9.0])), 0.3)
    labels = {"trust": {1: "Yes", 2: "No", 9: "Refused"}}
    pyreadstat.write_sav(frame, "in.sav", variable_value_labels=labels)
    direct.fill(Path("in.sav"), Path("out.csv"), Settings(fill="draw", blank_respondents="fill"))
    assert set(read("out.flags.csv").filter(question="trust")["value"]) == {"1", "2"}


@pytest.mark.parametrize(
    ("rule", "bad", "good"),
    [
        ("levels = [1, 2, 3]", "55", ["1", "2", "3"]),
        ("valid = { min = 1, below = 50 }", "55", ["1", "2", "3"]),
        ('separator = ";"\nexclusive = "none"', "a;none", ["a", "a;b", "none"]),
        ('separator = ";"\nmax_ticked = 2', "a;b;c", ["a", "a;b", "c"]),
    ],
)
def test_an_answer_that_breaks_the_codebook_stays_and_is_not_given(rule, bad, good):
    table = hide(BASE.with_columns(q9=chosen([*good, bad, bad])), 0.3)
    found = drawn(table, f"[questions.q9]\n{rule}")
    assert fills(found, "q9") == set(good) and f"{bad!r} " in found.said
    assert (found.table["q9"] == bad).sum() == (table["q9"] == bad).sum()


@pytest.mark.parametrize(
    "code",
    [
        *("9", "77", "6666", "UNK", "NASK", "NI", "NO_ANSWER_SELECTED", "Prefer not to say"),
        *("I'd rather not say", "Keine Angabe", "Je préfère ne pas répondre", "NS/NC", "N/A"),
        *("Prefiro não responder", "Preferisco non rispondere", "Zeg ik liever niet"),
        *("Odmowa odpowiedzi", "Vill inte svara", "Don't know/Refused (VOL.)", "99. Refused"),
    ],
)
def test_codes_of_other_tools_and_languages_are_kept_and_never_given(code):
    table = hide(BASE.with_columns(trust=chosen([*"123", code])), 0.3)
    found = drawn(table)
    assert fills(found, "trust") == set("123") and repr(code) in found.said
    assert (found.table["trust"] == code).sum() == (table["trust"] == code).sum()


@pytest.mark.parametrize(
    "answers",
    [
        ["0", "1", "2", "3", "4", "5", "7"],
        ["1", "3", "5", "7", "9"],
        ["NC", "NY", "TX"],
        ["Loan granted", "Loan was refused", "Refuse collection"],
        ["1", "2", "Don't know"],
    ],
    ids=str,
)
def test_answers_that_only_resemble_codes_are_given(answers):
    assert fills(drawn(hide(BASE.with_columns(q9=chosen(answers)), 0.3)), "q9") == set(answers)


def test_a_code_that_keeps_one_label_across_questions_is_known_in_any_language():
    frame = hide(BASE.with_columns(**{f"v{n}": chosen([1.0, 2.0, 99.0], n) for n in range(3)}), 0.3)
    labels = {f"v{n}": {1: f"a{n}", 2: f"b{n}", 99: "Svaraði ekki"} for n in range(3)}
    pyreadstat.write_sav(frame, "in.sav", variable_value_labels=labels)
    direct.fill(Path("in.sav"), Path("out.csv"), Settings(fill="draw", method="mode"))
    assert "99" not in read("out.flags.csv")["value"]


@pytest.mark.parametrize("missing", [(), ("-99",)])
def test_na_is_judged_column_by_column(missing, cli):
    as_r_writes = hide(BASE.with_columns(age=chosen(range(18, 80))), 0.1).cast(str).fill_null("NA")
    table = as_r_writes.with_columns(
        country=chosen(["NA", "ZA", "BW"]).set(pl.Series(np.arange(ROWS) % 8 == 0), None),
        parking=chosen(["Good", "Fair", "Poor", "N/A"], 1),
    )
    found = clean(table, method="mode", fill="draw", missing=missing)
    assert not found.table.select(pl.col("q0", "q1", "age") == "NA").to_numpy().any()
    assert found.table["parking"].equals(table["parking"])
    assert found.table.update(table["id", "country"]).equals(found.table)
    assert fills(found, "country") == {"NA", "ZA", "BW"} and len(fills(found, "age")) > 5
    assert found.flags.filter(question="country").height == ROWS // 8
    cli("codebook", "in.csv", "-o", "draft.toml")
    assert drawn(table, Path("draft.toml").read_text()).table.equals(found.table)


@pytest.mark.parametrize("typed", [["NA", "Na"], ["NA", "n/a", "Null"]])
def test_a_placeholder_in_several_spellings_was_typed_and_is_never_overwritten(typed):
    table = BASE.with_columns(
        tool=chosen(["a", "b", "c"] * 5 + typed), host=chosen(["x", "y"] * 9 + typed, 1)
    )
    assert drawn(table).table.equals(read("in.csv"))


def test_a_last_row_that_counts_the_answers_neither_gives_nor_receives():
    table = hide(BASE, 0.1).with_columns(id=pl.int_range(ROWS).cast(pl.String) + "x", other="q0")
    counts = table.select(pl.lit(None, pl.String).alias("id"), pl.col("q0", "q1").count().cast(str))
    found = drawn(pl.concat([table, counts], how="diagonal"))
    assert found.table.row(-1) == read("in.csv").row(-1) and "looks like totals" in found.said


def test_a_draft_passes_its_own_check(cli):
    mixes = chosen(["Tea, Milk", "tea", "Milk, Juice", "Juice", "Tea", "Juice, Tea"])
    amounts = pl.Series(range(0, 3 * ROWS, 3)).cast(str).scatter([3, 9], "about ten")
    BASE.with_columns(drinks=mixes, amount=amounts).write_csv("in.csv")
    cli("codebook", "in.csv", "-o", "draft.toml")
    assert "No problem found" in cli("check", "in.csv", "--codebook", "draft.toml").out


@pytest.mark.parametrize("formula", ["=1+1", "@SUM(A1:A2)", "+cmd|' /C calc'!A0", "-2+3"])
def test_a_formula_is_never_given_and_is_inert_in_a_table_that_jaccal_composes(formula, cli):
    shops = hide(pl.DataFrame({formula: chosen([formula, "-1 year", "+", "Aldi"])}))
    table = BASE.hstack(shops).with_columns(id=pl.format("=B{}", pl.int_range(ROWS)))
    found = drawn(table)
    assert (found.table[formula] == formula).sum() == (table[formula] == formula).sum()
    assert fills(found, f"'{formula}") == {"-1 year", "+", "Aldi"}
    assert found.table["id"].equals(table["id"]) and found.flags["id"].str.starts_with("'=").all()
    cli("similarity", "in.csv", "-o", "near.csv", "--direct")
    assert read("near.csv").columns[1] == read("near.csv")["id"][0] == "'=B0"


def smokers(skip, others=()):
    """Only smokers are asked how many, and only those who smoke 20 whether they tried to stop."""
    return repeated(
        "area,smokes,cigarettes,tried",
        *(
            group
            for area in ("north", "south")
            for group in (
                (100, f"{area},no,{skip},{skip}"),
                *((15, f"{area},yes,{count},{skip}") for count in (3, 5, 10)),
                *((20, f"{area},yes,20,{tried}") for tried in (1, 2)),
            )
        ),
        *others,
    )


@pytest.mark.parametrize("fill", ["best", "draw"])
@pytest.mark.parametrize("skip", ["-1", "999", "Not applicable"])
def test_a_code_that_a_filter_explains_is_a_skip_and_no_blank_behind_that_filter_is_filled(
    skip, fill
):
    broke_off = [(1, "north,no,,"), (1, "north,yes,5,"), (1, "north,yes,,"), (40, "south,,,")]
    table = clean(smokers(skip, broke_off), fill=fill).table
    assert table[:370].equals(read(write("in.csv", smokers(skip))))
    for _, _, smokes, cigarettes, tried in table[370:].iter_rows():
        assert smokes in ("yes", "no")
        assert cigarettes in ({"3", "5", "10", "20"} if smokes == "yes" else {None})
        assert tried in ({"1", "2"} if cigarettes == "20" else {None})


def test_a_code_that_no_filter_explains_is_no_skip():
    rows = [
        (n, f"{s},{c}") for s in ("yes", "no") for n, c in ((40, 1), (40, 2), (30, -9), (5, ""))
    ]
    table = clean(repeated("smokes,mood", *rows)).table
    assert table["mood"].null_count() == 0
    assert (table["mood"] == "-9").sum() == 60


def test_a_wave_takes_the_filter_that_the_donors_codes_showed():
    imputer = JaccardImputer(skips="leave").fit(read(write("donors.csv", smokers("-1"))))
    wave = read(write("wave.csv", repeated("area,smokes,cigarettes,tried", (1, "north,no,,"))))
    assert imputer.transform(wave).row(0)[3:] == (None, None)
