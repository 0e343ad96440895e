"""What cells mean: routing, classes, links, multi-selects, and what is no question at all."""

import numpy as np
import polars as pl
import pytest

from jaccal import CalibratedJaccard, InputError
from jaccal.hotdeck.methods import METHODS
from support import COMMUTE, COMMUTE_BOOK, clean, hide, read, repeated, survey

pytestmark = pytest.mark.parametrize("fill", ["best", "draw"])
FUEL = '[questions.fuel]\nasked_if = { car = ["yes"] }\n'


@pytest.mark.parametrize("method", METHODS)
def test_routing_is_followed_through_a_filled_gate(method, fill):
    text = repeated(
        "area,car,fuel",
        *[(1, row) for row in ("town,no,", "farm,yes,", "town,,", "farm,,", "town,,diesel")],
        *[(20, "town,no,"), (20, "farm,yes,petrol")],
    )
    found = clean(text, FUEL, method=method, fill=fill)
    rows = found.table.select("car", "fuel").rows()
    assert rows[0] == ("no", None) and "1" not in found.flags["id"]
    assert rows[1][1] is not None
    assert rows[4] == ("yes", "diesel") and found.status(5, "car") == "deduced"
    for number in (3, 4):
        car, fuel = rows[number - 1]
        assert (fuel is None) == (car == "no")
        assert found.status(number, "fuel") == ("not_applicable" if car == "no" else "imputed")


def test_deduction_climbs_a_chain_of_gates(fill):
    book = FUEL + '[questions.plug]\nasked_if = { fuel = ["electric"] }\n'
    text = repeated(
        "plug,fuel,car", (1, "home,,"), (30, ",,no"), (9, ",petrol,yes"), (1, "street,electric,yes")
    )
    found = clean(text, book, fill=fill)
    assert found.table.row(0) == ("1", "home", "electric", "yes")
    assert [found.status(1, name) for name in ("car", "fuel")] == ["deduced"] * 2


def test_any_of_several_conditions_and_a_range_of_numbers(fill):
    book = '[questions.job]\nasked_if = [{ age = { min = 18, max = 64 } }, { works = "yes" }]'
    rows = [(1, f"{age},no,{'clerk' if 18 <= age <= 64 else ''}") for age in range(5, 90)]
    asked = ["17,no,", "18,no,", "64,no,", "65,no,", "70,yes,", ",no,clerk"]
    table = clean(
        repeated("age,works,job", *[(1, row) for row in asked], *rows), book, fill=fill
    ).table
    assert table["job"][:5].to_list() == [None, "clerk", "clerk", None, "clerk"]
    assert 18 <= int(table["age"][5]) <= 64


def test_a_gate_that_stays_blank_leaves_its_follow_up(fill):
    text = repeated("area,car,fuel", (1, "farm,,"), (9, "farm,yes,petrol"))
    found = clean(text, FUEL + "[questions.car]\nimpute = false", fill=fill)
    assert [found.status(1, name) for name in ("car", "fuel")] == ["not_imputed", "gate_unknown"]


def test_a_routing_cycle_is_a_codebook_error(fill):
    with pytest.raises(InputError, match="circle"):
        clean(
            repeated("car,fuel", (3, "yes,petrol")),
            FUEL + '[questions.car]\nasked_if = { fuel = "petrol" }',
            fill=fill,
        )


def test_an_answer_against_its_gate_is_kept_reported_and_not_donated(fill):
    found = clean(
        repeated("car,fuel", (30, "no,diesel"), (1, "yes,petrol"), (20, "yes,")), FUEL, fill=fill
    )
    assert found.table["fuel"].to_list() == ["diesel"] * 30 + ["petrol"] * 21
    assert "lines 2, 3, 4, 5, 6 and 25 more, column 'fuel': Answered although" in found.said


def test_a_shared_skip_does_not_make_two_people_alike(fill):
    section = {f"s{i}": [None, None, "x"] for i in range(20)}
    frame = pl.DataFrame(
        {"gate": ["no", "no", "yes"], "a": list("pqp"), "b": list("pqq"), **section}
    )
    book = {"questions": {name: {"asked_if": {"gate": ["yes"]}} for name in section}}
    assert CalibratedJaccard(codebook=book).fit_transform(frame)[0, 1] == pytest.approx(
        1 / 5, abs=1e-4
    )


