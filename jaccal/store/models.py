"""A model in the store. Each stage's part is stored apart, so that another run can reuse it."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any

from jaccal.donors.neighbourhoods import Neighbourhoods
from jaccal.model.model import FitSettings, Model, Tuned
from jaccal.model.published import Published
from jaccal.similarity.measures import MEASURES, Measure
from jaccal.store import artefacts, gaps
from jaccal.store.store import Store
from jaccal.survey.survey import Survey

EARLIER = tuple[Published, ...]
Keys = Mapping[str, str]
"""By the part of the model that each holds."""


@lru_cache(maxsize=2)
def survey(store: Store, key: str) -> Survey:
    """Load a survey. Nearly every task reads one or two, and a key fixes its content."""
    found: Survey = artefacts.load(store, key, Survey)
    return found


def measure(store: Store, key: str) -> Measure:
    """Load a similarity."""
    found: Measure = artefacts.load(store, key, Annotated[Measure, MEASURES])
    return found


def load(store: Store, keys: Keys) -> Model:
    """Load a model, with the last wave that it filled if the keys name one."""
    with store.reading():
        model = Model(
            survey(store, keys["donors"]),
            measure(store, keys["similarity"]),
            artefacts.load(store, keys["neighbourhoods"], Neighbourhoods),
            artefacts.load(store, keys["tuning"], Tuned),
        )
        return with_last(store, model, keys) if "last_fills" in keys else model


def with_last(store: Store, model: Model, keys: Keys) -> Model:
    """Add the last wave to a model, and the earlier ones that are not runs of this store."""
    wave = survey(store, keys["last_wave"])
    fills = gaps.load(store, keys["last_fills"], wave, explained=True)
    earlier = artefacts.load(store, keys["earlier"], EARLIER) if "earlier" in keys else ()
    return replace(model, last_wave=wave, last_fills=fills, earlier=earlier)


def as_last(run: dict[str, Any]) -> Keys:
    """Name a run's own wave as the last."""
    return {"last_wave": run["keys"]["encode"], "last_fills": run["keys"]["fill"]}


def fit_settings(store: Store, run: dict[str, Any]) -> FitSettings:
    """Return what a run's model was fitted with. A wave's own seed is not its fit's."""
    found = store.query(
        "SELECT settings FROM runs JOIN stages USING (run) WHERE key = ? ORDER BY run LIMIT 1",
        run["keys"].get("tune", run["keys"]["donors"]),
    )
    settings = json.loads(found[0]["settings"]) if found else run["settings"]
    return FitSettings(*(settings[k] for k in ("method", "similarity", "k", "seed", "memory")))
