"""The evaluation stage."""

from jaccal.evaluation import trials
from jaccal.evaluation.design import Design
from jaccal.survey.survey import Survey
from jaccal.tasks.run import Run
from jaccal.tasks.stage import once, stage


@stage
def evaluate(run: Run, survey: str, design: Design, trial: int) -> str:
    """Run one of a design's trials: hide some answers, and score every method on them."""
    mechanism, repeat = design.trials[trial]
    inputs = (
        survey,
        mechanism,
        repeat,
        design.share,
        design.rows,
        run.settings.seed,
        run.settings.memory,
    )
    return once(
        run,
        f"evaluate {mechanism} {repeat + 1}",
        inputs,
        lambda _: trials.run(run.load(survey, Survey), run.settings, design, trial),
    )
