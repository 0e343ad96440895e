"""A program written against release 0.1.0, which uses every name and option in its manual.

`results()` runs it in an empty folder, and that release gave `program_0_1_0.json`. Never change
a value there. Each answer of its table settles the others, so any sound method fills alike.
"""

import contextlib
import dataclasses
import inspect
import io
import json
import warnings
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import scipy.sparse

import jaccal
from jaccal import flows, tasks
from jaccal.cli.main import run

# isort: split
from prefect import flow

KINDS = [("city", "tram", "flat", "no"), ("farm", "car", "house", "yes")]
NAMES = ["area", "travel", "home", "dog"]
PEOPLE = pl.DataFrame(
    [
        (f"r{n}", 1 + n % 3, *(None if n % 11 == q else a for q, a in enumerate(KINDS[n % 2])))
        for n in range(66)
    ],
    ["id", "w", *NAMES],
    orient="row",
)
ANSWERS = PEOPLE.select(NAMES)
BOOK = """version = 1
id = "id"
weight = "w"
missing = ["Refused"]
not_applicable = ["Not asked"]
classes = ["area"]
min_donors = 1
widen_classes = true
max_donor_uses = 50
linked = [["travel", "home"]]
forbidden = [{ area = ["farm"], travel = ["tram"] }]
blank_respondents = "leave"
forms = []
file = { separator = "," }

[questions.dog]
kind = "flag"
levels = ["no", "yes"]
asked_if = []
missing = []
not_applicable = []
impute = true

[questions.travel]
kind = "multi"
separator = ";"
unticked = ["0"]
none_ticked = "gap"
"""
JOB = """version = 1
name = "nightly"
input = "drop/*.csv"
output = "clean/{stem}.csv"
flags = "clean/{name}.why.csv"
report = "clean/{hash}.html"
codebook = "book.toml"
fill = "best"
cron = "0 2 * * *"
timezone = "Europe/London"
settle_seconds = 0

[gates]
max_gap_share = 0.5
max_share_shift = 20
min_gain_over_mode = 0
max_drift = 0
stop_on_routing = true
"""


def command(words):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        status = run(words.split())
    return json.loads(out.getvalue()) if "--json" in words and not status else status


def cells(path):
    return pl.read_csv(path, infer_schema=False).select(NAMES).write_csv()


def flags(path):
    found = pl.read_csv(path, infer_schema=False)
    return {"columns": dict.fromkeys(found.columns), "rows": found[:, :4].write_csv()}


def told(summary):
    """Return a summary's counts, and the names of all its fields."""
    summary = summary if isinstance(summary, dict) else dataclasses.asdict(summary)
    kept = ("command", "rows", "method", "similarity", "fill", "imputations", "gaps", "filled")
    inner = {"question": summary["questions"][:1], "calibration": [summary["calibration"]]}
    names = {key: dict.fromkeys(part[0] or ()) for key, part in inner.items() if part}
    return dict.fromkeys(summary) | {key: summary[key] for key in (*kept, "statuses")} | names


def signatures():
    def described(name, thing):
        found = inspect.signature(getattr(thing, "fn", thing)).parameters.values()
        plain = (str, int, float, type(None))
        return name, {
            p.name: [
                place if p.kind != p.KEYWORD_ONLY else None,
                p.default if isinstance(p.default, plain) else p.default is not p.empty,
            ]
            for place, p in enumerate(found)
        }

    errors = ("CheckError", "ConvergenceWarning", "InputError", "JaccalError", "TransientError")
    things = {n: getattr(jaccal, n) for n in jaccal.__all__ if n not in errors}
    things |= {f"flows.{n}": getattr(flows, n) for n in flows.__all__}
    bases = {n: dict.fromkeys(c.__name__ for c in getattr(jaccal, n).__mro__) for n in errors}
    return dict(described(*item) for item in things.items()) | bases


