import json
import os
import re
import signal
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path

import httpx
import pytest
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.states import Scheduled

from jaccal.jobs import intake
from jaccal.jobs.job import Job
from jaccal.store.store import Store
from support import (
    COMMUTE,
    COMMUTE_BOOK,
    finish,
    free_port,
    hide,
    read,
    start,
    survey,
    wait_for,
    write,
)

pytestmark = pytest.mark.usefixtures("stored")
JOB = """input = "drop/*.csv"
output = "clean/{stem}.csv"
codebook = "book.toml"
fill = "draw"
settle_seconds = 0.2
"""


def job(extra="", book='id = "id"', text=JOB):
    write("site/book.toml", book)
    Path("site/drop").mkdir(exist_ok=True)
    return write("site/nightly.toml", text + extra)


def once(cli, *words, status=0):
    return cli("impute", "--job", "site/nightly.toml", *words, status=status)


def test_new_content_is_cleaned_once_and_a_bad_file_stops_no_other(cli):
    job('report = "pages/{stem}.html"')
    assert "No file matches" in once(cli).out
    write("site/drop/a.csv", "id,q\n1,2,3\n")
    write("site/drop/b.csv", hide(survey(40)))
    said = once(cli, status=2).err
    assert "a.csv, line 2" in said and re.search(r"Run 2 cleaned .*b\.csv into ", said)
    assert read("site/clean/b.csv").null_count().sum_horizontal().item() == 0
    assert Path("site/pages/b.html").exists()

    Path("site/drop/b.csv").rename("site/drop/renamed.csv")
    write("site/drop/a.csv", hide(survey(40, seed=2)))
    outcome = json.loads(once(cli, "--json", "--wait", 30).out)
    assert [Path(found["input"]).name for found in outcome["cleaned"]] == ["a.csv"]
    assert [Path(name).name for name in outcome["skipped"]] == ["renamed.csv"]
    last = json.loads(cli("runs", "--store", "site/jaccal.duckdb", "--json").out)[-1]
    assert (last["job"], last["settings"]["wait"], last["settings"]["fill"]) == (
        "nightly",
        30,
        "draw",
    )
    assert len(json.loads(once(cli, "--json", "--seed", 3).out)["cleaned"]) == 2


def test_a_file_still_being_written_waits(cli, monkeypatch):
    job()
    growing = write("site/drop/growing.csv", "id,q\n1,a\n")
    with Path("site/drop/open.csv").open("w") as held, monkeypatch.context() as patch:
        held.write("id,q\n1,a\n")
        held.flush()
        patch.setattr(intake.time, "sleep", lambda _: write(growing, "id,q\n1,a\n2,\n"))
        assert intake.arrivals(Job.read(Path("site/nightly.toml"))) == (
            [],
            [growing.absolute(), Path(held.name).absolute()],
        )
    assert once(cli).out.count("Filled") == 2


def test_a_job_is_stricter_than_a_command(cli):
    job(book='id = "respondent"')
    write("site/drop/wave.csv", COMMUTE.read_text() + "R999,1,,,,,,,,\n")
    assert "look like routing" in once(cli, status=3).err
    assert not Path("site/clean/wave.csv").exists()
    job(book=COMMUTE_BOOK.read_text())
    once(cli)
    assert set(read("site/clean/wave.flags.csv").filter(id="R999")["status"]) == {
        "blank_respondent"
    }
    once(cli, "site/drop/wave.csv", "-o", "by-hand.csv", "--direct", "--blank-respondents", "fill")
    assert read("by-hand.csv")["area"][-1] is not None


def test_an_input_given_by_hand_is_named_as_a_pass_would_name_it(cli):
    job(text=JOB.replace("{stem}", "{hash}"))
    source = write("late.csv", hide(survey(40)))
    once(cli, source, "--store", "jaccal.duckdb")
    assert Path(f"site/clean/{sha256(source.read_bytes()).hexdigest()[:12]}.csv").exists()
    assert Path("jaccal.duckdb").exists() and not Path("site/jaccal.duckdb").exists()


def test_an_input_given_by_hand_is_cleaned_as_it_was_when_it_was_named(cli, monkeypatch):
    job(text=JOB.replace("{stem}", "{hash}"))
    given, real = write("a.csv", hide(survey(60))), Job.settings_for
    named = sha256(given.read_bytes()).hexdigest()[:12]

    def meanwhile(*words):
        write("a.csv", hide(survey(80)))
        return real(*words)

    monkeypatch.setattr(Job, "settings_for", meanwhile)
    once(cli, given, "--direct")
    assert len(read(f"site/clean/{named}.csv")) == 60


