"""What each release stored still opens, whole, and programs written against it still work."""

import gzip
import json
import re
import shutil
from pathlib import Path

import polars as pl
import pytest

from jaccal import JaccardImputer
from jaccal.imputation import file
from jaccal.store import migrations
from releases import freeze
from support import finish, read, start, unprivileged, write

pytestmark = pytest.mark.slow
HERE = Path(__file__).parent
CURRENT = f"format-{migrations.current_version()}"


def frozen_as(*kinds):
    folders = sorted(folder for kind in kinds for folder in HERE.glob(f"{kind}-*"))
    return pytest.mark.parametrize("frozen", folders, ids=lambda p: p.name, indirect=True)


every_format = frozen_as("format")


@pytest.fixture
def frozen(request, _in_an_empty_folder):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)
    for name in ("jaccal.duckdb", "expected.json"):
        write(name, gzip.decompress(Path(f"{name}.gz").read_bytes()))
    return json.loads(Path("expected.json").read_text())


def missing_from(found, expected, at=""):
    """List where values differ. A later release may add keys, and None asks only for the key."""
    if isinstance(expected, dict) and isinstance(found, dict):
        inner = (
            missing_from(found[k], v, f"{at}/{k}") if k in found else [f"{at}/{k}"]
            for k, v in expected.items()
        )
        return [place for places in inner for place in places]
    if isinstance(expected, list) and isinstance(found, list) and len(found) == len(expected):
        return missing_from(dict(enumerate(found)), dict(enumerate(expected)), at)
    return [] if expected in (None, found) else [f"{at}: {found!r}, not {expected!r}"]


def test_the_current_format_has_a_fixture():
    assert (HERE / CURRENT).is_dir()


def test_the_comparison_sees_a_lost_key_and_a_changed_value():
    assert missing_from({"a": [1, 2], "new": 0}, {"a": [1, 3], "b": None}) == [
        "/a/1: 2, not 3",
        "/b",
    ]


@frozen_as("format", "pieces")
def test_published_values_and_explanations_never_move(cli, frozen):
    cli("runs")
    assert freeze.views() == frozen["views"]
    for _ in ("as it was", "after a prune"):
        found = freeze.explanations(frozen["views"]["fills"])
        facts = {asked: [said[0], None] for asked, said in frozen["explanations"].items()}
        assert missing_from(found, facts) == []
        cli("prune")
    assert freeze.views()["fills"] == frozen["views"]["fills"]


@every_format
def test_a_read_only_store_is_read_and_left_as_it_is(frozen):
    (words, (said, _)), *_ = frozen["explanations"].items()
    Path("jaccal.duckdb").chmod(0o400)
    before = Path("jaccal.duckdb").read_bytes()
    explained = json.loads(finish(start(*words.split(), "--json", **unprivileged()))[0])
    assert missing_from(explained, said) == []
    assert "read-only" in finish(start("prune", **unprivileged()), 2)[1]
    assert Path("jaccal.duckdb").read_bytes() == before


@every_format
@pytest.mark.parametrize("run", [1, 4, 7, 8, 11])
def test_its_reports_can_be_written(cli, frozen, run):
    cli("report", run, "-o", "page.html")
    filled = sum(gap[0] == run and gap[4] is not None for gap in frozen["views"]["fills"])
    assert f"<b>{filled}</b>of" in Path("page.html").read_text()


@every_format
@pytest.mark.parametrize("way", [["--direct"], []], ids=["direct", "flow"])
def test_its_runs_serve_as_donors_and_returning_respondents_keep_their_values(
    cli, frozen, way, request
):
    if not way:
        request.getfixturevalue("stored")
    for run, words in enumerate(freeze.RUNS[:8], 1):
        command = words.split()[0]
        more = {3: ["--imputations", 2], 8: ["--label", "satisfaction"]}.get(run, [])
        said = cli(command, "third.csv", "-o", "out.csv", "--donors", run, *more, *way).out
        assert ("was rebuilt" in said) == (request.node.callspec.params["frozen"].name != CURRENT)
        for end, id_ in ((".csv", "respondent"), (".flags.csv", "id")):
            before, after = read(f"published/{run}{end}"), read(f"out{end}")
            assert after.filter(pl.col(id_).is_in(before[id_].implode())).equals(before)
        assert set(read("out.csv")["respondent"]) == set(read("third.csv")["respondent"])
        assert run == 8 or after.height > before.height


