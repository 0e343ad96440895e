"""Pooled estimates are R's. `from_r.csv` is what `pooled.R` made of `long.csv`."""

import json
import re
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf

import jaccal
from jaccal import InputError
from jaccal.analysis.questions import pool_one
from jaccal.analysis.reading import Source
from jaccal.codebook.codebook import Codebook
from jaccal.formats.files import read_table
from support import COMMUTE, COMMUTE_BOOK, DESIGN, clean, cluster_sample, read, run_r, write

HERE = Path(__file__).parent
LONG = HERE / "long.csv"
DESIGNS = {
    "plain": {},
    "weights": {"weight": "w"},
    "strata": {"weight": "w", "strata": "stratum"},
    "psus": {"weight": "w", "psu": "psu"},
    "all": {"weight": "w", "strata": "stratum", "psu": "psu"},
}
FIGURES = ["estimate", "standard_error"]
pytestmark = pytest.mark.filterwarnings("ignore:Up to")


@pytest.fixture(scope="module", params=["stored", pytest.param("live", marks=pytest.mark.slow)])
def files_of_r(request, tmp_path_factory):
    if request.param == "stored":
        return LONG, HERE / "from_r.csv"
    with chdir(folder := tmp_path_factory.mktemp("r")):
        clean(cluster_sample(1), DESIGN, imputations=4, imputations_for="mice")
        run_r(HERE / "pooled.R", "out.csv", "r.csv")
    return folder / "out.csv", folder / "r.csv"


@pytest.fixture
def from_r(files_of_r):
    """A file in mice's layout, and R's figures for it by name."""
    long, figures = files_of_r
    found = pl.read_csv(figures).partition_by("name", as_dict=True)
    return long, {name.strip(): rows for (name,), rows in found.items()}


def models(long):
    copies = pd.read_csv(long).groupby(".imp")
    return [smf.ols("income ~ age + sex", copy).fit() for number, copy in copies if number]


def test_a_regression_is_pooled_as_mice_does(from_r):
    long, expected = from_r
    fits = models(long)
    found = jaccal.pool(fits)[[0, 2, 1]]
    assert found["term"].to_list() == ["Intercept", "age", "sex[T.m]"]
    np.testing.assert_allclose(
        found[[*FIGURES, "degrees_of_freedom"]], expected["regression"][:, 1:], rtol=1e-7
    )
    arrays = np.array([[fit.params, fit.bse**2] for fit in fits]).transpose(1, 0, 2)
    assert (
        jaccal.pool(*arrays, degrees_of_freedom=117)
        .drop("term")[[0, 2, 1]]
        .equals(found.drop("term"))
    )


@pytest.mark.parametrize("name", DESIGNS)
def test_shares_and_means_are_those_of_survey_and_mitools(from_r, name, cli):
    (long, expected), design = from_r, DESIGNS[name]
    flags = [word for key, column in design.items() for word in (f"--{key}", column)]
    for by, questions in (None, ["income", "smokes", "brand"]), ("smokes", ["income", "brand"]):
        cli("pool", long, *questions, *flags, *["--by", by] * bool(by), "-o", "pooled.parquet")
        found = pl.read_parquet("pooled.parquet")
        for (question, group), rows in found.partition_by(
            "question", "group", as_dict=True
        ).items():
            theirs = expected.pop(f"{name} {question} {group or ''}".strip())
            np.testing.assert_allclose(rows[FIGURES], theirs[FIGURES], atol=1e-9)
        frame = pl.read_csv(long)
        means = jaccal.pool_means(frame, "income", by=by, **design)
        shares = jaccal.pool_shares(frame, "brand", by=by, **design)
        assert means["mean"].equals(found.filter(question="income")["estimate"])
        assert shares["upper"].equals(found.filter(question="brand")["upper"])
    assert not [key for key in expected if key.startswith(name)]


