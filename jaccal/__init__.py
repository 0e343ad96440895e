"""Clean survey data with calibrated Jaccard similarity.

Each name is imported when first used, and none of them loads Prefect or DuckDB. The flows are in
`jaccal.flows`, and their tasks in `jaccal.tasks`.
"""

import importlib
from typing import TYPE_CHECKING, Any

from jaccal.names import VERSION

if TYPE_CHECKING:
    from jaccal.analysis.estimates import pool_means as pool_means
    from jaccal.analysis.estimates import pool_shares as pool_shares
    from jaccal.analysis.rubin import pool as pool
    from jaccal.errors import CheckError as CheckError
    from jaccal.errors import ConvergenceWarning as ConvergenceWarning
    from jaccal.errors import InputError as InputError
    from jaccal.errors import JaccalError as JaccalError
    from jaccal.errors import TransientError as TransientError
    from jaccal.estimators.classifier import JaccardClassifier as JaccardClassifier
    from jaccal.estimators.imputer import JaccardImputer as JaccardImputer
    from jaccal.estimators.kernel import CalibratedJaccard as CalibratedJaccard
    from jaccal.estimators.screening import screen as screen
    from jaccal.estimators.tables import rake as rake
    from jaccal.estimators.tables import tabulate as tabulate
    from jaccal.pipeline.settings import Settings as Settings
    from jaccal.similarity.calibration import calibrate as calibrate
    from jaccal.similarity.calibration import calibrate_blocks as calibrate_blocks
    from jaccal.similarity.estimate import estimate_jaccard as estimate_jaccard
    from jaccal.similarity.expected import expected_jaccard as expected_jaccard
    from jaccal.similarity.sets import Gaps as Gaps

_HOMES = {
    "CalibratedJaccard": "estimators.kernel",
    "CheckError": "errors",
    "ConvergenceWarning": "errors",
    "Gaps": "similarity.sets",
    "InputError": "errors",
    "JaccalError": "errors",
    "JaccardClassifier": "estimators.classifier",
    "JaccardImputer": "estimators.imputer",
    "Settings": "pipeline.settings",
    "TransientError": "errors",
    "calibrate": "similarity.calibration",
    "calibrate_blocks": "similarity.calibration",
    "estimate_jaccard": "similarity.estimate",
    "expected_jaccard": "similarity.expected",
    "pool": "analysis.rubin",
    "pool_means": "analysis.estimates",
    "pool_shares": "analysis.estimates",
    "rake": "estimators.tables",
    "screen": "estimators.screening",
    "tabulate": "estimators.tables",
}
__all__ = list(_HOMES)
__version__ = VERSION


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaccal' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jaccal.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
