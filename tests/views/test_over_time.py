"""The page's first chart, in a browser."""

import json
import re

import pytest
from harness.browser import chromium, visit
from playwright.sync_api import expect


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def chart_of(page):
    return json.loads(page.locator("figure").first.get_attribute("data-json"))


def select(page, first, last):
    """Drags between two shares of the chart's width."""
    page.locator("#activity .overlay").scroll_into_view_if_needed()
    box = page.locator("#activity .overlay").bounding_box()
    page.mouse.move(box["x"] + first * box["width"], box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + last * box["width"], box["y"] + 20, steps=3)
    page.mouse.up()


def test_it_adds_up_to_the_reports_totals(browser, phases, here):
    phases.rexec("report", "--html", here / "page.html")
    report = json.loads(phases.rexec("report", "--json").stdout)
    with visit(browser, here / "page.html") as page:
        chart = chart_of(page)
        expect(page.locator("#activity [data-row]")).to_have_count(3)
    parts = {part["name"]: sum(part["microseconds"]) / 1e6 for part in chart["parts"]}
    assert parts["compute"] == pytest.approx(report["time"]["compute"], rel=0.01)
    assert sum(parts.values()) == pytest.approx(sum(report["time"].values()), rel=0.01)


def test_a_selection_shows_its_hot_code(browser, phases, steps_begin, here):
    phases.rexec("report", "--html", here / "page.html")
    with visit(browser, here / "page.html") as page:
        functions, calls = (
            page.locator(f"#activity [aria-label={it}]") for it in ("Function", "Call")
        )
        expect(functions).to_contain_text(re.compile("relax.*set_up"))
        share = steps_begin / chart_of(page)["end"]
        select(page, 0.01, share - 0.02)
        expect(functions).to_contain_text("set_up")
        expect(functions).not_to_contain_text("relax")
        expect(calls).not_to_contain_text("MPI_Barrier")
        command = page.locator("#activity output").inner_text().split()
        assert "relax" not in phases.rexec(*command[1:]).stdout

        page.set_viewport_size({"width": 800, "height": 900})
        expect(page.locator("#activity svg")).to_have_attribute("width", re.compile(r"^[67]\d\d$"))
        expect(functions).not_to_contain_text("relax")
        page.get_by_role("button", name="Clear selection").click()
        select(page, share + 0.02, 0.99)
        expect(functions).not_to_contain_text("set_up")
        expect(calls).to_contain_text("MPI_Barrier at main (phases.c:")


def test_the_page_of_a_window_and_a_rank(browser, phases, steps_begin, here):
    phases.rexec(
        "report", "--html", here / "page.html", "--from", steps_begin, "--ranks", 1, "--tree"
    )
    text = (here / "page.html").read_text()
    assert "set_up" not in text
    with visit(browser, here / "page.html") as page:
        chart = chart_of(page)
        assert chart["start"] == pytest.approx(steps_begin, abs=1e-3)
        assert [row["first"] for row in chart["rows"]] == [1]
        expect(page.locator("#code")).to_contain_text("Call tree")
        expect(page.locator("#code")).not_to_contain_text("checkpoint")
        expect(page.locator("#communication")).to_contain_text("rank 1 → rank 0")
