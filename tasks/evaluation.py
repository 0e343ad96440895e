"""The stages of an evaluation."""

from jaccal.evaluation.design import Design
from jaccal.evaluation.trials import Trial
from jaccal.evaluation.verdict import Evaluation
from jaccal.tasks.run import Run
from jaccal.tasks.stage import once, stage


@stage
def evaluate(run: Run, survey: str, design: Design, trial: int) -> str:
    """Run one of a design's trials: hide some answers, and score every method on them."""
    mechanism, repeat = design.trials[trial]
    return once(
        run,
        f"evaluate {mechanism} {repeat + 1}",
        (survey, design.share, design.rows, run.stages.fit_settings),
        lambda _: run.stages.evaluate(run.survey(survey), design, trial),
    )


@stage
def conclude(run: Run, survey: str, design: Design, trials: list[str]) -> Evaluation:
    """Sum up the trials."""
    return run.stages.conclude(run.wave(survey), design, [run.load(key, Trial) for key in trials])