def commands():
    book, found = "--codebook book.toml", {}
    options = {
        "plain": f"{book} --report page.html --seed 1 --memory 2GB --store jaccal.duckdb --wait 9",
        "guessed": "--id id --missing Refused --blank-respondents fill --direct --fill best",
        "knn": f"{book} --method knn --similarity expected -k 5 --direct",
        "hamming": f"{book} --method hamming --k 5 --direct",
        "gaussian": f"{book} --method gaussian --similarity initial --direct",
        "wave": "--donors latest",
    }
    for name, words in options.items():
        summary = command(f"impute in.csv -o {name}.csv --json {words}")
        found[name] = [told(summary), cells(f"{name}.csv"), flags(f"{name}.flags.csv")]
    Path("odd.txt").write_bytes(("Title\n" + PEOPLE.write_csv(separator=";")).encode("cp1252"))
    layout = "--encoding cp1252 --separator ; --decimal , --skip-rows 1 --header-rows 1"
    for words in (
        f"impute odd.txt --output a.xlsx {layout} --blank-rows skip --vendor none --flags why.csv",
        "impute a.xlsx -o a.duckdb --sheet Sheet1 --output-table clean --no-flags",
        "impute a.duckdb -o a.sav --table clean",
        "impute a.sav -o a.dta",
        "impute a.dta -o a.parquet",
        "impute a.parquet -o a.csv",
    ):
        found[words] = command(f"{words} {book * ('odd' not in words)} --direct --id id")
    found["round trip"] = cells("a.csv")
    words = f"impute in.csv -o many.csv {book} --imputations 2 --fill draw --method mode --json"
    found["many"] = [told(command(words)), pl.read_csv("many.csv")["imputation"].to_list()]
    found["classify"] = told(command(f"classify in.csv -o c.csv --label home {book} --json"))
    found["classified"] = [pl.read_csv("c.csv").columns, cells("c.csv")]
    found["similarity"] = told(command(f"similarity in.csv -o s.csv --top 2 {book} --json"))
    found["neighbours"] = pl.read_csv("s.csv").columns
    command(f"similarity in.csv -o s.npy --similarity initial {book} --direct")
    found["matrix"] = np.load("s.npy")[:6, :6].astype(float).round(4).tolist()
    design = "--mechanism mcar --share 0.2 --repeats 2 --rows 60"
    evaluation = command(f"evaluate in.csv {book} {design} --direct --json")
    figures = {n: dict.fromkeys(f) for n, f in evaluation["results"]["mcar"].items()}
    found["evaluate"] = [dict.fromkeys(evaluation), figures]
    found["codebook"] = [
        command(f"codebook in.csv -o draft.toml {more}")
        for more in ("--id id --missing Refused", "", "--overwrite")
    ]
    checked = command("check in.csv --codebook draft.toml --json")
    found["check"] = dict.fromkeys(checked) | {key: checked[key] for key in ("rows", "problems")}
    why = command("explain r1 travel --run 1 --imputation 1 --json")
    found["explain"] = dict.fromkeys(why) | {k: why[k] for k in ("value", "status", "run", "seed")}
    found["report"] = command("report 1 -o again.html")
    job = command("impute --job job.toml --json")
    found["job"] = [dict.fromkeys(job), cells("clean/wave.csv"), flags("clean/wave.csv.why.csv")]
    found["runs"] = [dict.fromkeys(r) | {"state": r["state"]} for r in command("runs --json")]
    with duckdb.connect("jaccal.duckdb", read_only=True) as store:
        views = ("runs", "stages", "questions", "answers", "fills", "neighbours")
        found["views"] = {view: dict.fromkeys(store.sql(f"FROM {view}").columns) for view in views}
    found["prune"] = dict.fromkeys(command("prune --older-than 1 --forget --json"))
    failing = ("impute absent.csv -o x.csv", "serve book.toml --port 1", "check in.csv --id area")
    found["statuses"] = [command(words) for words in failing]
    found["cluster"] = command("impute in.csv -o x.csv --cluster local --direct")
    return found


def estimators():
    shared = {"similarity": "calibrated", "k": 5, "kind": "nominal", "memory": "2GB"}
    imputer = jaccal.JaccardImputer("auto", fill="best", codebook={}, random_state=1, **shared)
    found = {"filled": imputer.fit_transform(ANSWERS).write_csv(), "k": imputer.k_}
    found["flags"] = [imputer.flags(ANSWERS).columns, imputer.flags(ANSWERS)[:, :4].write_csv()]
    found["array"] = jaccal.JaccardImputer("knn").fit_transform(ANSWERS.to_numpy())[:4].tolist()
    found["kinds"] = {n: q["kind"] for n, q in imputer.codebook_["questions"].items()}
    found["copies"] = [copy.null_count().row(0) for copy in imputer.impute_many(ANSWERS, 2)]
    found["names"] = imputer.get_feature_names_out().tolist()
    known = ANSWERS.drop_nulls("home")
    model = jaccal.JaccardClassifier("auto", **shared).fit(known.drop("home"), known["home"])
    rows = ANSWERS.drop("home")[:6]
    found["classes"] = [model.classes_.tolist(), model.predict(rows).tolist(), model.k_]
    found["chances"] = model.predict_proba(rows).round().tolist()
    kernel = jaccal.CalibratedJaccard(tol=1e-3, codebook=None, kind=None, memory="2GB")
    found["kernel"] = np.abs(kernel.fit_transform(ANSWERS)[:4, :4].round(1)).tolist()
    long = pl.DataFrame({"m": [1] * 4 + [2] * 4, "car": list("yyynyynn"), "w": [1, 2] * 4})
    pooled = jaccal.pool_shares(long, "car", weight="w", imputation="m", confidence=0.9)
    return found | {"pooled": {c.name: c.round(6).to_list() for c in pooled.drop("level")}}