@pytest.mark.parametrize("method", METHODS)
def test_equally_near_donors_give_their_shares_whatever_the_order(method, fill):
    text = repeated("same,mode", (70, "s,bus"), (30, "s,tram"), (100, "s,"))
    found = clean(text, method=method, fill=fill).table
    assert (found["mode"][100:] == "bus").sum() == pytest.approx(
        70 if fill == "draw" else 100, abs=4
    )
    shuffled = read("in.csv").sample(fraction=1, shuffle=True, seed=0)
    assert clean(shuffled, method=method, fill=fill).table.sort("id").equals(found.sort("id"))


@pytest.mark.parametrize("method", METHODS)
def test_weights_bear_on_draws_and_on_reported_shares(method, fill):
    gaps = (280, "1,s,"), (120, "7,s,")
    text = repeated("w,same,mode", (70, "1,s,bus"), (30, "7,s,tram"), *gaps)
    found = clean(text, 'weight = "w"', method=method, fill=fill, skips="fill")
    filled = found.table[100:]
    share = np.average(filled["mode"] == "bus", weights=filled["w"].cast(float))
    assert share == pytest.approx(0.25 if fill == "draw" else 1, abs=0.06)
    assert found.summary.questions[-1].before == pytest.approx([0.25, 0.75])


def test_fills_are_unbiased_when_the_heavily_weighted_answer_less(fill):
    answered = (180, "1,s,bus"), (20, "1,s,tram"), (4, "5,s,bus"), (36, "5,s,tram")
    found = clean(repeated("w,same,mode", *answered, (160, "5,s,")), 'weight = "w"', fill=fill)
    share = (found.table["mode"][240:] == "bus").mean()
    assert share == pytest.approx(0.1 if fill == "draw" else 1, abs=0.03)


@pytest.mark.parametrize("bystanders", [0, 60])
def test_a_thin_overlap_counts_for_less(bystanders, fill):
    header = ",".join([*(f"q{i}" for i in range(10)), "wanted"])
    random = np.random.default_rng(0)
    others = [(1, ",".join([*random.choice(list("abc"), 10), ""])) for _ in range(bystanders)]
    text = repeated(
        header, (1, "a," * 10), (1, "a," + "," * 9 + "thin"), (1, "a," * 9 + "b,thick"), *others
    )
    value, chance = (
        clean(text, fill=fill, skips="fill")
        .flags.filter(id="1")
        .select("value", "probability")
        .row(0)
    )
    assert (value == "thick") == (float(chance) > 0.5)


@pytest.mark.parametrize("kind", ["ordinal", "numeric"])
@pytest.mark.parametrize("method", METHODS)
def test_between_codes_1_and_3_there_is_no_2(kind, method, fill):
    book = f'[questions.code]\nkind = "{kind}"\nlevels = [1, 2, 3]'
    found = clean(
        repeated("same,code", (10, "s,1"), (10, "s,3"), (20, "s,")), book, method=method, fill=fill
    )
    assert set(found.table["code"]) == {"1", "3"}


def test_a_column_that_nobody_answered_stays_with_the_reason(fill):
    found = clean(repeated("a,b,void", (5, "x,y,"), (1, "x,,")), fill=fill)
    assert found.table["void"].null_count() == 6
    assert (found.status(1, "void"), found.status(6, "b")) == ("no_donor", "imputed")


@pytest.mark.slow_after(4)
@pytest.mark.parametrize("method", METHODS)
def test_classes_bind_donors_and_widen_only_if_asked(method, fill):
    text = repeated(
        "region,a,mode", (1, "north,x,"), (1, "south,x,"), (2, "north,y,bus"), (30, "east,x,tram")
    )
    options = {"method": method, "fill": fill}
    found = clean(text, 'classes = ["region"]', **options)
    assert found.table["mode"][:2].to_list() == ["bus", None]
    assert found.status(2, "mode") == "no_donor"
    assert (
        clean(text, 'classes = ["region"]\nmin_donors = 3', **options).status(1, "mode")
        == "too_few_donors"
    )
    wide = clean(text, 'classes = ["region"]\nwiden_classes = true', **options)
    assert [wide.status(row, "mode") for row in (1, 2)] == ["imputed", "wider_class"]


