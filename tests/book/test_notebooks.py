"""The working copies read like the site, and keep what a reader does to them."""

import re
from urllib.parse import unquote

import markup
import nbformat
import pytest
from lab import write_copy
from snapshots import chapters, code_cells

RAW = re.compile(r"\{[\w:-]+\}`|(```|:::)\{|^\(.*\)=$|\$\$ *\([\w-]+\)|^:[\w -]|^%|[\f\v]", re.M)


@pytest.mark.parametrize("page", markup.pages(), ids=lambda page: page.stem)
def test_no_notebook_holds_raw_markup(page):
    notebook = markup.as_notebook(page)
    nbformat.validate(notebook)
    prose = "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")
    raw = [prose[found.start() : found.end() + 40] for found in RAW.finditer(prose)]
    assert not raw, "record the chapter, mend the label, or teach book/_tooling/markup.py"
    code = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    assert code == [cell.source for cell in code_cells(page)]


def test_every_chapter_is_a_notebook():
    assert set(chapters()) <= set(markup.pages())


@pytest.mark.parametrize("page", chapters(), ids=lambda page: page.stem)
def test_no_fit_can_print_its_progress_into_a_page(page):
    # Importing booktools silences the line of progress that a slow fit would print.
    assert re.search(r"^(from|import) booktools", code_cells(page)[0].source, re.MULTILINE)


def test_solutions_are_folded_and_the_text_after_them_is_not(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# Title\n\n$$\nx = 1\n$$ (eq-one)\n\n```{exercise}\n:label: ex\n\nWhy?\n```\n\n"
        "```{solution} ex\n:class: dropdown\n\nBecause.\n```\n\nOnwards, {unknown}`role`.\n"
    )
    cells = markup.as_notebook(page).cells
    assert [(cell.source, bool(cell.metadata)) for cell in cells] == [
        ("# Title", False),
        ("$$\nx = 1 \\tag{1}\n$$", False),
        ("### Exercise 1", False),
        ("Why?", False),
        ("#### Solution to Exercise 1", True),
        ("Because.", False),
        ("### Back to the text", False),
        ("Onwards, {unknown}`role`.", False),
    ]
    assert RAW.search(cells[-1].source)


@pytest.mark.parametrize("edited", [False, True])
def test_a_copy_follows_its_chapter_until_it_is_edited(tmp_path, capsys, edited):
    for version in ("old", "new"):
        (tmp_path / version).mkdir()
        (tmp_path / version / "page.md").write_text(f"The {version} text.")
    write_copy(tmp_path / "old" / "page.md", tmp_path)
    copy = nbformat.read(tmp_path / "page.ipynb", as_version=4)
    copy.cells.append(nbformat.v4.new_code_cell("mine = 1" if edited else ""))
    nbformat.write(copy, tmp_path / "page.ipynb")
    write_copy(tmp_path / "old" / "page.md", tmp_path)
    assert nbformat.read(tmp_path / "page.ipynb", as_version=4) == copy
    write_copy(tmp_path / "new" / "page.md", tmp_path)
    text = nbformat.read(tmp_path / "page.ipynb", as_version=4).cells[0].source
    assert text == ("The old text." if edited else "The new text.")
    assert ("you have edited" in capsys.readouterr().out) == edited


@pytest.mark.parametrize(("content", "replaced"), [("", True), ("{", False), ("{}", False)])
def test_an_empty_copy_is_replaced_and_a_broken_one_kept(tmp_path, capsys, content, replaced):
    (tmp_path / "page.md").write_text("The text.")
    (tmp_path / "page.ipynb").write_text(content)
    write_copy(tmp_path / "page.md", tmp_path)
    assert ("The text." in (tmp_path / "page.ipynb").read_text()) == replaced
    assert ("rename it" in capsys.readouterr().out) != replaced


@pytest.mark.parametrize("page", chapters(), ids=lambda page: page.stem)
def test_a_downloaded_chapter_links_only_to_its_own_headings(page):
    cells = [c for c in markup.as_notebook(page, alone=True).cells if c.cell_type == "markdown"]
    prose = "\n".join(cell.source for cell in cells)
    headings = {title.replace(" ", "-") for title in re.findall(r"^#+ (.*)", prose, re.M)}
    assert ".ipynb#" not in prose
    assert set(map(unquote, re.findall(r"\]\(#(.*?)\)", prose))) <= headings
