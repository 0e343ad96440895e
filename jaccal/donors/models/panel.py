"""The models that `auto` consults, fitted side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from jaccal.arrays import Floats
from jaccal.donors.models.forecast import Model
from jaccal.donors.models.mixture import Mixture
from jaccal.donors.models.network import Network
from jaccal.donors.rehearsal import Training
from jaccal.donors.relevance import relevance
from jaccal.similarity.choices import GaussianModel
from jaccal.system.threads import in_parallel


@dataclass(frozen=True)
class Panel:
    """Three models of the whole table, and which questions matter to which."""

    NAMES: ClassVar = ("Gaussian model", "latent classes", "network")

    network: Network
    mixture: Mixture
    gaussian: GaussianModel
    relevance: Floats

    @classmethod
    def fit_each(cls, tables: Sequence[Training]) -> list["Panel"]:
        """Fit a panel to each table."""
        fitters: list[Callable[[Training], Any]] = [
            lambda t: Network.fit(t.responses, t.weights, t.random("network"), t.targets),
            lambda t: Mixture.fit(t.responses, t.weights, t.random("mixture")),
            lambda t: GaussianModel.fit(t.responses, t.weights),
            lambda t: relevance(t.responses),
        ]
        jobs = [(fitter, table) for fitter in fitters for table in tables]
        fitted = list(in_parallel(lambda job: job[0](job[1]), jobs))
        return [cls(*fitted[index :: len(tables)]) for index in range(len(tables))]

    @property
    def models(self) -> list[Model]:
        """The models, in the order of `NAMES`."""
        return [self.gaussian, *self.guessers]

    @property
    def guessers(self) -> list[Model]:
        """The two that stand in for gaps when donors are ranked: good, and quick to ask."""
        return [self.mixture, self.network]

    @property
    def shares(self) -> Floats:
        """Each level's overall share."""
        return self.network.shares