def test_a_missing_class_is_filled_first(fill):
    text = repeated("mode,region,same", (40, ",,s"), (10, "bus,north,s"), (10, "tram,east,s"))
    pairs = clean(text, 'classes = ["region"]', method="mode", fill=fill).table.select(
        "mode", "region"
    )
    assert set(pairs.rows()) == {("bus", "north"), ("tram", "east")}


def test_no_donor_gives_more_than_the_cap(fill):
    found = clean(
        repeated("a,b", (1, "x,p"), (2, "y,q"), (8, "x,")), "max_donor_uses = 2", fill=fill
    )
    assert sorted(found.table["b"][3:].fill_null("-")) == [*"--ppqqqq"]
    assert found.summary.statuses == {"imputed": 6, "donors_used_up": 2}


def test_a_respondent_with_no_answer_gets_the_shares_or_is_left(fill):
    text = repeated("a,b", (1, ","), (30, "x,p"), (10, "y,q"))
    found = clean(text, fill=fill, blank_respondents="fill")
    assert found.status(1, "a") == found.status(1, "b") == "no_evidence"
    assert found.flags["probability"][0] in ("0.75", "0.25")
    left = clean(text, fill=fill)
    assert left.table.row(0) == ("1", None, None) and left.status(1, "a") == "blank_respondent"


@pytest.mark.parametrize("method", METHODS)
def test_linked_gaps_share_one_donor(method, fill):
    donors = [(1, f"s,own,mortgage,{100 + i}") for i in range(25)] + [
        (1, f"s,rent,rent,{200 + i}") for i in range(24)
    ]
    text = repeated("same,tenure,payment,amount", *donors, (9, "s,own,,"), (40, "s,,,"))
    found = clean(text, 'linked = [["tenure", "payment", "amount"]]', method=method, fill=fill)
    groups = found.table.select("tenure", "payment", "amount").rows()
    assert set(groups[49:]) <= set(groups[:49])


def test_a_forbidden_combination_is_never_made(fill):
    book = '[[forbidden]]\nage = ["child"]\nmarital = ["widowed", "divorced"]'
    rows = [(1, "child,"), (1, ",widowed"), (20, "adult,widowed"), (30, "child,divorced")]
    found = clean(repeated("age,marital", *rows), book, fill=fill)
    assert found.status(1, "marital") == "no_valid_value"
    assert found.table["age"][1] == "adult"
    assert "forbidden together" in found.said
    assert (
        clean(repeated("age,marital", *rows, (1, "adult,single")), book, fill=fill).table[
            "marital"
        ][0]
        == "single"
    )


def test_kinds_of_missing(fill):
    book = "missing = [9]\nnot_applicable = [7, 8]\n[questions.own]\nmissing = []"
    text = repeated("q,own", *[(1, f"{code},9") for code in ("1", "7", "8", "9", "")], (9, "7,1"))
    table = clean(text, book, fill=fill).table
    assert table["q"][:5].to_list() == ["1", "7", "8", "1", "1"]
    assert table["own"][:5].to_list() == ["9"] * 5


def test_joined_choices_are_sets_matched_against_the_levels(fill):
    def similarity(cells, **spec):
        book = {"questions": {"x0": {"kind": "multi", **spec}}}
        return CalibratedJaccard(codebook=book).fit_transform([[cell] for cell in cells])[0]

    assert similarity(["1,2", "12", "2,1", "1"], separator=",") == pytest.approx(
        [1, 0, 1, 0.5], abs=1e-3
    )
    drinks = ["Tea, Milk, warm", "Milk, warm", "Tea", "Milk"]
    found = similarity(drinks, separator=", ", levels=["Tea", "Milk", "Milk, warm"])
    assert found == pytest.approx([1, 0.5, 0.5, 0], abs=1e-3)


def test_unticked_boxes_are_none_or_a_gap_or_routed_past(fill):
    text = repeated(
        "home,pet___1,pet___2", (1, "yes,0,0"), (1, "no,0,0"), (1, "yes,,"), (20, "yes,1,0")
    )
    assert clean(text, fill=fill).table.rows()[0] == ("1", "yes", "0", "0")
    book = '[questions.pet]\ncolumns = ["pet___1", "pet___2"]\n'
    book += 'none_ticked = "gap"\nasked_if = { home = "yes" }'
    found = clean(text, book, fill=fill)
    assert found.table.drop("id", "home").rows()[:3] == [("1", "0"), ("0", "0"), ("1", "0")]
    assert found.flags.select("id", "question").rows() == [("1", "pet"), ("3", "pet")]


