"""Write the pages as notebooks to work in, which git ignores. A reader's edits are never replaced.

Usage: python book/_tooling/lab.py, and then: jupyter lab notebooks
"""

import hashlib

import nbformat
from markup import as_notebook, pages
from snapshots import BOOK

FOLDER = BOOK.parent / "notebooks"


def write_copy(page, folder):
    """Write the page's notebook, unless the copy that is there is up to date or has been edited."""
    notebook, path = as_notebook(page), folder / f"{page.stem}.ipynb"
    notebook.metadata["written_as"] = _digest(notebook)
    if path.exists() and path.stat().st_size:
        try:
            copy = nbformat.read(path, as_version=4)
        except (ValueError, AttributeError, nbformat.ValidationError):
            print(f"{path} is not a notebook that can be read; rename it to get a new copy.")
            return
        if copy.metadata.get("written_as") == notebook.metadata["written_as"]:
            return
        if copy.metadata.get("written_as") != _digest(copy):
            print(f"{page.name} has changed, but you have edited {path}; rename it to get both.")
            return
    folder.mkdir(exist_ok=True)
    nbformat.write(notebook, path)


def _digest(notebook):
    # Running a notebook changes its outputs and can add an empty cell, and neither is an edit.
    return hashlib.sha256("".join(cell.source for cell in notebook.cells).encode()).hexdigest()


if __name__ == "__main__":
    for page in pages():
        write_copy(page, FOLDER)
