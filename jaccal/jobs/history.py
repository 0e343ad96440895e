"""What a job has published already, and whether that still stands."""

import hashlib
import json
from typing import Any

from jaccal.codebook.codebook import FileOptions
from jaccal.jobs.job import PATHS, Job
from jaccal.names import FIXED_BY_THE_FIT
from jaccal.pipeline.outputs import delivery_name
from jaccal.pipeline.settings import Settings
from jaccal.places.addresses import Place, is_postgres, place
from jaccal.publishing.publish import digest_of
from jaccal.store.store import Store

# These say where and whether a result is written, and not what it is. Files go by their hashes.
NO_PART_OF_THE_RESULT = (*PATHS, "gates", "accept_changes", "wait", "cluster", "interviewer")
NEW, STALE = "it is new", "it was given a value that no donor holds any more"
OVERWRITTEN = "an older file has since been merged over some of its rows"
Run = dict[str, Any]
# Pairs of a job's runs that wrote the same id to one output, with when each one's input first came.
SHARING_IDS = (
    "WITH own AS (SELECT run, input, output, min(run) OVER (PARTITION BY input) AS arrival "
    "FROM runs WHERE job = $1 AND state = 'completed'), "
    "ids AS NOT MATERIALIZED (SELECT run, id FROM run_keys JOIN survey_rows ON key = survey) "
    "SELECT DISTINCT other.input FROM own AS ours JOIN own AS other USING (output) "
    "JOIN ids AS a ON a.run = ours.run JOIN ids AS b ON b.run = other.run AND b.id = a.id"
)


def why_due(job: Job, source: Place, digest: str) -> str | None:
    """Say why an input needs cleaning; None if the job's outputs hold what it would make of it.

    A file with a new name is skipped if the same content was cleaned under another.
    """
    same = _runs(job, "input_hash = ?", digest)
    corrections = job.corrections_for(source, digest)
    alike = [run for run in same if _is_made_alike(job, run)]
    if alike and not (alike := [r for r in alike if _digests(r).get("corrections") == corrections]):
        return "its corrections have changed"
    if standing := next((run for run in alike if _stands(job, run, source)), None):
        if _is_stale(job, standing):
            return STALE
        return OVERWRITTEN if _is_overwritten(job, standing) else None
    if not has_output(job, source, digest):
        return None if any(_stands(job, run, place(run["input"])) for run in alike) else NEW
    if not same:
        return "its content has changed"
    return "an output was changed or removed" if alike else "the codebook or a setting has changed"


def has_output(job: Job, source: Place, digest: str = "") -> bool:
    """Whether an input's output exists, or once did."""
    if job.write != "replace":
        return was_published(job, source)
    output = job.outputs_for(source, digest).output
    if _runs(job, "output = ?", str(output.absolute())):
        return True
    return not is_postgres(output) and output.exists()


def was_published(job: Job, source: Place) -> bool:
    """Whether the job has ever cleaned an input of this name."""
    return bool(_runs(job, "input = ?", str(source.absolute())))


def has_run(job: Job) -> bool:
    """Whether the job has ever found an input, even a bad one."""
    return bool(_runs(job, "true", state="%"))


def last_success(job: Job) -> Run | None:
    """Return the job's last run that published."""
    return next(iter(_runs(job, "true")), None)


def setup_of(job: Job, source: Place, digest: str) -> str:
    """Hash all that bears on whether an input is refused."""
    setup = job.model_dump_json(include={*Settings.model_fields}) + job.read_codebook()[0].digest
    setup += job.corrections_for(source, digest) or ""
    if (log := job.settings_for(source, digest)[1].screen) and log.exists():
        setup += digest_of(log)  # A reviewer may have cleared the suspects.
    return hashlib.sha256(setup.encode()).hexdigest()


def was_interrupted(job: Job) -> bool:
    """Whether the job's last run never ended. Ask while no pass is under way."""
    last = _runs(job, "true", state="%")[:1]
    return any(run["state"] in ("running", "interrupted") for run in last)