def matrices():
    random = np.random.RandomState(0)
    bits, observed = random.rand(12, 30) < 0.4, random.rand(12, 30) < 0.4
    first = jaccal.estimate_jaccard(bits, observed)
    bounded, sparse = (first.similarity, first.lower, first.upper), scipy.sparse.csr_array
    fit = jaccal.calibrate(*bounded, tol=1e-4)
    found = [
        *bounded,
        jaccal.estimate_jaccard(sparse(bits), jaccal.Gaps(sparse(~observed))).similarity,
        fit.matrix,
        jaccal.calibrate(*bounded, tol=1e-4, solver="dykstra").matrix,
        jaccal.calibrate_blocks(*bounded, block_size=12).matrix,
        jaccal.expected_jaccard(bits, observed),
    ]
    outcome = [bool(fit.converged), bool(fit.guaranteed_gain > 0), int(first.undefined_pairs)]
    return [outcome, *(matrix[0].astype(float).round(2).tolist() for matrix in found)]


@flow
def by_tasks(settings, output):
    with tasks.recorded("impute", Path("in.csv"), Path(output), settings, "mine") as run:
        fitted = tasks.stored_fit(run, None) if settings.donors else None
        donors = fitted.survey if fitted else None
        table = tasks.ingest(run, donors)
        survey = tasks.encode(run, table, None, donors)
        tasks.screen(run, table, survey, donors)
        if not fitted:
            if settings.similarity == "calibrated":
                similarity = tasks.calibrate(run, survey, tasks.estimate(run, survey), 0.1)
            else:
                similarity = tasks.skip_calibration(run, survey, settings.similarity)
            plan, tune = tasks.plan(run, survey), tasks.tune(run, survey)
            fitted = tasks.FitKeys(survey=survey, calibrate=similarity, plan=plan, tune=tune)
        return tasks.write(run, table, survey, fitted, tasks.fill(run, fitted, survey))


@flow
def neighbours_by_tasks(settings):
    with tasks.recorded("similarity", Path("in.csv"), Path("near.csv"), settings) as run:
        survey = tasks.encode(run, tasks.ingest(run))
        design = flows.evaluate_flow.validate_parameters({"input": "x", "design": {"repeats": 2}})
        assert isinstance(tasks.evaluate(run, survey, design["design"], 0), str)
        calibrated = tasks.calibrate(run, survey, tasks.estimate(run, survey))
        return tasks.write_similarity(run, survey, calibrated, 3)


def in_flows():
    settings, found = jaccal.Settings(codebook="book.toml", store="flows.duckdb"), {}
    for name, more in {"a": {}, "b": {"similarity": "expected"}, "c": {"donors": "1"}}.items():
        chosen = jaccal.Settings(codebook="book.toml", store="flows.duckdb", **more)
        found[name] = [told(by_tasks(chosen, f"{name}.csv")), cells(f"{name}.csv")]
    design = {"mechanisms": ["mar"], "share": 0.2, "repeats": 2, "rows": 60}
    summaries = [
        neighbours_by_tasks(settings),
        flows.impute_flow("in.csv", "d.csv", settings, "mine"),
        flows.classify_flow("in.csv", "e.csv", "home", {"codebook": "book.toml"}),
        flows.similarity_flow("in.csv", "f.csv", 2, settings),
        *flows.job_flow("job.toml", jaccal.Settings(store="flows.duckdb")).cleaned,
    ]
    found["summaries"] = [told(summary) for summary in summaries]
    found["evaluation"] = list(flows.evaluate_flow("in.csv", design, settings).results)
    found["skipped"] = len(flows.job_flow("job.toml", {"store": "flows.duckdb"}).skipped)
    for error, more in (
        ("CheckError", {"gates": {"max_gap_share": 0}}),
        ("InputError", {"id": "x"}),
    ):
        try:
            flows.impute_flow("in.csv", "g.csv", more)
        except getattr(jaccal, error) as raised:
            found[error] = raised.exit_status
    return found


def results():
    Path("drop").mkdir()
    for name in ("in.csv", "drop/wave.csv"):
        PEOPLE.write_csv(name)
    Path("book.toml").write_text(BOOK)
    Path("job.toml").write_text(JOB)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        parts = (signatures, commands, estimators, matrices, in_flows)
        return json.loads(json.dumps({part.__name__: part() for part in parts}))
