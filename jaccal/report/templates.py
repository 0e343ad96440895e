"""The pages' templates. Whatever they are given is escaped."""

import jinja2

from jaccal.errors import brief
from jaccal.names import VERSION
from jaccal.report.wording import STATUSES, amount, why_left

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("jaccal.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {"count": "{:,}".format, "percent": "{:.1%}".format, "amount": amount}
TEMPLATES.filters |= {"why_left": why_left, "brief": brief}
TEMPLATES.globals |= {"version": VERSION, "statuses": STATUSES}
