"""Rerunning, setting aside, being told, auditing and pruning."""

import hashlib
import json
from datetime import timedelta
from pathlib import Path

import pytest

from jaccal import __version__
from jaccal.jobs import history
from jaccal.publishing import publish
from jaccal.store import runs
from support import free_port, hide, stored_text, survey, write

pytestmark = pytest.mark.usefixtures("stored")
MASKED = hide(survey(60, 4))
BAD = MASKED.vstack(MASKED[17])
PASS = "impute", "--job", "job.toml"


def job(more=""):
    write("book.toml", 'id = "id"')
    Path("drop").mkdir(exist_ok=True)
    write(
        "job.toml",
        'input = "drop/*.csv"\noutput = "clean/{stem}.csv"\ncodebook = "book.toml"\nfill = "best"\n'
        f'method = "mode"\nsettle_seconds = 0\n{more}',
    )


@pytest.fixture
def later(monkeypatch):
    real = runs.now
    return lambda **span: monkeypatch.setattr(runs, "now", lambda: real() + timedelta(**span))


def test_a_pass_cleans_the_very_bytes_that_it_judged(cli, monkeypatch):
    job()
    judged, real = write("drop/a.csv", MASKED).read_bytes(), history.why_due
    with monkeypatch.context() as patch:
        patch.setattr(history, "why_due", lambda *a: write("drop/a.csv", MASKED[:50]) and real(*a))
        assert json.loads(cli(*PASS, "--json").out)["cleaned"][0]["rows"] == 60
    manifest = json.loads(Path("clean/a.manifest.json").read_text())
    assert manifest["input"]["sha256"] == hashlib.sha256(judged).hexdigest()
    assert json.loads(cli(*PASS, "--json").out)["cleaned"][0]["rows"] == 50


def test_a_dry_run_says_what_and_why_and_force_redoes(cli):
    def foreseen(*more):
        items = json.loads(cli(*PASS, "--dry-run", "--json", *more).out)
        return [(item["action"], item["reason"]) for item in items]

    job()
    write("drop/a.csv", MASKED), write("drop/b.csv", MASKED)
    before = sorted(Path().rglob("*"))
    assert [action for action, _ in foreseen()] == ["clean", "skip"]
    assert "Would clean" in cli(*PASS, "--dry-run").out and sorted(Path().rglob("*")) == before
    Path("drop/b.csv").unlink()
    cli(*PASS)
    assert foreseen() == [("skip", "its content was cleaned before")]
    assert foreseen("--force") == [("clean", "--force asks for it")]
    assert len(json.loads(cli(*PASS, "--force", "--json").out)["cleaned"]) == 1
    assert foreseen("--seed", 1) == [("clean", "the codebook or a setting has changed")]
    Path("clean/a.manifest.json").unlink()
    assert foreseen() == [("clean", "an output was changed or removed")]
    write("drop/a.csv", MASKED[1:])
    assert foreseen() == [("clean", "its content has changed")]
    assert "give --job" in cli("impute", "drop/a.csv", "-o", "o.csv", "--force", status=2).err
    assert "no INPUT" in cli(*PASS, "drop/a.csv", "--force", status=2).err


def test_the_manifest_has_the_hashes_goes_first_and_comes_last(cli, monkeypatch):
    job()
    write("drop/a.csv", MASKED)
    cli(*PASS)
    real, seen = publish._Draft.place, []

    def place(draft):
        seen.append((draft.path.name, Path("clean/a.manifest.json").exists()))
        real(draft)

    monkeypatch.setattr(publish._Draft, "place", place)
    cli(*PASS, "--force")
    assert seen == [("a.csv", False), ("a.flags.csv", False), ("a.manifest.json", False)]
    manifest = json.loads(Path("clean/a.manifest.json").read_text())
    for name in ("input", "codebook", "output", "flags"):
        content = Path(manifest[name]["path"]).read_bytes()
        assert manifest[name]["sha256"] == hashlib.sha256(content).hexdigest()
    assert (manifest["run"], manifest["version"], manifest["counts"]["rows"]) == (
        2,
        __version__,
        60,
    )
    assert manifest["settings"]["method"] == "mode"


