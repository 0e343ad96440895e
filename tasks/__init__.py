"""The stages of `jaccal.pipeline` as Prefect tasks, in the order in which the flows call them.

They run inside `recorded`. Each loads its inputs by key, stores its result, and returns a key.
"""

from jaccal.tasks import telemetry  # noqa: F401 - must come before anything imports Prefect

# isort: split
from jaccal.pipeline import (
    evaluating,
    filling,
    fitting,
    following,
    reading,
    screening,
    shifting,
    writing,
)
from jaccal.pipeline.keys import FitKeys as FitKeys
from jaccal.pipeline.run import Run as Run
from jaccal.tasks.run import recorded as recorded
from jaccal.tasks.stage import as_task

# The cells, then a bit for each level with a mask of the gaps, then the first quality gates.
ingest = as_task(reading.ingest)
encode = as_task(reading.encode)
screen = as_task(reading.screen)

# Copies, careless respondents and wrong answers, for a reviewer.
check_paths = as_task(screening.check_paths)
find_suspects = as_task(screening.find_suspects)
write_findings = as_task(screening.write_findings)

# The Jaccard index of each pair, and its calibration.
estimate = as_task(fitting.estimate)
calibrate = as_task(fitting.calibrate)
skip_calibration = as_task(fitting.skip_calibration)

# Where each respondent's donors are, and how to choose among them.
plan = as_task(fitting.plan)
tune = as_task(fitting.tune)

# A wave takes these in place of the five above.
stored_fit = as_task(following.stored_fit)
corrected_fit = as_task(following.corrected_fit)

# Impute or classify, with a task for each block, and publish.
fill = as_task(filling.fill)
write = as_task(writing.write)

# The other flows' own.
screen_similarity = as_task(writing.screen_similarity)
write_similarity = as_task(writing.write_similarity)
summarise_screen = as_task(screening.summarise_screen)
screen_query = as_task(shifting.screen_query)
sensitivity = as_task(shifting.sensitivity)
evaluate = as_task(evaluating.evaluate)
conclude = as_task(evaluating.conclude)
