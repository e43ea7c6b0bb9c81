"""The built book in Chromium. With REQUIRE_BROWSER set, as in CI, nothing here may skip."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from importlib.util import find_spec

import nbformat
import numpy as np
import pytest
from booktools import sliders
from browser import LAPTOP, PHONE, chromium, find_chromium, inspect, visit
from lab import write_copy
from playwright.sync_api import expect
from snapshots import BOOK, NOT_COMPARED, SNAPSHOTS, chapters, code_cells

SITE = BOOK.parent / "_build" / "html"
pytestmark = pytest.mark.browser


def require(condition, reason):
    if not condition:
        (pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip)(reason)


@pytest.fixture(scope="module")
def browser():
    require(find_chromium(), "no Chromium found; install it, or set CHROMIUM to its path")
    with chromium() as launched:
        yield launched


@pytest.mark.parametrize("source", sorted(BOOK.glob("*.md")), ids=lambda source: source.stem)
def test_page(browser, source):
    built = SITE / "book" / f"{source.stem}.html"
    require(built.exists(), "the page is not built; run make book")
    require(any(SITE.glob("_static/tex-svg*.js")), "built without npm, so MathJax is online")
    with visit(browser, built) as (page, faults):
        assert inspect(page) + faults == []
        if source.stem[0].isdigit():
            assert page.locator(".book-slider").count(), "every chapter has a slider"
        if source in chapters():
            check_download(page, source)


def check_download(page, source):
    """The button saves the chapter's code, and prose with the site's numbers and citations."""
    with page.expect_download() as saved:
        page.locator(".btn-download-notebook-button").evaluate("link => link.click()")
    assert saved.value.suggested_filename == f"{source.stem}.ipynb"
    cells = nbformat.read(saved.value.path(), as_version=4).cells
    code = [cell.source for cell in cells if cell.cell_type == "code"]
    assert code == [cell.source for cell in code_cells(source)], "run make book"
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    prose = re.sub(r"\\tag\{(.*?)\}", r"(\1)", " ".join(prose.split()))
    parts = ".caption-number, .eqno, .std-numref, .pasted-text, a[href*='bibliography.html']"
    shown = page.locator(f"article :is({parts}):not(.cell_output table *)").all_text_contents()
    assert [text for text in shown if " ".join(text.strip("#").split()) not in prose] == []
    assert not re.search(r"\{[\w:-]+\}`|```\{", prose)


def printed(cell):
    """A cell's outputs as nbval compares them. Sliders differ between the site and a kernel."""
    streams = [output.text for output in cell.outputs if output.output_type == "stream"]
    shown = [
        {kind: value for kind, value in output.data.items() if kind not in NOT_COMPARED}
        for output in cell.outputs
        if "data" in output and not re.search("book-slider|with sliders", str(output.data))
    ]
    return "".join(streams), shown


@pytest.mark.parametrize("source", chapters(), ids=lambda source: source.stem)
def test_the_build_gave_the_recorded_outputs(source):
    runs = [folder / f"{source.stem}.ipynb" for folder in (SITE.parent / "executed", SNAPSHOTS)]
    require(runs[0].exists(), "the page is not built; run make book")
    built, recorded = (nbformat.read(run, as_version=4).cells for run in runs)
    built = [cell for cell in built if cell.cell_type == "code"]
    advice = f"run make book; if the change is meant, make record CHAPTERS={source.stem}"
    for new, old in zip(built, recorded, strict=True):
        if not {"nbval-ignore-output", "nbval-skip"} & set(old.metadata.tags):
            assert printed(new) == printed(old), f"{advice}\n{new.source}"


def test_a_command_is_copied_without_its_prompt(browser):
    require((SITE / "book" / "index.html").exists(), "the page is not built; run make book")
    with visit(browser, SITE / "book" / "index.html") as (page, _):
        page.evaluate("addEventListener('copy', e => window.copied = e.target.value)")
        page.locator(".highlight-console", has_text="$ make").first.locator(".copybtn").click()
        assert page.evaluate("window.copied").startswith("make ")


def built_page(name):
    require((SITE / name).exists(), "the page is not built; run make book")
    return SITE / name


def test_a_tap_in_the_middle_of_its_bar_opens_a_solution(browser):
    with visit(browser, built_page("book/01-sparse-regression.html")) as (page, _):
        page.set_viewport_size(PHONE)
        solution = page.locator(".solution").first
        expect(solution).to_have_class(re.compile("toggle-hidden"))
        solution.locator(".admonition-title").click()
        expect(solution).not_to_have_class(re.compile("toggle-hidden"))
        assert "#" not in page.url


