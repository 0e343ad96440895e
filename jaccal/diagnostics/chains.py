"""The course of the chained equations in several imputations, as a reviewer asks to see it."""

import numpy as np

from jaccal.imputation.fills import FillSettings
from jaccal.imputation.model import Model

MOST_QUESTIONS, MOST_CHAINS = 6, 5


def traces(model: Model, settings: FillSettings) -> dict[str, list[list[float]]]:
    """Return the mean of the donors' drawn gaps by chain and turn, where they have most gaps."""
    numbers = settings.numbers[:MOST_CHAINS] if settings.imputations else ()
    chains = [own for n in numbers if (own := model.trace(settings.seed, n)) is not None]
    if not chains:
        return {}
    survey, means = model.survey, np.array(chains).transpose(2, 0, 1)
    by_gaps = np.argsort(-survey.gaps.sum(axis=0), kind="stable")
    drawn = [place for place in by_gaps if np.isfinite(means[place]).all()][:MOST_QUESTIONS]
    return {survey.questions[place].name: means[place].round(3).tolist() for place in drawn}
