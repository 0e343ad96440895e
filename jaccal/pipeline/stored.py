"""Read a run's fills back from a store."""

from dataclasses import dataclass

from jaccal.pipeline.blocks import Filled
from jaccal.store import artefacts, gaps
from jaccal.store.store import Store
from jaccal.survey.survey import Survey


@dataclass(frozen=True)
class FillRecord:
    """Marks the stage as whole. The fills themselves are rows of the table `gaps`."""

    imputations: int
    blocks: int


def load_filled(store: Store, key: str, wave: Survey) -> Filled:
    """Load a finished stage's fills."""
    record: FillRecord = artefacts.load(store, key, FillRecord)
    fills = [gaps.fills(store, key, number + 1) for number in range(record.imputations)]
    chances = gaps.chances(store, key, wave.numbers[wave.label]) if wave.label else {}
    return Filled.of(wave, fills, chances, record.blocks)
