"""The stages of an evaluation."""

from jaccal.evaluation import trials, verdict
from jaccal.evaluation.design import Design
from jaccal.evaluation.trials import Trial
from jaccal.evaluation.verdict import Evaluation
from jaccal.imputation.model import fitted_by
from jaccal.pipeline.keys import Key
from jaccal.pipeline.run import Run
from jaccal.runtime import progress
from jaccal.survey.survey import Survey


def evaluate(run: Run, survey: Key[Survey], design: Design, trial: int) -> Key[Trial]:
    """Run one of a design's trials: hide some answers, and score every method on them."""
    progress.advance("evaluate", trial, len(design.trials))
    mechanism, repeat = design.trials[trial]
    return run.once(
        f"evaluate {mechanism} {repeat + 1}",
        (survey, design.share, design.rows, run.fit_settings, fitted_by()),
        lambda: trials.run(run.survey(survey), run.fit_settings, design, trial),
    )


def conclude(run: Run, survey: Key[Survey], design: Design, done: list[Key[Trial]]) -> Evaluation:
    """Sum up the trials."""
    return verdict.conclude(run.wave(survey), design, [run.load(key, Trial) for key in done])