def query(job: Job, sql: str, *parameters: str) -> list[dict[str, Any]]:
    """Ask the job's store, if there is one yet. The first parameter is the job's name."""
    if not job.store.exists():
        return []
    return Store.open(job.store, job.wait).query(sql, job.name, *parameters)


def _runs(job: Job, condition: str, *parameters: str, state: str = "completed") -> list[Run]:
    return query(
        job,
        "SELECT * EXCLUDE (summary), summary->'digests' AS digests "
        f"FROM runs WHERE job = ? AND state LIKE ? AND {condition} ORDER BY run DESC",
        *(state, *parameters),
    )


def _is_made_alike(job: Job, run: Run) -> bool:
    then = Settings().model_dump(mode="json") | json.loads(run["settings"])
    then["file"] = FileOptions().model_dump(mode="json") | then["file"]
    now = job.model_dump(mode="json", include={*Settings.model_fields})
    inherited = {*FIXED_BY_THE_FIT, "seed", "id", "missing"} - job.model_fields_set
    ignored = {*NO_PART_OF_THE_RESULT, *(inherited if job.is_wave else ())}
    ignored.add("output_table")  # It is part of the output's name.
    if job.donors == "latest" and then["donors"]:
        ignored.add("donors")  # Each of the job's own runs is the next one's latest.
    read, codebook = _digests(run), job.read_codebook()[0].digest
    same_files = read.get("codebook", codebook) == codebook
    same_files &= read.get("earlier model") == (job.model and digest_of(job.model))
    return same_files and all(then[key] == now[key] for key in now.keys() - ignored)


def _stands(job: Job, run: Run, source: Place) -> bool:
    """Whether the files that `source` would be written to are the ones that a run wrote."""
    outputs, written = job.outputs_for(source, run["input_hash"]), _digests(run)
    if "output" in written:
        return outputs.holds(written, delivery_name(source, job.read_codebook()[0].file.table))
    # Release 0.1.0 kept no hashes. Its files are trusted until another run takes their names.
    same_name = _runs(job, "parse_filename(output) = ?", outputs.output.name)
    is_last = bool(same_name) and same_name[0]["run"] == run["run"]
    paths = {"output": outputs.output, **outputs.files}
    return is_last and all(path.exists() for kind, path in paths.items() if kind != "manifest")


def _is_stale(job: Job, run: Run) -> bool:
    """Whether a later run found that one of its fills has been corrected at the source."""
    later = query(
        job,
        "SELECT summary->'withdrawn' AS withdrawn FROM runs WHERE job = ? AND run > ?::INTEGER "
        "AND state = 'completed' AND (summary->>'withdrawn') != '{}'",
        str(run["run"]),
    )
    gone = {
        (name, text)
        for row in later
        for name, texts in json.loads(row["withdrawn"]).items()
        for text in texts
    }
    sql = "SELECT DISTINCT question, value FROM fills JOIN runs USING (run) "
    sql += "WHERE job = ? AND run = ?::INTEGER"
    return bool(gone) and any(
        (row["question"], row["value"]) in gone for row in query(job, sql, str(run["run"]))
    )


def newer_inputs(job: Job, source: Place) -> list[str]:
    """List the inputs that first came after one, and have merged some of the same ids."""
    sql = f"{SHARING_IDS} WHERE ours.input = $2 AND other.arrival > ours.arrival"
    found = query(job, sql, str(source.absolute())) if job.write == "merge" else []
    return sorted(row["input"] for row in found)


def _is_overwritten(job: Job, run: Run) -> bool:
    """Whether a later run merged some of the same ids from a file that first came before it."""
    sql = f"{SHARING_IDS} WHERE ours.run = $2::INTEGER AND other.run > ours.run "
    sql += "AND other.arrival < ours.arrival LIMIT 1"
    return job.write == "merge" and bool(query(job, sql, str(run["run"])))


def _digests(run: Run) -> dict[str, str]:
    return dict(json.loads(run["digests"] or "{}"))
