"""`rexec report --html`, in a browser. Every visit also fails on a console message or a request."""

import json
import os
import re

import pytest
from harness import EXAMPLES
from harness.browser import chromium, visit
from harness.build import build
from harness.folder import Folder
from harness.mpis import OPEN_MPI
from playwright.sync_api import expect

MARKUP = "</script><b>"
ARGUMENT = "\"'><b>bold</b><!--"
CHARTS = ["activity", "ranks", "flames", "traffic", "memory", "memory"]
WIDEN = EXAMPLES / "widen"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def run_lopsided(here, *arguments, **options):
    program = build("mpi/lopsided.c", mpi=OPEN_MPI)
    here.mpirun(OPEN_MPI, 4, "-q", program, *arguments, **options)


@pytest.fixture(scope="module")
def lopsided(tmp_path_factory):
    here = Folder(tmp_path_factory.mktemp("lopsided"))
    run_lopsided(here, ARGUMENT)
    return here


def page_of(here, *run):
    assert here.rexec("report", *run, "--html", "page.html").stdout == ""
    return here / "page.html"


def report_of(here):
    return json.loads(here.rexec("report", "--json").stdout)


def usual_charts(page):
    """Only some runs have steps and predictions, whose charts have tests of their own."""
    return [it for it in drawn_charts(page) if it not in ["steps", "whatif"]]


def drawn_charts(page):
    figures = page.locator("figure:has(svg)").all()
    assert len(figures) == page.locator("figure").count()
    return [figure.get_attribute("data-chart") for figure in figures]


def marks(page, chart, kind):
    return page.locator(f"[data-chart={chart}] [aria-label={kind}] > *")


def frame(page, name):
    return page.locator(f".frame[name={json.dumps(name)}] rect").first


def tip_at(page, mark):
    mark.scroll_into_view_if_needed()
    mark.hover(force=True)
    return page.locator("[aria-label=tip] text")


def test_the_page_says_what_the_report_says(browser, lopsided):
    report = report_of(lopsided)
    with visit(browser, page_of(lopsided)) as page:
        expect(page.locator("h1")).to_have_text(report["verdict"])
        expect(page.locator("h1")).to_be_in_viewport()
        shown = [int(text[:-1]) / 100 for text in page.locator(".tile strong").all_inner_texts()]
        keys = ("parallel", "load_balance", "communication")
        assert shown == pytest.approx([report["efficiency"][key] for key in keys], abs=0.0051)
        expect(page.locator(".finding")).to_have_count(len(report["findings"]))
        expect(page.locator(".finding").first).to_contain_text(report["findings"][0]["title"])
        expect(page.locator("#findings")).to_contain_text("caused by rank 1")
        expect(page.locator("#critical-path td").first).to_have_text("rank 1")
        expect(page.locator("#code table").first).to_contain_text("shared_work")
        barrier = page.locator("#communication tr", has_text="MPI_Barrier")
        expect(barrier.locator("td").nth(1)).to_have_text("40")
        assert usual_charts(page) == CHARTS


def test_the_charts_show_what_the_program_did(browser, lopsided):
    with visit(browser, page_of(lopsided)) as page:
        compute = marks(page, "ranks", "bar").and_(page.locator("[fill='var(--part-0)']"))
        widths = [bar.bounding_box()["width"] for bar in compute.all()]
        assert len(widths) == 4 and max(widths) == widths[1]

        sizes = marks(page, "traffic", "text").all_text_contents()
        assert sizes == ["10.0 KiB", "20.0 KiB", "30.0 KiB", "40.0 KiB"]
        last_cell = marks(page, "traffic", "rect").last
        expect(tip_at(page, last_cell)).to_contain_text("rank 3 to rank 0")
        page.get_by_role("button", name="Messages").click()
        assert marks(page, "traffic", "text").all_text_contents() == ["10"] * 4

        heap = json.loads(page.locator("[data-chart=memory]").last.get_attribute("data-json"))
        peaks = [max(filter(None, levels)) / 2**20 for _, levels in heap["lines"]]
        assert peaks == pytest.approx([18, 34, 50, 66], abs=3)
        expect(marks(page, "memory", "line")).to_have_count(8)


def test_names_stay_text(browser, lopsided):
    with visit(browser, page_of(lopsided)) as page:
        expect(page.locator(".d3-flame-graph-label", has_text=MARKUP).first).to_be_visible()
        frame(page, MARKUP).hover()
        expect(page.locator(".flame-details")).to_contain_text(f"{MARKUP} in lopsided")
        expect(page.locator("#code table").first).to_contain_text(MARKUP)
        expect(page.locator("#code table").last).to_contain_text("<img src=x onerror=alert(1)>.c")
        expect(page.locator(".command")).to_contain_text("<b>bold</b><!--")
        expect(page.locator("img, b:text-is('bold'), b:empty, b b")).to_have_count(0)
        expect(page.locator("script")).to_have_count(4)


