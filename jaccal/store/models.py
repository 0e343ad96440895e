"""A model in the store. Each stage's part is stored apart, so that another run can reuse it."""

import json
from functools import lru_cache
from typing import Annotated, Any

from jaccal.imputation.model import FitSettings, fitted_by
from jaccal.similarity.measures import MEASURES, Measure
from jaccal.store import artefacts
from jaccal.store.store import Store
from jaccal.survey.survey import Survey


@lru_cache(maxsize=2)
def survey(store: Store, key: str) -> Survey:
    """Load a survey. Nearly every task reads one or two, and a key fixes its content."""
    loaded: Survey = artefacts.load(store, key, Survey)
    return loaded


def measure(store: Store, key: str) -> Measure:
    """Load a similarity."""
    loaded: Measure = artefacts.load(store, key, Annotated[Measure, MEASURES])
    return loaded


def is_current(store: Store, tuning: str) -> bool:
    """Whether a fit was made by this very code. Its classes may not even load otherwise."""
    rows = store.query("SELECT body->>'fitted_by' AS made FROM artefacts WHERE key = ?", tuning)
    return any(json.loads(row["made"] or "null") == fitted_by() for row in rows)


def fit_settings(store: Store, run: dict[str, Any]) -> FitSettings:
    """Return what a run's model was fitted with. A wave's own seed is not its fit's."""
    keys = run["keys"]
    rows = store.query(
        "SELECT body->'settings' AS settings FROM artefacts WHERE key = ?", keys.get("tuning", "")
    ) or store.query(  # The fit is gone, so ask the run that first made it.
        "SELECT settings FROM runs JOIN stages USING (run) WHERE key = ? ORDER BY run LIMIT 1",
        keys.get("tune", keys["donors"]),
    )
    settings = json.loads(rows[0]["settings"]) if rows else run["settings"]
    return FitSettings(*(settings[k] for k in ("method", "similarity", "k", "seed", "memory")))
