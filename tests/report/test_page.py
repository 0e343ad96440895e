"""The report, in headless Chromium."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from support import COMMUTE, COMMUTE_BOOK, hide, measurements, survey, write

SECTIONS = [
    "gaps",
    "decisions",
    "routing",
    "patterns",
    "cases",
    "shares",
    "relationships",
    "accuracy",
    "reuse",
    "calibration",
    "drift",
    "methods",
    "settings",
    "questions",
]
OVERFLOWING = """() => [...document.querySelectorAll('svg text')].filter(text => {
    const inner = text.getBoundingClientRect(), outer = text.closest('svg').getBoundingClientRect();
    return inner.left < outer.left - 1 || inner.right > outer.right + 1;
}).map(text => text.textContent)"""


@pytest.fixture
def browse():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    chromium = next(filter(None, map(shutil.which, names)), None)
    if not chromium:
        assert not os.environ.get("CI"), "CI must have Chromium"
        pytest.skip("Chromium is not installed")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=["--disable-quic"])

        def open_page(path):
            page, events = browser.new_page(viewport={"width": 1000, "height": 800}), []
            page.on("request", lambda request: events.append(request.url))
            page.on("console", lambda message: events.append(message.text))
            page.goto(Path(path).absolute().as_uri())
            assert events == [page.url], "it must need nothing but itself"
            return page

        yield open_page
        browser.close()


@pytest.mark.slow
def test_the_page_leads_with_its_verdict_and_holds_no_respondent(cli, browse):
    cli(
        "impute",
        COMMUTE,
        "-o",
        "out.csv",
        "--codebook",
        COMMUTE_BOOK,
        *("--report", "page.html", "--direct", "--fill", "best"),
    )
    page = browse("page.html")
    assert page.eval_on_selector_all("h2", "all => all.map(h => h.id)") == SECTIONS
    assert "beat the commonest answer" in page.inner_text("#verdict")
    assert (
        page.locator("#warnings").bounding_box()["y"]
        < page.locator("svg").first.bounding_box()["y"]
        < 800
    )
    assert page.locator("svg").count() >= 6 and "Weighted by weight" in page.inner_text("body")
    assert "R0" not in page.inner_text("body")
    assert page.pdf().startswith(b"%PDF")


@pytest.mark.slow
def test_150_long_and_hostile_questions_stay_readable_and_stay_text(cli, browse):
    hostile = "</text></svg><script>document.title='x'</script><img src=x> $a^{ & {{7*7}}"
    table = hide(survey(80, 150)).with_columns(pl.col("q0").replace("a0", hostile))
    wording = "How Strongly Would You Agree With What We Were Wondering About? " * 4
    write(
        "in.csv", table.rename(lambda name: {"id": "id", "q0": hostile}.get(name, wording + name))
    )
    cli("impute", "in.csv", "-o", "out.csv", "--report", "page.html", "--direct", "--method", "knn")
    page = browse("page.html")
    assert page.title() == "jaccal: in.csv" and page.locator("script, img").count() == 0
    assert page.inner_text("body").count(hostile) >= 2
    assert page.locator(".question").count() == 150
    assert page.evaluate(OVERFLOWING) == []
    assert max(chart.bounding_box()["height"] for chart in page.locator("svg").all()) < 950
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


@pytest.mark.slow
def test_questions_with_no_gap_take_no_chart_or_table(cli, browse):
    table = survey(80, 40)
    write("in.csv", table.with_columns(hide(table)["q7"]))
    cli("impute", "in.csv", "-o", "out.csv", "--report", "page.html", "--direct", "--method", "knn")
    page = browse("page.html")
    assert page.locator(".question").count() == 40 and page.locator(".question table").count() == 1
    assert page.locator("svg text", has_text=re.compile(r"^q\d")).all_text_contents() == ["q7"] * 2


@pytest.mark.parametrize("text", ["a,b\nx,y\n", "a,b\nx,\nx,\n", "a,b\nx,y\n,\nz,\n"])
def test_a_tiny_table_has_a_report_too(cli, text):
    cli("impute", write("in.csv", text), "-o", "out.csv", "--report", "page.html", "--direct")
    assert "too few answers" in Path("page.html").read_text()


@pytest.mark.usefixtures("stored")
def test_a_run_that_a_gate_stopped_can_be_reported_on(cli):
    from jaccal import CheckError
    from jaccal.flows import impute_flow

    with pytest.raises(CheckError):
        impute_flow(COMMUTE, "out.csv", {"gates": {"max_share_shift": 0}})
    cli("report", 1, "-o", "page.html")
    assert "max_share_shift = 0 points" in Path("page.html").read_text()


@pytest.mark.slow
def test_the_page_shows_what_filling_did_to_numbers_and_relationships(cli, browse):
    words = ["impute", write("in.csv", hide(measurements(2000), 0.3)), "-o", "out.csv", "--direct"]
    cli(*words, "--report", "best.html", "--fill", "best")
    text = browse("best.html").inner_text("body")
    assert "stronger beyond chance" in text and "of the information is missing" in text
    assert "The chained equations settled" in text and "that of the mean" in text
    cli(*words, "--report", "many.html", "--imputations", 2)
    text = browse("many.html").inner_text("body")
    assert "the relationships between the answers hold" in text
    assert "fill draw" in text and "best" not in text and "stronger beyond chance" not in text


@pytest.mark.slow
@pytest.mark.usefixtures("stored")
def test_imputations_show_their_chains_from_a_random_start_to_where_they_settle(cli, browse):
    truth = measurements()
    tall = pl.col("mother") > 175
    table = write("in.csv", truth.with_columns(own=pl.when(~tall).then("own")))
    words = "impute", table, "-o", "out.csv", "--skips", "fill", "--imputations", 3, "--json"
    traces = json.loads(cli(*words, "--report", "page.html").out)["traces"]
    chains = np.array(traces["own"])
    assert [*traces] == ["own"] and len(np.unique(chains[:, -1])) == 3
    gone, given = (truth.filter(rows)["own"] for rows in (tall, ~tall))
    assert chains[:, 0] == pytest.approx(0, abs=0.2)
    assert chains[:, -1].mean() == pytest.approx(
        (gone.mean() - given.mean()) / given.std(), abs=0.3
    )
    assert json.loads(cli(*words).out)["traces"] == traces  # From blocks that were stored.
    assert "turn" in browse("page.html").locator("#chains ~ svg").first.text_content()


@pytest.mark.slow
def test_a_banners_index_leads_to_tables_whose_headings_stay_in_view(cli, browse):
    cli("table", COMMUTE, "--codebook", COMMUTE_BOOK, "--by", "area", "-o", "banner.html")
    page = browse("banner.html")
    page.click("#index >> text=fuel")
    table = page.locator("section:target")
    assert "Asked if car is 'Yes'." in table.inner_text()
    assert table.locator("tr.share th").all_inner_texts() == ["Petrol", "Diesel", "Electric"]
    page.evaluate("document.querySelector('section:target tr.base').scrollIntoView()")
    assert table.locator("thead").bounding_box()["y"] == pytest.approx(0, abs=1)