def test_the_command_takes_the_design_and_kinds_from_a_codebook(cli):
    table = pl.read_csv(LONG).with_columns(
        ticks=pl.when(sex="f").then(pl.lit("x;y")).otherwise(pl.lit("y")),
        kids=pl.when(pl.col(".id") < 9).then(pl.lit("Refused")).otherwise(pl.col(".id") % 2),
    )
    more = 'missing = ["Refused"]\nquestions.ticks = { separator = ";", levels = ["y", "x"] }'
    words = ["pool", write("long.csv", table), "--codebook", write("book.toml", DESIGN + more)]
    said = cli(*words, "ticks", "kids", "income", "-o", "pooled.csv")
    assert "with weight 'w', strata 'stratum', psu 'psu'" in said.out
    found = read("pooled.csv")
    assert found.columns == [
        *("question", "group", "level", *FIGURES, "lower", "upper"),
        *("degrees_of_freedom", "missing_information"),
    ]
    assert found["level"].to_list() == ["y", "x", "0", "1", None]
    (mean,) = json.loads(cli(*words, "kids", "--means", "--json").out)
    assert mean["estimate"] == pytest.approx(float(found["estimate"][3]))


@pytest.mark.parametrize(("output", "program"), [("coded.sav", "spss"), ("coded.dta", "stata")])
def test_a_coded_file_and_one_in_words_give_the_same_ticks_and_mean_of_a_scale(
    cli, output, program
):
    book = ["--codebook", COMMUTE_BOOK]
    words = ["impute", COMMUTE, *book, "--direct", "--method", "mode", "--imputations", 2]
    cli(*words, "-o", "words.csv")
    cli(*words, "-o", output, "--coded", "--imputations-for", program)
    for asked in (["modes"], ["satisfaction", "--means"]):
        plain, coded = (cli("pool", f, *asked, *book, "--json") for f in ("words.csv", output))
        for ours, theirs in zip(json.loads(plain.out), json.loads(coded.out), strict=True):
            assert ours == pytest.approx(theirs)
    assert "from 1 for 'Very dissatisfied' to 5 for 'Very satisfied'" in plain.err
    assert "counts its levels" not in coded.err


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda t: t.filter(pl.col(".imp") == 0), "holds no imputation"),
        (lambda t: t[:-1], "unequal lengths, from 119 to 120"),
        (lambda t: t.with_columns(w=pl.when(pl.col("id") > 0).then("w")), "'w' is missing"),
        (lambda t: t.with_columns(w=pl.col("w") - 2), "'w' is negative on lines"),
        (lambda t: t.with_columns(psu=pl.when(pl.col("id") > 0).then("psu")), "'psu' is blank"),
        (lambda t: t.filter((pl.col("psu") == 0) | (pl.col("stratum") > 0)), "one PSU .*: '0'"),
        (lambda t: t.rename({"income": "incme"}), "no column 'income'. Did you mean"),
    ],
)
def test_a_file_that_cannot_be_pooled_gets_the_cause(cli, change, said):
    words = "pool", write("long.csv", change(pl.read_csv(LONG))), "income"
    assert re.search(said, cli(*words, "--codebook", write("book.toml", DESIGN), status=2).err)


def test_a_frame_needs_two_imputations():
    long = pl.read_csv(LONG)
    for table in long.filter(pl.col(".imp") == 1).drop(".imp"), long.filter(pl.col(".imp") < 2):
        with pytest.raises(InputError, match=r"is not multiply imputed.* at least 2 imputations"):
            jaccal.pool_means(table, "income")


def test_rounding_is_no_missing_information():
    assert jaccal.pool([1.0, 1 + 2e-16, 1.0], [1e-34] * 3)["missing_information"].item() == 0


def test_it_says_when_more_imputations_are_needed():
    with pytest.warns(UserWarning, match="Up to 87% .* with 3 imputations .* Use about 152"):
        assert jaccal.pool([1, 2, 3], [1, 1, 1])["degrees_of_freedom"].item() == pytest.approx(
            6.125
        )
    with pytest.raises(InputError, match="not in every one"):
        jaccal.pool([{"a": 1}, {"b": 1}], [{"a": 1}, {"b": 1}])
    with pytest.raises(InputError, match="same shape"):
        jaccal.pool([[1, 2], [1, 2]], [1, 1])


