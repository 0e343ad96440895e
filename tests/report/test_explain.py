import hashlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from jaccal.report.wording import STATUSES
from jaccal.statuses import Status
from support import COMMUTE, COMMUTE_BOOK, hide, measurements, read, repeated, write

pytestmark = pytest.mark.usefixtures("stored")


def test_every_status_has_words():
    assert {status.label for status in Status} < set(STATUSES)


def test_filled_cells_are_explained_from_the_store_alone(cli):
    given = read(COMMUTE)
    cli(
        "impute",
        write("in.csv", COMMUTE.read_bytes()),
        "-o",
        "out.csv",
        "--codebook",
        COMMUTE_BOOK,
        *("--seed", 3, "--fill", "best"),
    )
    flags = read("out.flags.csv")
    for path in Path().glob("*.csv"):
        path.unlink()
    for id_, question, value, status, probability in flags.unique(["question", "status"]).rows():
        why = json.loads(cli("explain", id_, question, "--json").out)
        assert (why["value"], why["status"], why["held"]) == (
            value,
            status,
            given.filter(respondent=id_)[question].item(),
        )
        assert (why["seed"], why["input_hash"]) == (
            3,
            hashlib.sha256(COMMUTE.read_bytes()).hexdigest(),
        )
        words = cli("explain", id_, question).out
        assert STATUSES[status] in words
        if status == "imputed":
            assert why["levels"][0]["probability"] == why["probability"] == float(probability)
            assert sum(level["probability"] for level in why["levels"]) == pytest.approx(
                1, abs=1e-3
            )
            assert sum(level["parts"]["neighbours"] for level in why["levels"]) == pytest.approx(
                1, abs=0.02
            )
            for near in why["neighbours"]:
                assert near["answer"] == given.filter(respondent=near["id"])[question].item()
                assert (
                    0 < near["overlap"] < 8 and 0 <= near["calibrated"] <= 1 and near["id"] in words
                )


def test_rules_classes_and_gaps_that_stay_are_explained(cli):
    text = repeated(
        "region,car,fuel",
        (1, "south,yes,"),
        (1, "north,no,"),
        (1, "north,,diesel"),
        (4, "north,yes,diesel"),
    )
    book = write("book.toml", 'classes = ["region"]\n[questions.fuel]\nasked_if = { car = "yes" }')
    cli("impute", write("in.csv", text), "-o", "out.csv", "--codebook", book)
    left = cli("explain", 1, "fuel").out
    assert (
        "nobody who may donate" in left
        and "class of 'region'" in left
        and "region = 'south'" in left
    )
    assert (
        "did not apply" in cli("explain", 2, "fuel").out
        and "only if 'car' is 'yes'" in cli("explain", 2, "fuel").out
    )
    assert "deduced" in cli("explain", 3, "car").out
    assert json.loads(cli("explain", 4, "fuel", "--json").out)["status"] == "answered"
    for words, message in [
        ((9, "car"), "no respondent '9'"),
        ((1, "fule"), "Did you mean 'fuel'?"),
        ((1, "car", "--run", 5), "no run"),
    ]:
        assert message in cli("explain", *words, status=2).err

    code = "import sys; from jaccal.cli.main import run; "
    code += "run(['explain', '3', 'car']); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "deduced:" in loaded and not {"prefect", "scipy", "polars"} & {*loaded}


def test_a_chain_of_gates_is_followed_to_its_start_and_to_what_was_filled(cli):
    rows = (1, "no,,,"), (1, "yes,,,"), (6, "yes,no,,")
    book = write(
        "book.toml",
        '[questions.car]\nlevels = ["yes", "no"]\nasked_if = { consent = "yes" }\n'
        + "".join(f'[questions.{q}]\nasked_if = {{ car = "yes" }}\n' for q in ("fuel", "make")),
    )
    table = write("in.csv", repeated("consent,car,fuel,make", *rows))
    cli("impute", table, "-o", "out.csv", "--codebook", book)
    refused = cli("explain", 1, "fuel").out
    assert "'car' in turn is asked only if 'consent' is 'yes'" in refused
    assert "consent = 'no'" in refused
    assert "This run filled in car = 'no'." in cli("explain", 2, "fuel").out
    assert "It is a gate: 'fuel', 'make' are asked only if" in cli("explain", 2, "car").out
    assert "It read in.csv; pass --run" in cli("explain", 2, "height", status=2).err


@pytest.mark.parametrize("fill", ["best", "draw"])
def test_a_number_shows_its_expectation_its_interval_and_donors_near_it(cli, fill):
    truth = measurements()
    cli(
        "impute",
        write("in.csv", hide(truth)),
        "-o",
        "out.csv",
        "--fill",
        fill,
        "--blank-respondents",
        "fill",
    )
    flags, held = read("out.flags.csv").filter(question="own").head(40), 0
    for id_, value in flags.select("id", "value").rows():
        why = json.loads(cli("explain", id_, "own", "--json").out)
        held += why["lower"] <= truth["own"][int(id_)] <= why["upper"]
        assert why["lower"] < why["expected"] < why["upper"] < why["lower"] + 50
        assert (why["neighbours"][0]["id"], why["neighbours"][0]["answer"]) == (why["donor"], value)
        assert fill == "draw" or float(value) == pytest.approx(why["expected"], abs=0.5)
    assert held >= 31
    assert "nine in ten such respondents" in cli("explain", id_, "own").out
