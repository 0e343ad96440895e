"""How Sphinx builds the manual. `make docs` fails on any broken link or anchor."""

import inspect
from typing import Any

from jaccal.names import VERSION

project, release = "jaccal", VERSION
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", f"jaccal {VERSION}"
myst_heading_anchors = 4
autodoc_member_order = "bysource"
python_use_unqualified_type_names = True
napoleon_use_ivar = True
maximum_signature_line_length = 100

CLASS_OPTIONS = "   :members:\n   :exclude-members: set_score_request\n"  # It is scikit-learn's.


def _public_names(app: Any, page: str, source: list[str]) -> None:
    """List what the three public modules hold, so that the reference cannot fall behind them."""
    if page != "reference":
        return
    import jaccal
    from jaccal import flows, tasks

    stages = [name for name, own in vars(tasks).items() if hasattr(own, "task_key")]
    public = {
        jaccal: sorted(jaccal.__all__, key=str.casefold),
        flows: flows.__all__,
        tasks: ["recorded", "FitKeys", *stages],
    }
    for module, names in public.items():
        entries = (_entry(module, name) for name in names)
        source[0] = source[0].replace(f"<!-- {module.__name__} -->", "\n".join(entries))


def _entry(module: Any, name: str) -> str:
    is_class = inspect.isclass(getattr(module, name))
    directive, options = ("autoclass", CLASS_OPTIONS) if is_class else ("autofunction", "")
    return f"```{{eval-rst}}\n.. {directive}:: {module.__name__}.{name}\n{options}```"


def setup(app: Any) -> None:
    """Take part in the build."""
    app.connect("source-read", _public_names)
