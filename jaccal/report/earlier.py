"""The report of an earlier run, from the store alone."""

from pydantic import TypeAdapter

from jaccal.diagnostics.summary import Summary
from jaccal.report import page
from jaccal.store import gaps, models, runs
from jaccal.store.store import Store


def render(store: Store, wanted: str | None) -> str:
    """Return the page of a run, by default the latest."""
    run = runs.find_filled(store, wanted, published=False)
    wave = models.survey(store, run["keys"]["encode"])
    similarity = runs.model_parts(store, run["run"]).get("similarity")
    return page.render(
        TypeAdapter(Summary).validate_python(run["summary"]),
        wave,
        gaps.load(store, run["keys"]["fill"], wave),
        models.measure(store, similarity) if similarity else None,
        run["settings"] | {"input_hash": run["input_hash"], "run by": f"jaccal {run['version']}"},
        run["error"] if run["state"] == "stopped" else None,
    )
