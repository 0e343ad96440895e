"""A model as a file, and the waves that follow from it."""

import stat
import zipfile
from collections import Counter
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import polars as pl
import pytest

from jaccal import InputError, JaccardImputer
from jaccal.codebook.codebook import Kind
from jaccal.hotdeck.methods import METHODS
from jaccal.imputation import file, model
from jaccal.models import latent_classes
from jaccal.models.network import Network
from jaccal.survey.kinds import KINDS
from jaccal.survey.kinds.choice import Choice
from support import clean, hide, read, repeated, survey, write

EVERYONE = hide(survey(260, 6).with_columns(size=pl.int_range(260) % 50))
FIRST, LATE = EVERYONE[:160], EVERYONE[160:]
SAVE, LOAD = {"save_model": "a.jaccal"}, {"model": "a.jaccal"}


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("method", METHODS)
def test_a_model_from_other_code_is_fitted_again_and_returning_rows_keep_values(
    method, monkeypatch
):
    first = clean(FIRST, method=method, **SAVE)
    monkeypatch.setattr(model, "FIT_VERSION", 0)
    monkeypatch.setattr(latent_classes, "CLASSES", 5)
    assert file.read(Path("a.jaccal")).tuned.fitted_by[0] == "0"
    later = clean(EVERYONE, **LOAD)
    assert later.table[:160].equals(first.table)
    assert later.summary.method == method and later.summary.filled == later.summary.gaps


def test_the_file_is_json_and_parquet_and_names_no_class():
    clean(FIRST, **SAVE)
    first = Path("a.jaccal").read_bytes()
    clean(FIRST, **SAVE)
    assert Path("a.jaccal").read_bytes() == first
    with zipfile.ZipFile("a.jaccal") as archive:
        assert {Path(name).suffix for name in archive.namelist()} == {".json", ".parquet"}
        body = archive.read("model.json").decode()
    assert not any(name in body for name in ("Survey", "Ensemble", "Tuned", "Auto", "jaccal."))


def test_a_wave_that_names_another_fill_is_filled_afresh():
    text = repeated("same,mode", (70, "s,bus"), (30, "s,tram"), (100, "s,"), (4, ","))
    best = clean(text, **SAVE, fill="best", blank_respondents="fill")
    assert clean(text, **LOAD).flags.equals(best.flags)
    drawn = clean(text, **LOAD, fill="draw", save_model="b.jaccal")
    assert drawn.summary.fill == "draw"
    assert (drawn.table["mode"][100:] == "tram").sum() in (31, 32)  # 30% of 104.
    assert "104 returning respondents were filled afresh" in drawn.said
    unnamed = clean(text, model="b.jaccal", seed=9)
    assert unnamed.summary.fill == "draw" and unnamed.table.equals(drawn.table)
    left = clean(text, model="b.jaccal", blank_respondents="leave")
    assert left.status(204, "mode") == "blank_respondent"
    assert left.table[:200].equals(drawn.table[:200])


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize("options", [{}, {"fill": "draw"}, {"imputations": 2}], ids=str)
def test_waves_together_keep_within_the_cap_on_donors(options, ids):
    def wave(first, count):
        people = pl.DataFrame({"id": range(first, first + count), "group": f"g{first}"})
        return people.with_columns(gift=pl.lit(None, pl.String))

    donors = wave(0, 6).with_columns(gift=pl.format("d{}", "id"))
    tables = [pl.concat([donors, wave(10, 5)]), wave(20, 4), wave(30, 2), wave(40, 5)]
    book, given = 'max_donor_uses = 2\nquestions.gift.kind = "nominal"', Counter()
    for number, table in enumerate(tables):
        source = {"model": f"{number - 1}.jaccal"} if number else {"codebook": book}
        found = clean(
            table if ids else table.drop("id"),
            save_model=f"{number}.jaccal",
            method="mode",
            **source,
            **options,
        )
        given.update(found.flags.drop_nulls("value").select("value", pl.col("^imputation$")).rows())
    assert set(given.values()) == {2} and len(given) == 6 * options.get("imputations", 1)
    assert found.summary.statuses == {"imputed": 1, "donors_used_up": 4}
    # Those who are filled again give their donor back.
    other = {"fill": "best"} if options else {"fill": "draw"}
    assert clean(table if ids else table.drop("id"), model="3.jaccal", **other).summary.filled <= 1
    assert "imputations" in options or read("out.csv")["gift"].count() == 1