def test_draws_keep_a_clusters_members_alike_and_the_design_is_never_filled():
    table = cluster_sample()
    means = pl.col("income").mean().over("stratum", "psu")

    def distance(book, **fill):
        found = clean(table, book, **fill).table["income"].cast(float)
        copies = pl.concat(
            [table.select(own=means, gap=pl.col("income").is_null())] * (len(found) // 120)
        )
        return ((found - copies["own"]).filter(copies["gap"]) ** 2).mean() ** 0.5

    without = "questions.stratum.kind = 'ignore'\nquestions.psu.kind = 'ignore'"
    for fill in {"imputations": 5}, {"fill": "best"}:
        assert distance(DESIGN, **fill) < 0.85 * distance(without, **fill)
    table[3, "psu"] = None
    with pytest.raises(InputError, match="line 5, column 'psu': It is blank"):
        clean(table, DESIGN)


@pytest.mark.filterwarnings("ignore:Up to")
def test_a_cluster_robust_fit_has_the_freedom_of_its_clusters():
    import statsmodels.api as sm

    random, groups = np.random.default_rng(0), np.arange(600) % 6
    y = random.normal(size=6)[groups] + random.normal(size=600)
    copies = (y + random.normal(0, 0.1, 600) for _ in range(5))
    how = {"cov_type": "cluster", "cov_kwds": {"groups": groups}, "use_t": True}
    fits = [sm.OLS(copy, np.ones(600)).fit(**how) for copy in copies]
    pooled = jaccal.pool(fits)
    assert pooled["degrees_of_freedom"].item() <= 5
    assert (pooled["upper"] - pooled["lower"]).item() >= np.ptp(fits[0].conf_int())


@pytest.mark.slow
def test_a_joint_test_is_mices_and_a_difference_is_surveys():
    clean(cluster_sample(1), DESIGN, imputations=5, imputations_for="mice")
    run_r(HERE / "joint.R", long := Path("out.csv"), "r.txt")
    statistic, first, second, chance, increase, *difference = np.loadtxt("r.txt")
    tested = jaccal.pool(models(long), joint=["age", "sex"])
    assert tested.row(0)[1:] == pytest.approx(
        (statistic, first, second, increase, chance), rel=1e-6
    )
    pooled = pool_one(
        Source(read_table(long), Codebook(**DESIGNS["all"])), "income", None, "sex"
    ).estimates
    assert pooled.select(FIGURES).row(0) == pytest.approx(difference, rel=1e-6)


def test_a_joint_test_of_one_term_is_its_t_test_and_takes_arrays():
    fits = models(LONG)
    one, alone = jaccal.pool(fits, joint="age"), jaccal.pool(fits).filter(term="age")
    assert one["statistic"][0] == pytest.approx(
        (alone["estimate"] / alone["standard_error"])[0] ** 2
    )
    crossed = [smf.ols("income ~ age * C(sex)", fit.model.data.frame).fit() for fit in fits]
    assert jaccal.pool(crossed, joint=["sex", "sex:age"])["terms"][0].count("[T.m]") == 2
    arrays = [f.params.to_numpy() for f in fits], [f.cov_params().to_numpy() for f in fits]
    from_arrays = jaccal.pool(*arrays, joint=[2], degrees_of_freedom=fits[0].df_resid)
    assert from_arrays.drop("terms").equals(one.drop("terms"))
    with pytest.raises(InputError, match="no term 'aeg'"):
        jaccal.pool(fits, joint="aeg")
    with pytest.raises(InputError, match="covariance matrix"):
        jaccal.pool(arrays[0], [f.bse.to_numpy() ** 2 for f in fits], joint=[1, 2])


def test_an_interval_stays_finite_where_nearly_all_the_information_is_missing():
    pooled = jaccal.pool([150, 200, 160, 190, 175], [0.5] * 5, degrees_of_freedom=5)
    assert pooled["missing_information"][0] > 0.99
    assert pooled["upper"][0] - 175 < 30 * pooled["standard_error"][0]
