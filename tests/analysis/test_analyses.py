"""The codebook's `analyses`: draws keep their terms, whichever question has the gaps."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

from jaccal import InputError
from jaccal.codebook.analyses import parse
from support import clean, write

ROWS = 2500


def sample(rows=ROWS):
    random = np.random.default_rng(0)
    x, z, noise = random.standard_normal((3, rows))
    is_b = random.random(rows) < 0.5
    columns = {
        "x": x,
        "z": z,
        "product": x + x * z + noise,
        "curve": 0.8 * x**2 + random.standard_normal(rows),
        "slopes": np.where(is_b, x, -x) + random.standard_normal(rows),
    }
    table = pl.DataFrame(columns).select(pl.all().round(3))
    event = 1 * (random.random(rows) < expit(1.2 * x * z))
    return table.with_columns(group=np.where(is_b, "b", "a"), event=event)


def hidden(table, *names):
    random = np.random.default_rng(1)
    gaps = (table[name].set(pl.Series(random.random(table.height) < 0.35), None) for name in names)
    return table.with_columns(gaps)


@pytest.mark.slow_after(3)
@pytest.mark.parametrize(
    ("formula", "columns", "gaps"),
    [
        ("product ~ x * z", "product x z", "x"),
        ("product ~ x * z", "product x z", "x z product"),
        ("curve ~ x + I(x ** 2)", "curve x z", "x"),
        ("slopes ~ group * x", "slopes group x", "group"),
        ("event ~ x * z", "event x z", "z"),
        ("event ~ x * z", "event x z", "event"),
    ],
)
@pytest.mark.parametrize(
    "how", [{}, pytest.param({"imputations": 3}, marks=pytest.mark.slow)], ids=str
)
def test_the_last_term_keeps_its_size(formula, columns, gaps, how):
    truth = sample().select(columns.split())
    book = f'skips = "fill"\nanalyses = ["{formula}"]'
    clean(hidden(truth, *gaps.split()), book, blank_respondents="fill", **how)

    def size(table):
        model = smf.logit if formula.startswith("event") else smf.ols
        return (
            model(formula, pd.DataFrame(table.to_dict(as_series=False))).fit(disp=0).params.iloc[-1]
        )

    assert size(pl.read_csv("out.csv")) / size(truth) == pytest.approx(1, abs=0.09)


def test_two_analyses_hold_at_once_beside_routing_words_and_a_saved_model():
    truth = sample().select("product", "curve", "x", "z", "group")
    table = hidden(truth, "x").with_columns(
        pl.when(pl.int_range(ROWS) % 25 == 0)
        .then(pl.lit("not sure"))
        .otherwise(pl.col("z").cast(str))
        .alias("z"),
        pl.when(pl.col("group") == "a").then("curve"),
    )
    book = 'analyses = ["product ~ x * z", "curve ~ poly(x, 2)"]\nquestions.z.kind = "numeric"\n'
    clean(table[:1500], book + 'questions.curve.asked_if = { group = "a" }', save_model="m.jaccal")
    filled = clean(table[1500:], model="m.jaccal").table
    assert not filled["x"].has_nulls() and filled["curve"].is_null().equals(filled["group"] == "b")
    frames = [
        own.drop("group").cast(float, strict=False).fill_null(np.nan).to_dict(as_series=False)
        for own in (filled, truth[1500:])
    ]
    for formula in ("product ~ x * z", "curve ~ x + I(x ** 2)"):
        after, before = (
            smf.ols(formula, pd.DataFrame(frame)).fit().params.iloc[-1] for frame in frames
        )
        assert after / before == pytest.approx(1, abs=0.12)


def test_formulas_are_read_as_r_and_statsmodels_write_them():
    formula = parse("np.log(`pay, net`) ~ (wt.loss + C(sex))^2 + I(age^2) + log(Q('a^b') + 1) - 1")
    assert formula.outcome.question == "pay, net"
    terms = [":".join(factor.question for factor in term) for term in formula.terms]
    assert terms == ["wt.loss", "sex", "wt.loss:sex", "age", "a^b"]
    assert formula.terms[3][0].columns(np.array([3.0]), np.ones(1)).tolist() == [[9]]
    ((centred,),) = parse("y ~ abs(scale(x))").terms
    assert centred.columns(np.array([0.0, 5]), np.array([4.0, 1])).tolist() == [[0.5], [2]]
    assert parse("y ~ a + as.factor(b)").is_additive and not formula.is_additive


@pytest.mark.parametrize(
    ("formulas", "said"),
    [
        ("product ~ xx * z", "no question 'xx'"),
        ("product ~ log(x)", "has no value for some answers"),
        ("product ~ sqrt(group)", "holds no numbers"),
        ("product ~ I(x * z)", "one question"),
        ("product ~ bs(x, df=3)", "cannot be kept"),
        ("product ~ __import__('os').getcwd()", "cannot be kept"),
        ("product ~ x + (1 | group)", "formula|cannot be kept|one question"),
        ("product x", "formula|outcome"),
        ("x ~ x + z", "both sides"),
        ("I(-product) ~ x", "must rise"),
        ("x ~ z * product|z ~ x * curve", "predict each other"),
        ("product ~ " + " * ".join(f"v{n}" for n in range(40)), "too long"),
    ],
)
def test_a_formula_that_cannot_be_kept_is_refused(formulas, said):
    listed = [formulas] if "(1" in formulas else formulas.split("|")
    with pytest.raises(InputError, match=said):
        clean(hidden(sample(200), "x"), f"analyses = {json.dumps(listed)}")


def test_a_method_without_equations_cannot_keep_one():
    with pytest.raises(InputError, match="cannot keep"):
        clean(hidden(sample(200), "x"), 'analyses = "product ~ x * z"', method="knn")


@pytest.mark.slow
@pytest.mark.usefixtures("stored")
def test_explain_and_the_report_show_the_terms_and_the_incomplete_cases(cli):
    table = sample(400).select("product", "x", "z").with_row_index("id")
    table = table.with_columns(pl.when((pl.col("z") < 0.5) | (pl.col("id") % 3 > 0)).then("x"))
    book = write("book.toml", 'analyses = ["product ~ x * z"]')
    words = "-o", "out.csv", "--codebook", book, "--report", "page.html", "--json"
    summary = json.loads(cli("impute", write("in.csv", table), *words).out)
    assert {"x:z", "product", "z"} <= {*summary["terms"]["x"]}
    first, means = (
        summary["cases"][0],
        table.group_by(lacks=pl.col("x").is_null()).mean().sort("lacks")["z"],
    )
    assert [first["name"], first["complete"], first["incomplete"]] == [
        "z",
        *map(pytest.approx, means),
    ]
    assert "terms x:z" in cli("explain", table.filter(pl.col("x").is_null())["id"][0], "x").out
    page = Path("page.html").read_text()
    assert "Terms: x:z" in page and "standardised difference" in page and "Bartlett" in page