def test_a_model_is_as_private_as_its_input():
    write("in.csv", FIRST).chmod(0o600)
    clean(FIRST, method="mode", **SAVE)
    Path("in.csv").chmod(0o644)
    Path("out.csv").unlink()
    clean(LATE, **LOAD)
    JaccardImputer("mode").fit(FIRST).save("deep/b.jaccal")
    modes = {
        stat.S_IMODE(Path(name).stat().st_mode) for name in ("a.jaccal", "out.csv", "deep/b.jaccal")
    }
    assert modes == {0o600}


def test_a_damaged_foreign_or_newer_model_is_refused(cli, monkeypatch):
    def refusal(*words):
        return cli("impute", "in.csv", "-o", "out.csv", "--direct", *words, status=2).err

    clean(FIRST, method="mode", **SAVE)
    content = Path("a.jaccal").read_bytes()
    for damaged in (content[:-100], content[:900] + bytes(50) + content[950:], b"", b"a,b\n"):
        assert "is damaged, or is not a model" in refusal("--model", write("b.jaccal", damaged))
    assert "No such file" in refusal("--model", "absent.jaccal")
    assert "would overwrite" in refusal("--model", "a.jaccal", "--save-model", "a.jaccal")
    assert "a table's name" in refusal("--save-model", "other.csv")
    assert "not both" in refusal("--model", "a.jaccal", "--donors", 1)
    assert "method = 'mode'" in refusal("--model", "a.jaccal", "--method", "knn")
    assert "another id" in refusal("--model", "a.jaccal", "--id", "q0")
    monkeypatch.setattr(file, "FORMAT", 0)
    assert "from a newer jaccal" in refusal("--model", "a.jaccal")


def test_a_classifiers_model_serves_classify_alone(cli):
    words = ["-o", "out.csv", "--label", "q0", "--direct"]
    cli("classify", write("first.csv", FIRST), *words, "--save-model", "a.jaccal")
    cli("classify", write("all.csv", EVERYONE), *words, "--model", "a.jaccal")
    assert (read("out.csv")["p_q0_a0"].is_null() == EVERYONE["q0"].is_not_null()).all()
    with pytest.raises(InputError, match="jaccal classify"):
        JaccardImputer.load("a.jaccal")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "data",
    [
        np.array([[1, 0.1], [1, np.nan], [2, 3]], np.float32),
        np.array([["a", "01", True], ["a", None, None], ["b", "2", False]], object),
        pd.DataFrame({"n": pd.array([1, None, 2], "Int16"), "c": pd.Categorical(["a", "a", "b"])}),
    ],
    ids=["floats", "objects", "pandas"],
)
def test_a_loaded_imputer_gives_the_same_types(data):
    imputer = JaccardImputer("knn", k=1, memory="1GB").fit(data)
    imputer.save("a.jaccal")
    loaded = JaccardImputer.load("a.jaccal")
    assert loaded.get_params() | {"codebook": None} == imputer.get_params()
    assert repr(loaded.transform(data)) == repr(imputer.transform(data))
    assert loaded.get_feature_names_out().tolist() == imputer.get_feature_names_out().tolist()


def test_a_new_kind_of_question_is_one_class(monkeypatch):
    class Postcode(Choice):
        def groups(self, scale, answers):
            return [key.split()[0] for key in answers.keys]

    assert {*KINDS, "ignore"} == {*get_args(Kind)}
    monkeypatch.setitem(KINDS, "nominal", Postcode())
    text = repeated(
        "town,code", (9, "Leeds,LS1 4A"), (9, "Leeds,LS1 7B"), (9, "Hull,HU2 1C"), (1, "Hull,")
    )
    found = clean(text, 'questions.code.kind = "nominal"', **SAVE)
    assert found.summary.questions[1].levels == ["HU2 1C", "LS1 4A to LS1 7B"]
    assert clean("id,town,code\n99,Hull,\n", **LOAD).table["code"].to_list() == ["HU2 1C"]


def test_a_fit_for_draws_does_without_the_network_until_it_is_asked_for_the_likeliest(monkeypatch):
    monkeypatch.setattr(Network, "least_rows", len(FIRST))

    def has_network(path):
        return any(isinstance(own, Network) for own in file.read(Path(path)).tuned.method.models)

    drawn = clean(FIRST, **SAVE).table
    clean(FIRST, fill="best", save_model="best.jaccal")
    assert has_network("best.jaccal") and not has_network("a.jaccal")
    expected = clean(LATE, model="best.jaccal").table
    assert clean(LATE, fill="best", **LOAD).table.equals(expected)
    assert clean(FIRST, model="best.jaccal", fill="draw").table.equals(drawn)
