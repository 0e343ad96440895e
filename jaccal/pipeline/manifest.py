"""What a job writes last beside each output: readers wait for it, and auditors check by it."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from jaccal.diagnostics.summary import Summary
from jaccal.names import VERSION

FORMAT = 1
COUNTS = ("rows", "gaps", "filled", "left", "statuses", "imputations")


@dataclass(frozen=True)
class Manifest:
    """What a run read and wrote, and its counts. It holds no respondent's data."""

    job: str
    summary: Summary
    settings: dict[str, Any]
    read: dict[str, tuple[str, str]]  # The input and the codebook: where each is, and its hash.
    written: dict[str, str]  # Where each result goes.

    def text(self, digests: dict[str, str]) -> str:
        """Spell it as JSON, with the hashes of the results."""
        hashed = self.read | {
            n: (path, digests[n]) for n, path in self.written.items() if n in digests
        }
        content = {
            "jaccal_manifest": FORMAT,
            "version": VERSION,
            "job": self.job,
            "run": self.summary.run,
            "written": datetime.now(UTC).isoformat(timespec="seconds"),
            **{name: {"path": path, "sha256": digest} for name, (path, digest) in hashed.items()},
            "counts": {name: getattr(self.summary, name) for name in COUNTS},
            "warnings": self.summary.warning_kinds,
            "settings": self.settings,
        }
        return json.dumps(content, indent=2) + "\n"
