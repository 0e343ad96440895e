"""What a run shows on Prefect's page: counts, and never a respondent's row."""

import re
import time
from contextlib import suppress
from uuid import UUID

import httpx
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)

from jaccal.diagnostics.summary import Summary

SECONDS_BETWEEN_UPDATES = 2.0


class ProgressArtifacts:
    """Keeps one progress bar for the filling of blocks."""

    def __init__(self) -> None:
        self._artifact: UUID | None = None
        self._updated = 0.0

    def __call__(self, stage: str, done: float, total: float | None) -> None:
        """Update the bar, now and then. A server that is away must not stop the work."""
        due = done == total or time.monotonic() > self._updated + SECONDS_BETWEEN_UPDATES
        if stage in ("fill", "evaluate") and total and due:
            self._updated = time.monotonic()
            percent, description = 100 * done / total, f"{stage}: {done:,.0f} of {total:,.0f}"
            with suppress(httpx.HTTPError):
                if self._artifact:
                    update_progress_artifact(self._artifact, percent, description)
                else:
                    self._artifact = create_progress_artifact(percent, description=description)  # type: ignore[assignment]


def show_summary(summary: Summary) -> None:
    """Publish a table by question, and the warnings."""
    rows = [
        {
            "question": _plain(question.name),
            "gaps": question.gaps,
            "filled": question.filled,
            "share shift (points)": question.shift,
            "held-out accuracy": question.held_out and round(question.held_out.accuracy, 3),
        }
        for question in summary.questions
    ]
    heading = f"Run {summary.run}: {summary.filled:,} of {summary.gaps:,} gaps filled"
    with suppress(httpx.HTTPError):
        create_table_artifact(rows, key="jaccal-summary", description=heading)
        if summary.warnings:
            # Warnings may quote an answer, so they stay in the store.
            count = len(summary.warnings)
            text = f"{count} warning(s). Read them with `jaccal report {summary.run}`."
            create_markdown_artifact(text, key="jaccal-warnings")


def _plain(text: str) -> str:
    """Keep a user's text from being read as markdown or HTML."""
    return re.sub(r"([\\`*\[\]<>|~#!&]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(text.split()))
