"""Bring a model's donors up to date, and keep what it has published."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from jaccal.encoding import erasing
from jaccal.imputation.fills import OUTCOME, Fills
from jaccal.imputation.fit import fit
from jaccal.imputation.model import Model
from jaccal.imputation.published import Published
from jaccal.imputation.returning import uses
from jaccal.runtime.arrays import Bools
from jaccal.survey.survey import Survey


def with_donors(model: Model, donors: Survey) -> Model:
    """Change some of its donors' answers. The fit stands, as it does when a wave is filled."""
    last, used = model.last_fills, None
    assert last
    if donors.policy.max_donor_uses:
        used = uses(last.gaps, model.survey, last.settings)
        used += 0 if last.other_uses is None else last.other_uses
    earlier = tuple(own.moved(model.survey, donors) for own in model.published)
    last = replace(last, gaps=OUTCOME.to_frame(), other_uses=used)
    return replace(model, survey=donors, last_fills=last, earlier=earlier)


def followed_by(model: Model, fresh: Model) -> Model:
    """Hand its values on to a fresh fit, unless that has another codebook."""
    assert model.last_fills
    is_alike = model.survey.declared.meaning == fresh.survey.declared.meaning
    earlier = (
        replace(own, is_counted=False).moved(model.survey, fresh.survey) for own in model.published
    )
    last = Fills(model.last_fills.settings, 0)
    return replace(fresh, last_fills=last, earlier=tuple(earlier) if is_alike else ())


def without(model: Model, is_barred: Callable[[pl.Series], Bools]) -> Model:
    """Take some people out of it. If any was a donor, it is fitted again."""
    donors = erasing.without_barred(model.survey, is_barred)
    last = model.last_wave and erasing.without_barred(model.last_wave, is_barred, model.survey)
    is_panel = bool(donors.codebook.panel)

    def is_theirs(own: Published) -> Bools:
        return erasing.is_named(own.rows["id"], is_barred, is_panel)

    is_unchanged = donors is model.survey and last is model.last_wave
    if is_unchanged and not any(is_theirs(own).any() for own in model.earlier):
        return model
    renewed = with_donors(model, donors)
    earlier = tuple(own.keeping(~is_theirs(own)) for own in renewed.earlier)
    fitted = renewed if donors is model.survey else fit(donors, model.tuned.settings)
    return replace(fitted, last_wave=last, last_fills=renewed.last_fills, earlier=earlier)