@frozen_as("pieces")
def test_a_table_in_pieces_is_whole_has_a_report_and_serves_as_donors(cli, frozen):
    flags = read("published/1.flags.csv")
    stored = [(gap[2], gap[3], gap[4], gap[5]) for gap in frozen["views"]["fills"]]
    assert set(stored) == set(flags["id", "question", "value", "status"].rows())
    cli("report", 1, "-o", "page.html")
    assert f"<b>{flags['value'].count()}</b>of" in Path("page.html").read_text()
    cli("impute", "first.csv", "-o", "out.csv", "--donors", 1, "--direct")
    assert not read("out.csv")["satisfaction"].has_nulls()


@every_format
def test_a_wave_gives_the_model_of_the_run_that_it_followed(cli, frozen):
    for run in (2, 7):
        words = ["third.csv", "-o", "out.csv", "--direct", "--save-model", f"{run}.jaccal"]
        cli("impute", *words, "--donors", run)
        assert file.read(Path(f"{run}.jaccal")).tuned.settings.seed == 3


@every_format
@pytest.mark.usefixtures("stored")
def test_its_job_skips_what_it_published_until_the_codebook_changes(cli, frozen):
    assert "Skipped" in cli("impute", "--job", "job.toml").out
    (output,) = Path("clean").glob("*[!s].csv")
    published = read(output)
    write("codebook.toml", "min_donors = 2\n" + Path("codebook.toml").read_text())
    assert "Filled" in cli("impute", "--job", "job.toml").out
    # The draws are new, and so may differ in who has a car.
    again = read(output)
    assert again.drop("fuel").null_count().equals(published.drop("fuel").null_count())
    assert again["fuel"].is_null().equals(again["car"] == "No", check_names=False)


@pytest.mark.parametrize("frozen", sorted(p.parent for p in HERE.glob("*/*.jaccal")), indirect=True)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_saved_model_fills_and_its_returning_respondents_keep_their_values(cli, frozen):
    cli("impute", "third.csv", "--model", "draw.jaccal", "-o", "out.csv", "--direct")
    found, published = read("out.csv"), read("published/model.csv")
    assert JaccardImputer.load("draw.jaccal").transform(read("third.csv")).equals(found)
    assert found.drop("fuel").null_count().equals(published.drop("fuel").null_count())
    is_returning = pl.col("respondent").is_in(read("first.csv")["respondent"].implode())
    assert found.filter(is_returning).height == 60
    assert found.filter(is_returning).equals(published.filter(is_returning))


@pytest.mark.usefixtures("server")
def test_a_program_for_release_0_1_0():
    from releases import program_0_1_0

    expected = json.loads((HERE / "program_0_1_0.json").read_text())
    changes = missing_from(program_0_1_0.results(), expected)
    # The default fill is the one change, and the changelog has its upgrade step.
    assert [c for c in changes if not re.search(r"/fill(/1)?: 'draw', not 'best'$", c)] == []


@pytest.mark.parametrize(
    "path",
    [
        "fill.impute_flow",
        "fill.classify_flow",
        "similarity.similarity_flow",
        "evaluate.evaluate_flow",
        "job.job_flow",
    ],
)
def test_a_deployment_of_the_first_release_still_finds_its_flow(path):
    from jaccal import flows

    # isort: split
    from prefect.flows import load_flow_from_entrypoint

    assert load_flow_from_entrypoint(f"jaccal.flows.{path}") is getattr(flows, path.split(".")[1])