def test_the_flame_graph_zooms_and_searches(browser, lopsided):
    with visit(browser, page_of(lopsided)) as page:
        width = page.locator(".flame").evaluate("flame => flame.clientWidth")
        # It is scaled in floating point.
        whole = re.compile(rf"^({width}(\.000\d*)?|{width - 1}\.999\d*)$")
        expect(frame(page, "all")).to_have_attribute("width", whole)
        before = frame(page, MARKUP).get_attribute("width")
        assert 0 < float(before) < width / 2
        frame(page, MARKUP).click()
        expect(frame(page, MARKUP)).to_have_attribute("width", whole)
        expect(frame(page, "shared_work")).to_have_count(0)
        page.get_by_role("button", name="Reset zoom").click()
        expect(frame(page, MARKUP)).to_have_attribute("width", before)

        found = page.locator("#code output")
        page.get_by_role("searchbox").fill("operator[](")
        expect(found).to_have_text("No match")
        page.get_by_role("searchbox").fill("SHARED_w")
        milliseconds = float(re.fullmatch(r"([\d.]+) ms, .*%", found.inner_text())[1])
        assert milliseconds == pytest.approx(320, rel=0.2)
        seconds = {row["name"]: row["seconds"] for row in report_of(lopsided)["functions"]}
        # The flame graph counts a sample in the clock that it calls too.
        assert milliseconds == pytest.approx(1000 * seconds["shared_work"], rel=0.1)
        page.get_by_role("button", name="CPU time of rank 1").click()
        assert float(found.inner_text().split()[0]) < milliseconds / 2

        page.get_by_role("button", name="Heap at its peak").click()
        frame(page, "main").hover()
        expect(page.locator(".flame-details")).to_contain_text(re.compile(r": 1[67]\d\.\d MiB"))


def test_the_policy_forbids_the_network(browser, lopsided):
    with visit(browser, page_of(lopsided)) as page:
        policy = page.locator("meta[http-equiv=Content-Security-Policy]").get_attribute("content")
    sources = {source for rule in policy.split(";") for source in rule.split()[1:]}
    assert policy.startswith("default-src 'none';")
    assert sources == {"'none'", "'unsafe-inline'", "data:"}


def test_the_charts_follow_a_narrowing_window(browser, lopsided):
    with visit(browser, page_of(lopsided), color_scheme="dark") as page:
        page.set_viewport_size({"width": 390, "height": 800})
        expect(frame(page, "all")).to_have_attribute("width", re.compile(r"^3\d\d$"))
        assert usual_charts(page) == CHARTS
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_text_needs_no_javascript(browser, lopsided):
    with visit(browser, page_of(lopsided), java_script_enabled=False) as page:
        assert "because of rank 1" in page.locator("#findings").inner_text()
        assert "MPI_Sendrecv" in page.locator("#communication").inner_text()
        assert "needs JavaScript" in page.locator("figure").first.inner_text()


@pytest.mark.large
def test_4096_ranks(browser, lopsided, here):
    here.run(WIDEN, lopsided / "rexec.data/latest", "wide", 1024)
    file = page_of(here, "wide")
    assert file.stat().st_size < 1 << 20
    with visit(browser, file) as page:
        expect(page.locator("header")).to_contain_text("4096 ranks on 32 hosts")
        expect(page.locator("#findings")).to_contain_text("caused by ranks 1024-2047")
        assert usual_charts(page) == CHARTS
        assert page.locator("*").count() < 10_000
        rows = page.locator("#activity [data-row^=ranks]")
        expect(rows).to_have_count(32)
        assert rows.first.bounding_box()["height"] >= 7
        expect(marks(page, "ranks", "text")).to_have_text(re.compile(r"rank [12]\d{3} computes"))
        cells = marks(page, "traffic", "rect")
        expect(cells).to_have_count(128)
        assert cells.first.bounding_box()["width"] >= 3
        tip = tip_at(page, cells.first)
        expect(tip).to_contain_text("ranks 0-31 to ranks 1024-1055")
        expect(tip).to_contain_text("320.0 KiB")
        expect(page.locator("#memory")).to_contain_text("median")


@pytest.mark.alone
def test_threads_without_mpi(browser, here):
    here.rexec("-q", build("queueing.c"))
    with visit(browser, page_of(here)) as page:
        expect(page.locator(".finding").first).to_contain_text("Lock contention")
        expect(page.locator(".tile").first).to_contain_text("threads")
        expect(frame(page, "under_lock")).to_be_visible()
        expect(page.locator("#communication")).to_have_count(0)


def test_a_run_without_samples_or_timeline(browser, here):
    program = build("mpi/lopsided.c", mpi=OPEN_MPI)
    here.mpirun(OPEN_MPI, 2, "-q", "--no-trace", "--only", "mpi", program)
    with visit(browser, page_of(here)) as page:
        assert drawn_charts(page) == ["ranks", "traffic"]
        expect(page.locator("#code")).to_contain_text("no CPU samples")
        expect(page.locator("#memory")).to_contain_text("needs a timeline")
        expect(page.locator("#critical-path")).to_have_count(0)


def test_a_run_that_does_nothing(browser, here):
    here.rexec("-q", "true")
    with visit(browser, page_of(here)) as page:
        expect(page.locator("#findings")).to_contain_text("Nothing was found")
        assert not re.search("NaN|undefined|inf%", page.locator("main").inner_text())


def test_a_crashed_run(browser, here):
    run_lopsided(here, "crash", status=None)
    with visit(browser, page_of(here)) as page:
        expect(page.locator("header")).to_contain_text("SIGSEGV")
        expect(page.locator("#crash")).to_contain_text("crashed with SIGSEGV on rank 1")
        expect(page.locator("#crash .stack")).to_contain_text("main (lopsided.c:")
        assert {"ranks", "flames", "traffic"} <= set(drawn_charts(page))


def test_a_pipe_is_not_replaced_by_the_page(lopsided, here):
    os.mkfifo(here / "pipe")
    result = lopsided.rexec("report", "--html", here / "pipe", status=None)
    assert result.returncode and "not a regular file" in result.stderr
    assert (here / "pipe").is_fifo()