def test_inputs_with_one_stem_overwrite_nothing(cli):
    job(text=JOB.replace("drop/*.csv", "drop/*"))
    write("site/drop/a.csv", hide(survey(30)))
    once(cli)
    published = Path("site/clean/a.csv").read_bytes()
    hide(survey(30, seed=5)).write_parquet("site/drop/a.parquet")
    write("site/drop/b.csv", hide(survey(30, seed=6)))
    assert "would both be written to" in once(cli, status=2).err
    assert Path("site/clean/a.csv").read_bytes() == published and read("site/clean/b.csv").height


def test_the_latest_donors_of_a_job_are_never_another_jobs(cli):
    def donors_of(name, seed):
        write(f"site/drop/{name}{seed}.csv", hide(survey(30, seed=seed)))
        cli("impute", "--job", f"site/{name}.toml")
        last = json.loads(cli("runs", "--store", "site/jaccal.duckdb", "--json").out)[-1]
        return last["run"], last["settings"]["donors"]

    job('donors = "latest"', text=JOB.replace("*", "nightly*"))
    write("site/other.toml", JOB.replace("*", "other*"))
    assert donors_of("other", 1) == (1, None)
    write("site/drop/nightly0.csv", hide(survey(30)))
    assert "by hand or in the job 'nightly'" in once(cli, status=2).err
    seeding = ["--store", "site/jaccal.duckdb", "--codebook", "site/book.toml"]
    cli("impute", Path("site/drop/nightly0.csv").rename("first.csv"), "-o", "out.csv", *seeding)
    assert donors_of("nightly", 2) == (4, "3")
    assert donors_of("other", 3) == (5, None)
    assert donors_of("nightly", 4) == (6, "4")
    assert once(cli).out.count("Skipped") == 2
    write("site/book.toml", 'id = "id"\nmin_donors = 2')
    said = once(cli).out
    assert said.count("Filled") == 2 and said.count("first.csv afresh") == 1


@pytest.mark.parametrize("cron", ["0 2 LW * *", "0 2 * * 5L"])
def test_a_schedule_that_prefect_lacks_is_refused_with_its_line(cli, cron):
    assert "line 6: Prefect cannot schedule" in cli("serve", job(f'cron = "{cron}"'), status=2).err


