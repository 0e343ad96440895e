"""What a job has published already, and whether that still stands."""

import json
from pathlib import Path
from typing import Any

from jaccal.chain.settings import FIXED_BY_THE_FIT, Settings
from jaccal.formats.publish import digest_of
from jaccal.jobs.job import PATHS, Job
from jaccal.store.store import Store

# These say where and whether a result is written, and not what it is. Files go by their hashes.
NO_PART_OF_THE_RESULT = (*PATHS, "gates", "wait", "cluster")
Run = dict[str, Any]


def is_done(job: Job, source: Path, digest: str) -> bool:
    """Whether the job's outputs hold what it would make of an input now, untouched.

    A file that it never cleaned under this name is a second delivery if another's outputs do.
    """
    alike = [run for run in _runs(job, "input_hash = ?", digest) if _is_made_alike(job, run)]
    if any(_stands(job, run, source) for run in alike):
        return True
    is_new = not has_output(job, source, digest)
    return is_new and any(_stands(job, run, Path(run["input"])) for run in alike)


def has_output(job: Job, source: Path, digest: str = "") -> bool:
    """Whether an input's output exists, or once did."""
    output = job.outputs_for(source, digest).output
    return output.exists() or bool(_runs(job, "output = ?", str(output.absolute())))


def was_interrupted(job: Job) -> bool:
    """Whether the job's last run never ended. Ask while no pass is under way."""
    last = _runs(job, "true", state="%")[:1]
    return any(run["state"] in ("running", "interrupted") for run in last)


def _runs(job: Job, condition: str, *parameters: str, state: str = "completed") -> list[Run]:
    if not job.store.exists():
        return []
    return Store.open(job.store, job.wait).query(
        "SELECT run, state, input, input_hash, output, settings, summary->'digests' AS digests "
        f"FROM runs WHERE job = ? AND state LIKE ? AND {condition} ORDER BY run DESC",
        *(job.name, state, *parameters),
    )


def _is_made_alike(job: Job, run: Run) -> bool:
    then = Settings().model_dump(mode="json") | json.loads(run["settings"])
    now = job.model_dump(mode="json", include={*Settings.model_fields})
    inherited = {*FIXED_BY_THE_FIT, "seed", "id", "missing"} - job.model_fields_set
    ignored = {*NO_PART_OF_THE_RESULT, *(inherited if job.is_wave else ())}
    if job.donors == "latest" and then["donors"]:
        ignored.add("donors")  # Each of the job's own runs is the next one's latest.
    read, codebook = _digests(run), job.read_codebook()[0].digest
    same_files = read.get("codebook", codebook) == codebook
    same_files &= read.get("earlier model") == (job.model and digest_of(job.model))
    return same_files and all(then[key] == now[key] for key in now.keys() - ignored)


def _stands(job: Job, run: Run, source: Path) -> bool:
    """Whether the files that `source` would be written to are the ones that a run wrote."""
    outputs, written = job.outputs_for(source, run["input_hash"]), _digests(run)
    if "output" in written:
        return outputs.digests().items() <= written.items()
    # Release 0.1.0 kept no hashes. Its files are trusted until another run takes their names.
    name = outputs.output.name
    same_name = _runs(job, "parse_filename(output) = ?", name)
    is_last = [other["run"] for other in same_name[:1]] == [run["run"]]
    return is_last and all(path.exists() for path in outputs.paths.values())


def _digests(run: Run) -> dict[str, str]:
    return dict(json.loads(run["digests"] or "{}"))