def test_a_bad_input_is_set_aside_and_told_of_once(cli, inbox):
    job(f'quarantine = "bad"\nnotify = "json://{inbox[0]}"')
    write("drop/good.csv", MASKED), write("drop/twice.csv", BAD), write("drop/empty.csv", "")
    assert "is in quarantine" in cli(*PASS, status=2).err
    assert Path("bad/twice.csv").read_bytes() == Path("drop/twice.csv").read_bytes()
    assert "Duplicate ids: 'r17'" in Path("bad/twice.csv.error.txt").read_text()
    assert Path("clean/good.csv").exists() and Path("bad/empty.csv.error.txt").exists()
    assert len(json.loads(cli(*PASS, "--json").out)["quarantined"]) == 2
    (message,) = inbox[1]
    assert "twice.csv is in quarantine" in message and "r17" not in message
    assert "In quarantine" in cli("status", "job.toml").out
    write("drop/twice.csv", MASKED[:50])
    assert len(json.loads(cli(*PASS, "--json").out)["cleaned"]) == 1


def test_a_fault_that_is_not_the_inputs_sets_nothing_aside(cli):
    job('quarantine = "bad"')
    write("drop/a.csv", MASKED), write("clean", "a file, where a folder should be")
    cli(*PASS, status=2)
    assert not Path("bad").exists()
    assert "The last pass failed" in cli("status", "job.toml", status=3).out


@pytest.mark.usefixtures("server")
def test_a_block_is_told_of_a_gate_and_a_notice_that_fails_changes_nothing(cli, inbox):
    from prefect.blocks.notifications import CustomWebhookNotificationBlock

    block = CustomWebhookNotificationBlock(
        name="n", url=f"http://{inbox[0]}", json_data={"text": "{{subject}}: {{body}}"}
    )
    block.save("ops", overwrite=True)
    job(f'notify = ["json://127.0.0.1:{free_port()}/secret-token", "custom-webhook/ops"]')
    write("drop/a.csv", MASKED)
    assert "not sent" not in cli(*PASS).err and not inbox[1]
    write("job.toml", Path("job.toml").read_text() + "\ngates.max_gap_share = 0.01")
    said = cli(*PASS, "--force", status=3).err
    assert "number 1 was not sent" in said and "secret-token" not in said
    assert len(inbox[1]) == 1 and "stopped by a gate" in inbox[1][0]
    assert "did not pass max_gap_share" in inbox[1][0]
    write("book.toml", "id = ")
    cli(*PASS, status=2)
    assert len(inbox[1]) == 2


def test_silence_and_a_missed_pass_make_a_job_unhealthy(cli, later):
    job('cron = "0 2 * * *"\ngates.max_quiet_hours = 48')
    write("drop/a.csv", MASKED)
    found = json.loads(cli("status", "job.toml", "--json").out)
    assert (found["last_success"], len(found["backlog"])) == (None, 1) and "02:00" in found[
        "next_run"
    ]
    cli(*PASS)
    assert "run 1" in cli("status", "job.toml").out
    later(hours=25)
    assert "was missed" in cli("status", "job.toml", status=3).out
    cli(*PASS)
    later(hours=49)
    assert "over max_quiet_hours = 48" in cli(*PASS, status=3).err
    cli("status", "job.toml", status=3)
    write("drop/b.csv", MASKED[:50])
    cli(*PASS), cli(*PASS), cli("status", "job.toml")


def test_old_runs_lose_their_answers_and_their_inputs_stay_done(cli, later):
    job("keep_days = 7")
    write("drop/a.csv", MASKED.with_columns(id="old-" + MASKED["id"]))
    cli("impute", write("mine.csv", MASKED), "-o", "mine.out.csv", "--method", "mode")
    cli(*PASS)
    assert "old-r1" in stored_text("jaccal.duckdb")
    later(days=8)
    write("drop/b.csv", MASKED[:50])
    cli(*PASS)
    assert "old-r1" not in stored_text("jaccal.duckdb")
    assert len(json.loads(cli(*PASS, "--json").out)["skipped"]) == 2
    assert "keep_days" in cli("explain", "old-r1", "q0", "--run", 2, status=2).err
    cli("explain", "r1", "q0", "--run", 1), cli("explain", "r1", "q0"), cli("runs")
