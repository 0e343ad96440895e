import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from jaccal import CalibratedJaccard, InputError, JaccardClassifier, JaccardImputer
from jaccal.hotdeck.methods import METHODS
from jaccal.imputation import budget
from support import COMMUTE, COMMUTE_BOOK, clean, hide, read, survey

TRUTH = survey(200).drop("id")
MASKED = hide(TRUTH)
ANSWERS, LABELS = MASKED.drop("q0"), TRUTH["q0"].to_numpy()


@pytest.mark.slow
@parametrize_with_checks([JaccardImputer(), JaccardClassifier(), CalibratedJaccard()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_the_library_loads_neither_prefect_nor_duckdb():
    code = (
        "import sys, jaccal; [getattr(jaccal, name) for name in jaccal.__all__];"
        "jaccal.JaccardImputer().fit_transform([['a', 'x'], ['a', None]]);"
        "print([name for name in ('prefect', 'duckdb') if name in sys.modules])"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout
    assert loaded == "[]\n"


def test_every_container_gets_the_commands_answers_in_its_own_kind():
    expected = clean(MASKED, fill="best").table
    assert JaccardImputer().fit_transform(MASKED).equals(expected)
    assert (
        JaccardImputer().fit_transform(MASKED.to_numpy()).tolist() == expected.to_numpy().tolist()
    )
    frame = pd.DataFrame(MASKED.to_dict(as_series=False), index=range(200, 0, -1))
    filled = JaccardImputer().fit_transform(frame)
    assert filled.to_numpy().tolist() == expected.to_numpy().tolist()
    assert filled.index.equals(frame.index) and frame.isna().any().all()


def test_pandas_and_numpy_keep_their_types():
    frame = pd.DataFrame(
        {
            "text": pd.array(["a", "a", "b", None], "string"),
            "choice": pd.Categorical(["low", "low", "high", None], ["low", "high"], ordered=True),
            "count": pd.array([1, 1, 2, None], "Int16"),
            "real": np.array([0.1, 0.1, 2, np.nan], np.float32),
            "truth": pd.array([True, True, False, None], "boolean"),
            "mixed": np.array([1, 1, "x", None], object),
            "whole": [5, 5, 6, 5],
        }
    )
    pd.testing.assert_frame_equal(
        JaccardImputer().fit_transform(frame), frame.iloc[[0, 1, 2, 0]].reset_index(drop=True)
    )
    array = np.array([[1, 0.1], [1, np.nan]], np.float32)
    np.testing.assert_array_equal(JaccardImputer().fit_transform(array), array[[0, 0]], strict=True)
    narrow = JaccardImputer().fit(np.array([["a", "long"]])).transform(np.array([["a", ""]]))
    assert narrow.tolist() == [["a", "long"]]


@pytest.mark.parametrize("blocked", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.slow_after(1)
@pytest.mark.parametrize("method", METHODS)
def test_a_row_does_not_depend_on_its_batch(method, blocked, monkeypatch):
    if blocked:
        monkeypatch.setattr(budget, "POOL", 40)
        monkeypatch.setattr(budget, "EXACT_ROWS", 30)
    imputer = JaccardImputer(method).fit(MASKED[:160])
    batch = MASKED[150:175]
    together = imputer.flags(batch)
    alone = pl.concat([imputer.flags(batch[row]) for row in range(len(batch))])
    assert alone["value"].equals(together["value"])
    assert alone["probability"].to_numpy() == pytest.approx(
        together["probability"].to_numpy(), abs=2e-4
    )


def test_an_unseen_level_is_kept_and_an_empty_column_is_filled():
    imputer = JaccardImputer().fit(MASKED)
    new = TRUTH[:3].with_columns(q1=pl.lit("unheard of"), q2=None)
    filled = imputer.transform(new)
    assert filled["q1"].to_list() == ["unheard of"] * 3 and set(filled["q2"]) <= set(TRUTH["q2"])
    assert JaccardClassifier().fit(ANSWERS, LABELS).predict_proba(new.drop("q0")).sum(
        axis=1
    ) == pytest.approx(1)


@pytest.mark.slow
def test_they_pickle_and_work_in_pipelines_and_searches():
    pipeline = make_pipeline(
        JaccardImputer(), OneHotEncoder(handle_unknown="ignore"), LogisticRegression()
    )
    search = GridSearchCV(pipeline, {"jaccardimputer__method": ["knn", "mode"]}, cv=2).fit(
        ANSWERS, LABELS
    )
    assert search.best_score_ > 0.6
    assert (pickle.loads(pickle.dumps(search)).predict(ANSWERS) == search.predict(ANSWERS)).all()
    for model in (
        JaccardClassifier(),
        make_pipeline(CalibratedJaccard(), SVC(kernel="precomputed")),
    ):
        assert cross_val_score(model, ANSWERS, LABELS, cv=2).mean() > 0.6


@pytest.mark.parametrize(
    ("kind", "expected", "data"),
    [
        ("polars", pl.DataFrame, MASKED),
        ("polars", pl.DataFrame, MASKED.to_numpy()),
        ("pandas", pd.DataFrame, MASKED),
        ("pandas", pd.DataFrame, MASKED.to_numpy()),
        ("pandas", pd.DataFrame, pd.DataFrame(MASKED.to_dict(as_series=False))),
    ],
)
def test_set_output(kind, expected, data):
    imputer = JaccardImputer("mode").set_output(transform=kind)
    filled = imputer.fit_transform(data)
    assert (
        isinstance(filled, expected)
        and list(filled.columns) == imputer.get_feature_names_out().tolist()
    )
    assert (
        filled.to_numpy().tolist()
        == JaccardImputer("mode").fit_transform(MASKED).to_numpy().tolist()
    )


def test_the_kernel_is_semidefinite_to_rounding_and_extends_to_new_rows():
    kernel = CalibratedJaccard()
    matrix = kernel.fit_transform(MASKED)
    assert np.linalg.eigvalsh(matrix).min() > -1e-10
    assert matrix.diagonal() == pytest.approx(1) and kernel.converged_
    assert kernel.transform(MASKED[5:7]) == pytest.approx(matrix[5:7])
    assert (kernel.transform(TRUTH[:50]).argmax(axis=1) == np.arange(50)).mean() > 0.6


def test_the_codebook_holds_in_the_estimators():
    imputer = JaccardImputer(codebook=COMMUTE_BOOK, fill="draw").fit(read(COMMUTE))
    copies = [imputer.transform(read(COMMUTE)), *imputer.impute_many(read(COMMUTE), 2)]
    for filled in copies:
        assert (filled["fuel"].is_null() == (filled["car"] == "No")).all()
        assert ((filled["tenure"] == "Rent") == (filled["payment"] == "Rent")).all()
    assert not copies[1].equals(copies[2])
    assert imputer.codebook_["questions"]["area"]["kind"] == "nominal"


def test_bad_parameters_are_refused_at_fit():
    for options in (
        {"method": "forest"},
        {"k": 0},
        {"kind": "text"},
        {"codebook": {"clases": []}},
        {"memory": "lots"},
    ):
        with pytest.raises(InputError, match=next(iter(options)).replace("codebook", "classes")):
            JaccardImputer(**options).fit(MASKED)


@pytest.mark.parametrize(
    "call",
    [
        lambda: JaccardImputer().fit([["a", "b"], ["c"]]),
        lambda: JaccardImputer().fit("a table"),
        lambda: JaccardImputer().fit(scipy.sparse.eye(3)),
        lambda: JaccardImputer().fit(pd.DataFrame([["a", "b"]], columns=["x", 1])),
        lambda: JaccardImputer().fit(pd.DataFrame([["a", "b"]], columns=["x", "x"])),
        lambda: JaccardImputer().fit([["\ud800", "b"]]),
        lambda: JaccardImputer().fit(pl.LazyFrame({"a": [1]}).select("b")),
        lambda: JaccardImputer(random_state="one").fit([["a"]]),
        lambda: JaccardImputer(codebook=np.zeros(2)).fit([["a"]]),
        lambda: JaccardImputer(k=10**30).fit([["a"]]),
        lambda: JaccardImputer().fit([["a", "b"]]).transform([["a"]]),
        lambda: (
            JaccardImputer().fit(pl.DataFrame({"a": ["x"]})).transform(pl.DataFrame({"b": [1]}))
        ),
        lambda: JaccardImputer().fit([["a"]]).impute_many([["a"]], "many"),
        lambda: JaccardClassifier().fit([["a"], ["b"]], ["x"]),
        lambda: JaccardClassifier().fit([["a"], ["b"]], ["x", None]),
        lambda: JaccardClassifier().fit([["a"], ["b"]], [0.5, 1.5]),
        lambda: CalibratedJaccard(tol="fine").fit([["a"]]),
    ],
)
def test_bad_input_raises_jaccals_own_error(call):
    with pytest.raises(InputError):
        call()


def test_with_pandas_the_flags_keep_the_index():
    people = pd.DataFrame({"a": [*"xyxy"], "b": ["p", None, "p", "q"]}, index=[*"klmn"])
    flags = JaccardImputer().fit(people).flags(people)
    assert flags.index.tolist() == ["l"] and flags.loc["l", "question"] == "b"


def test_warnings_name_parameters_and_come_once_for_all_folds():
    people = MASKED.with_columns(
        q0=pl.when(pl.int_range(pl.len()) % 9 > 0).then("q0").otherwise(pl.lit("Refused"))
    )
    imputer = JaccardImputer()
    with pytest.warns(UserWarning) as caught:
        for fold in range(3):
            clone(imputer).fit_transform(people[fold * 9 :])
    said = [str(warning.message) for warning in caught]
    assert sum("Refused" in text for text in said) == 1 and not any("--" in text for text in said)
    assert any('fill="draw"' in text for text in said)
