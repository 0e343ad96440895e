"""The report of an earlier run, from the store alone."""

from pydantic import TypeAdapter

from jaccal.pipeline.stored import load_filled
from jaccal.pipeline.summary import Summary
from jaccal.report import page
from jaccal.similarity.measures import Measure
from jaccal.store import artefacts, runs
from jaccal.store.store import Store
from jaccal.survey.survey import Survey


def render(store: Store, wanted: str | None) -> str:
    """Return the page of a run, by default the latest."""
    run = runs.find_filled(store, wanted, published=False)
    wave = artefacts.load(store, run["keys"]["encode"], Survey)
    return page.render(
        TypeAdapter(Summary).validate_python(run["summary"]),
        wave,
        load_filled(store, run["keys"]["fill"], wave),
        artefacts.load(store, run["keys"]["calibrate"], Measure),
        run["settings"] | {"input_hash": run["input_hash"], "run by": f"jaccal {run['version']}"},
        run["error"] if run["state"] == "stopped" else None,
    )
