"""Models of a question's answer, given the rest of its row. `auto` uses all that are listed."""

from jaccal.models.conditional import ConditionalModel
from jaccal.models.equations.chained import Equations
from jaccal.models.kernel import Kernel
from jaccal.models.latent_classes import LatentClasses
from jaccal.models.network import Network
from jaccal.models.response_style import ResponseStyle

# Each comes after those that it builds on.
MODELS: dict[str, type[ConditionalModel]] = {
    model.name: model for model in (ResponseStyle, LatentClasses, Kernel, Equations, Network)
}