def test_every_verdict_is_in_view_on_a_phone(browser):
    with visit(browser, built_page("book/what-reproduces.html")) as (page, _):
        page.set_viewport_size(PHONE)
        verdicts = page.locator("article td:last-child")
        edges = verdicts.evaluate_all("all => all.map(e => e.getBoundingClientRect().right)")
        assert 0 < max(edges) <= PHONE["width"]


def test_a_search_result_opens_at_the_marked_word(browser):
    with visit(browser, built_page("search.html")) as (page, _):
        page.goto(f"{page.url}?q=certificate")
        page.locator("ul.search a[href*='01-sparse']").first.click()
        expect(page.locator("article span.highlighted").first).to_be_in_viewport(timeout=60_000)


@pytest.fixture
def server(tmp_path):
    """The address of a JupyterLab that serves tmp_path/notebooks, on this machine alone."""
    require(find_spec("jupyterlab"), "JupyterLab is not installed; run make setup-lab")
    (tmp_path / "notebooks").mkdir()
    settings = tmp_path / "lab/user-settings/@jupyterlab/notebook-extension"
    settings.mkdir(parents=True)  # to draw the cells that are out of view too
    (settings / "tracker.jupyterlab-settings").write_text('{"windowingMode": "none"}')
    private = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    options = ["--ip=127.0.0.1", "--port=0", "--no-browser", "--allow-root"]
    options += ["--LabApp.news_url=", "--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command = [sys.executable, "-m", "jupyterlab", tmp_path / "notebooks", *options]
    with subprocess.Popen(command, env=os.environ | dict.fromkeys(private, str(tmp_path))) as lab:
        try:
            while not any(found := [p.read_text() for p in tmp_path.glob("jpserver-*.json")]):
                assert lab.poll() is None
                time.sleep(0.2)
            info = json.loads(found[0])
            yield f"{info['url']}lab/tree/%s?token={info['token']}"
        finally:
            lab.terminate()


def test_a_working_copy_runs_in_jupyterlab(browser, server, tmp_path):
    source = chapters(["01"])[0]
    write_copy(source, tmp_path / "notebooks")
    patience = {"timeout": 300_000}
    page = browser.new_page(viewport=LAPTOP)
    page.route(lambda url: not url.startswith("http://127.0.0.1:"), lambda route: route.abort())
    page.goto(server % f"{source.stem}.ipynb")
    expect(page.get_by_text("| Idle")).to_be_visible(**patience)
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.locator(".lm-Menu [data-command='runmenu:run-all']").click()
    panel = page.locator(".widget-vbox").first
    expect(panel.locator("img")).to_be_visible(**patience)
    before = panel.locator("img").get_attribute("src")
    handle = panel.locator(".noUi-handle").first
    handle.press("ArrowLeft" if float(handle.get_attribute("aria-valuenow")) else "ArrowRight")
    expect(panel.locator("img")).not_to_have_attribute("src", before, **patience)
    expect(page.locator(".jp-InputPrompt", has_text="*")).to_have_count(0, **patience)
    assert not page.locator("[data-mime-type='application/vnd.jupyter.stderr']").count()
    text = page.locator(".jp-Notebook").inner_text()
    assert "Fig. 1.1" in text and "Solution to Exercise 1.1" in text and "$$" not in text
    folded = page.locator(".jp-collapseHeadingButton.jp-mod-collapsed")
    assert folded.count() == text.count("Solution to Exercise")
    page.close()


def test_the_checks_notice_each_fault(browser, tmp_path, monkeypatch):
    shown = []
    monkeypatch.setenv("BOOK_STATIC", "1")
    monkeypatch.setattr(sliders, "display", shown.append)
    sliders.slider(
        lambda fig, height, _: fig.subplots().plot(height * np.arange(3)),
        {"Works": [1, 2], "Idle": [1, 2]},
        alt="A line",
        figsize=(2, 1),
    )
    shutil.copy(BOOK / "_static" / "slider.js", tmp_path)
    server = socket.create_server(("127.0.0.1", 0))
    address = f"http://127.0.0.1:{server.getsockname()[1]}/a.png"
    (tmp_path / "page.html").write_text(
        f'<script src="slider.js"></script><article>{shown[0].data}<p class="math">x^</p>'
        '<div class="math"><mjx-container><svg style="width: 50vw"></svg></mjx-container></div>'
        '<table style="width: 1px"><tr><td>3.2 &times; 10</td></tr></table>'
        f'<img src="{address}"><p style="width: 900px">wide<!--{"." * 4_000_000}-->'
    )
    with server, visit(browser, tmp_path / "page.html") as (page, faults):
        found = "\n".join(inspect(page) + faults)
    for fault in ["typeset", "alternative", "weighs", "nothing: Idle", "sideways", "requests http"]:
        assert fault in found
    assert "equations shrink" in found and "breaks across lines: 3.2" in found
    assert "Works" not in found
