"""A small book, built with the real settings: chapters run together, once, and never go stale."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from snapshots import BOOK

PAGE = """---
jupytext:
  text_representation: {{extension: .md, format_name: myst}}
kernelspec: {{display_name: Python 3, language: python, name: python3}}
---
# Page

```{{code-cell}} ipython3
import pathlib, time
with open("{own}.log", "a") as log:
    log.write("ran ")
while not pathlib.Path("{other}.log").exists():  # ends only if the two run together
    time.sleep(0.1)
import library
```
"""
SPOILT_SLIDER = """
```{code-cell} ipython3
from booktools import slider
y = [0, 1]
slider(lambda fig, height: fig.subplots().plot(y), {"Height": [1]}, alt="A line")
y.append(0)
```
"""


def test_a_change_in_the_library_reaches_the_next_build(tmp_path):
    book = tmp_path / "book"
    for folder in ("_tooling", "_static"):
        shutil.copytree(BOOK / folder, book / folder)
    settings = (BOOK.parent / "_config.yml").read_text(encoding="utf-8")
    (tmp_path / "_config.yml").write_text(settings.replace("timeout: 600", "timeout: 120"))
    parts = "parts: [{chapters: [{file: book/b}]}]"
    (tmp_path / "_toc.yml").write_text(f"format: jb-book\nroot: book/a\n{parts}")
    (book / "references.bib").touch()
    (tmp_path / "_build" / "assets").mkdir(parents=True)
    (tmp_path / "_build" / "assets" / "tex-svg-full.js").touch()  # so that nothing is fetched
    for own, other in ("ab", "ba"):
        (book / f"{own}.md").write_text(PAGE.format(own=own, other=other))

    def build(library):
        (book / "library.py").write_text(library)
        command = [Path(sys.executable).with_name("jupyter-book"), "build", tmp_path, "-W"]
        env = os.environ | {"BOOK_JOBS": "2"}
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    status, log = build("print(6 * 7 * 1001)")
    assert status == 0, log
    assert "42042" in (tmp_path / "_build" / "html" / "book" / "b.html").read_text(encoding="utf-8")
    assert (book / "a.log").read_text() == "ran "
    status, log = build("import warnings; warnings.warn('')")
    assert status != 0 and "stderr" in log

    # One page fails in a cell, and the other in a slider whose data a later cell changes.
    with open(book / "a.md", "a") as page:
        page.write("\n```{code-cell} ipython3\nassert False, 'it moved'\n```\n")
    with open(book / "b.md", "a") as page:
        page.write(SPOILT_SLIDER)
    status, log = build("")
    first, second = log.splitlines()[-2:]
    line = (book / "a.md").read_text().splitlines().index("assert False, 'it moved'")
    assert status != 0 and first == f"book/a.md:{line}: AssertionError it moved"
    assert second.startswith("book/b.md, a slider") and "['Height'] now draws another" in second