def test_passes_of_one_job_do_not_overlap(cli):
    with intake.alone(Job.read(job())):
        assert "still under way" in once(cli, "--wait", 0.2, status=75).err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JOB.replace('fill = "draw"', ""), "'fill' is required"),
        (JOB.replace('codebook = "book.toml"', ""), "'codebook' is required"),
        (JOB.replace("{stem}", "all"), "needs {stem}"),
        (JOB.replace("{stem}", "{date}"), "no other braces"),
        (JOB.replace("clean/{stem}", "drop/{stem}-clean"), "would be read as an input"),
        (JOB.replace("clean/{stem}.csv", "drop/{stem}.xlsx"), "Write the flags to another"),
        (JOB + 'flags = "clean/../drop/{stem}.why.csv"', "Write the flags to another"),
        (JOB.replace("drop/", "dorp/"), "dorp: No such file"),
        (JOB + "x = " + "[" * 5000, "nested too deeply"),
        (JOB + 'folder = "elsewhere"', "Unknown key 'folder'"),
        (JOB + 'cron = "61 * * * *"', "line 6: cron"),
        (JOB + 'timezone = "Mars/Olympus"', "time zone"),
        (JOB + "[gates]\nmax_gaps = 1", "Did you mean 'max_gap_share'?"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_a_faulty_job_is_refused(cli, text, message):
    job(text=text)
    write("site/drop/a.csv", survey(5))
    assert message in once(cli, status=2).err


def test_a_scheduled_run_picks_up_a_dropped_file_and_the_next_skips_it(cli, server):
    path = job('cron = "0 2 * * *"\ntimezone = "Europe/Oslo"')
    with Path("log").open("w") as log:
        serving = start(
            "serve",
            path,
            stdout=log,
            stderr=log,
            env=os.environ | {"PREFECT_RUNNER_POLL_FREQUENCY": "1"},
        )
    try:
        (deployment,) = wait_for(
            lambda: server.read_deployments(
                deployment_filter=DeploymentFilter(name={"any_": ["nightly"]})
            )
        )
        schedule = deployment.schedules[0].schedule
        assert (schedule.cron, schedule.timezone) == ("0 2 * * *", "Europe/Oslo")
        assert deployment.global_concurrency_limit.limit == 1
        write("site/drop/wave.csv", hide(survey(40)))

        # The server's own scheduler makes the runs. Rather than wait for night, bring two forward.
        ours = FlowRunFilter(deployment_id={"any_": [deployment.id]})
        planned = wait_for(
            lambda: (
                server.read_flow_runs(flow_run_filter=ours)[1:]
                and server.read_flow_runs(flow_run_filter=ours)
            )
        )
        for run, tally in zip(
            planned, ["Cleaned 1, skipped 0", "Cleaned 0, skipped 1"], strict=False
        ):
            assert run.auto_scheduled
            server.set_flow_run_state(
                run.id, Scheduled(scheduled_time=datetime.now(UTC)), force=True
            )
            wait_for(lambda run=run: server.read_flow_run(run.id).state.is_final())
            assert server.read_flow_run(run.id).state.is_completed(), Path("log").read_text()
            wait_for(
                lambda run=run, tally=tally: any(
                    log.flow_run_id == run.id and tally in log.message
                    for log in server.read_logs(limit=200, sort="TIMESTAMP_DESC")
                )
            )
    finally:
        serving.terminate()
        serving.wait(60)
    assert read("site/clean/wave.csv").height == 40
    assert len(json.loads(cli("runs", "--store", "site/jaccal.duckdb", "--json").out)) == 1
    assert "Traceback" not in Path("log").read_text()
    logged = [log.message for log in server.read_logs(limit=200, sort="TIMESTAMP_DESC")]
    assert any(re.match(r"Run 1 cleaned .*wave.csv into ", message) for message in logged)
    assert not any("_remember" in message for message in logged)


def test_with_no_server_serve_starts_one_and_prints_its_page(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    port = free_port()
    serving = start(
        "serve",
        job('cron = "0 2 * * *"'),
        "--port",
        port,
        env=environment | {"PREFECT_HOME": str(tmp_path / "home")},
    )
    try:
        page = re.search(r"http://\S+", serving.stderr.readline())[0]
        assert page == f"http://127.0.0.1:{port}/deployments"
        assert (
            "Prefect"
            in httpx.get(page, headers={"Accept": "text/html"}, follow_redirects=True).text
        )
        wait_for(lambda: httpx.post(f"http://127.0.0.1:{port}/api/flow_runs/count").json())
    finally:
        serving.send_signal(signal.SIGTERM)
    finish(serving)
    with pytest.raises(httpx.ConnectError):
        httpx.get(page)


def test_a_serve_that_is_killed_in_a_pass_finishes_the_work_when_restarted(tmp_path):
    environment = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    environment |= {"PREFECT_HOME": str(tmp_path / "home"), "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    path, port = job('cron = "0 2 1 1 *"').rename("site/R&D.toml"), free_port()
    api, store = f"http://127.0.0.1:{port}/api", Store.open(Path("site/jaccal.duckdb"), create=True)

    @contextmanager
    def serving():
        with Path("log").open("a") as log:
            options = {"stdout": log, "stderr": log, "start_new_session": True}
            process = start("serve", path, "--port", port, env=environment, **options)
        try:
            yield wait_for(lambda: post("deployments/filter"), 300)[0]
        finally:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def post(path, body=None):
        """Ask until the server answers: it may be starting, or its database may be busy."""

        def answer():
            with suppress(httpx.TransportError):
                reply = httpx.post(f"{api}/{path}", json=body, timeout=60)
                return reply.status_code != 503 and reply.raise_for_status()

        return wait_for(answer, 300).json()

    def make_a_pass(deployment):
        post(f"deployments/{deployment['id']}/create_flow_run", {"state": {"type": "SCHEDULED"}})

    def states():
        begun = {"flow_runs": {"state": {"type": {"not_any_": ["SCHEDULED"]}}}}
        return sorted(
            r["state_type"] for r in post("flow_runs/filter", begun) if r["deployment_id"]
        )

    write("site/drop/a.csv", hide(survey(40)))
    with store.holding(), serving() as deployment:  # The pass stands still, waiting for the store.
        make_a_pass(deployment)
        wait_for(lambda: states() == ["RUNNING"], 300)
    assert deployment["name"] == "R-D" and not Path("site/clean").exists()
    with serving() as deployment:
        wait_for(lambda: states() == ["COMPLETED", "CRASHED"], 300)
        assert read("site/clean/a.csv").height == 40
        write("site/drop/b.csv", "id,q\nsecret,a\nsecret,b\n")
        make_a_pass(deployment)
        wait_for(lambda: states() == ["COMPLETED", "CRASHED", "FAILED"], 300)
    assert "Duplicate ids: 'secret'" in Path("log").read_text()
    assert not any(
        b"'secret'" in file.read_bytes() for file in tmp_path.glob("home/**/prefect.db*")
    )
