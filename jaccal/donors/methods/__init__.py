"""The methods, one module each behind one signature."""

from collections.abc import Callable
from typing import Protocol

from jaccal.donors.block import Ballot, Block, Request
from jaccal.donors.methods.auto import Auto
from jaccal.donors.methods.gaussian import Gaussian
from jaccal.donors.methods.hamming import Hamming
from jaccal.donors.methods.knn import Knn
from jaccal.donors.methods.mode import Mode
from jaccal.donors.rehearsal import HeldOut, Training
from jaccal.names import MethodName

Method = Auto | Knn | Hamming | Gaussian | Mode


class Signature(Protocol):
    """What every method offers."""

    @classmethod
    def fit(cls, training: Training) -> tuple[Method, HeldOut]:
        """Learn from a table, and report how well its hidden answers were restored."""

    def refit(self, training: Training) -> Method:
        """Learn again under other weights, keeping the settings that `fit` chose."""

    def poll(self, block: Block) -> Callable[[Request], Ballot]:
        """Prepare to answer requests about one block."""

    @property
    def k(self) -> int | None:
        """How many donors vote, if any do."""

    @property
    def blend(self) -> dict[str, float]:
        """The name and weight of each part of a ballot; empty if it has none."""


METHODS: dict[MethodName, type[Signature]] = {
    "auto": Auto,
    "knn": Knn,
    "hamming": Hamming,
    "gaussian": Gaussian,
    "mode": Mode,
}
