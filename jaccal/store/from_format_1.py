"""From format 1, whose artefacts were named after classes and their attributes.

Surveys, calibrations and fills take their stored names. A method is not carried over: the first
wave that needs one fits it again. No row that a view or an explanation reads is changed.
"""

import json
from typing import Any

from jaccal.store.connection import Connection

RENAMED: dict[str, dict[str, str]] = {
    "Survey": {"codebook": "completed_codebook", "declared": "declared_codebook"},
    "Question": {"level_of": "level_by_answer", "width": "fitted_levels"},
    "Answers": {"cells": "spellings"},
    "Scale": {"own": "answers_with_a_level", "lumps": "rare_share_a_level", "edges": "band_edges"},
    "Layout": {"widths": "level_counts"},
}


def rename_artefacts(connection: Connection) -> None:
    """Rewrite each body. The arrays beside it stay as they are."""
    from jaccal.codebook.codebook import Codebook

    stored = connection.execute(
        "SELECT key, stage, body FROM artefacts WHERE stage IN ('encode', 'calibrate', 'fill')"
    )
    for key, stage, body in stored.fetchall():
        new = json.loads(body, object_hook=_renamed)
        runs = connection.execute(
            "SELECT run, settings FROM runs JOIN stages USING (run) WHERE key = ? AND stage = ?",
            [key, stage],
        ).fetchall()
        for run, text in runs:
            settings = json.loads(text)
            if stage == "fill":
                fill = "draw" if settings["imputations"] else settings["fill"]
                new["settings"] = {"fill": fill} | {k: settings[k] for k in ("imputations", "seed")}
            elif stage == "encode" and not settings["donors"]:
                # By this a job knows whether its codebook has changed since.
                digest = Codebook.model_validate(new["declared_codebook"]).digest
                connection.execute(
                    "UPDATE runs SET summary = json_merge_patch(summary, ?) "
                    "WHERE run = ? AND summary IS NOT NULL",
                    [json.dumps({"digests": {"codebook": digest}}), run],
                )
        connection.execute("UPDATE artefacts SET body = ? WHERE key = ?", [json.dumps(new), key])


def _renamed(record: dict[str, Any]) -> dict[str, Any]:
    # `guessed` and a codebook may have a question named "class", whose value is no class's name.
    kind = record.get("class")
    if kind in ("Calibrated", "Expected", "Initial"):
        return record | {"kind": kind.lower()}
    names = RENAMED.get(kind, {}) if isinstance(kind, str) else {}
    return {names.get(key, key): value for key, value in record.items()}