def test_a_question_weighs_no_more_for_having_many_options(fill):
    boxes = {f"pet___{i}": [1, 1] for i in range(16)}
    similarity = CalibratedJaccard().fit_transform(pl.DataFrame({"a": ["x", "y"], **boxes}))
    assert similarity[0, 1] == pytest.approx(1 / 3, abs=1e-3)


def test_a_flag_is_one_bit_of_a_set(fill):
    similarity = CalibratedJaccard(kind="flag").fit_transform([[1, 1, 0, 0, 0], [1, 0, 1, 0, 0]])
    assert similarity[0, 1] == pytest.approx(1 / 3, abs=1e-3)


def test_ids_moments_free_text_and_addresses_pass_through(fill):
    masked, rows = hide(survey(60)), range(60)
    extras = {
        "panel_id": [f"P{i}" for i in rows],
        "submitted": [f"2026-03-{i % 3 + 1:02} 10:00" for i in rows],
        "remark": [f"Some words of my own, number {i}" for i in rows],
        "contact": [f"someone{i}@example.org" for i in rows],
    }
    extras = hide(pl.DataFrame(extras)).with_columns(w=pl.lit("1"))
    found = clean(masked.hstack(extras), 'weight = "w"', fill=fill)
    assert found.table.select(extras.columns).equals(extras)
    assert found.table.select(masked.columns).equals(clean(masked, fill=fill).table)


def test_a_weight_is_never_guessed(fill):
    kilograms = pl.Series("weight", [None, *(str(50 + i / 2) for i in range(59))])
    found = clean(survey(60).with_columns(kilograms), fill=fill)
    assert found.summary.guessed["weight"] == "numeric"
    assert found.table["weight"][0] in kilograms


def test_duplicate_ids_are_named_with_their_lines(fill):
    with pytest.raises(InputError, match=r"'a' \(lines 2, 5\), 'b' \(lines 3, 6\)"):
        clean("who,q\na,1\nb,1\nc,\na,2\nb,2\n", id="who", fill=fill)


def test_blanks_that_look_like_routing_are_named_and_random_ones_are_not(fill):
    (left,) = clean(read(COMMUTE), fill=fill).summary.left_because
    assert (left.reason, left.example) == (
        "not asked",
        "'fuel': Nobody answers it if 'car' is 'No'.",
    )
    assert not clean(read(COMMUTE), COMMUTE_BOOK.read_text(), fill=fill).summary.decisions
    assert not clean(hide(survey(200, 20), 0.5), fill=fill, method="mode").summary.decisions


@pytest.mark.parametrize(("first", "is_left"), [(2, True), (4, False)], ids=["ballot", "break-off"])
def test_a_block_that_the_same_people_skip_is_left_though_its_gate_is_absent(fill, first, is_left):
    table = survey(200, 6)
    names = [name for name in table.columns if name != "id"][first : first + 2]
    masked = table.with_columns(pl.when(pl.int_range(200) % 3 > 0).then(pl.col(n)) for n in names)
    statuses = clean(masked, fill=fill, method="mode").summary.statuses
    assert statuses == {"likely_skipped" if is_left else "imputed": 134}


def test_a_linked_block_is_filled(fill):
    table = survey(200, 6)
    names = [name for name in table.columns if name != "id"][2:4]
    masked = table.with_columns(pl.when(pl.int_range(200) % 3 > 0).then(pl.col(n)) for n in names)
    assert clean(masked, f"linked = [{names}]", fill=fill).summary.statuses == {"imputed": 134}


def test_a_question_that_nobody_answered_is_warned_of(fill):
    table = survey(30, 3).with_columns(empty=pl.lit(None, pl.String))
    assert "Nobody answered 'empty'" in clean(table, fill=fill, method="mode").said


def test_a_gap_among_those_to_whom_a_question_does_not_apply_gets_the_files_own_words_for_that(
    fill,
):
    table = repeated(
        "age,union",
        (100, "child,Not in universe"),
        (90, "adult,No"),
        (60, "adult,Yes"),
        *[(10, f"{age},") for age in ("child", "adult")],
    )
    fills = clean(table, fill=fill).table[250:]
    assert set(fills.filter(age="child")["union"]) == {"Not in universe"}
    assert set(fills.filter(age="adult")["union"]) <= {"No", "Yes"}
