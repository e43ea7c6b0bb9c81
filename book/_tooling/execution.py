"""Run the chapters side by side before Sphinx reads them, and hand MyST-NB the results.

They reach it through its cache. That is emptied first, as it cannot see a change in the library.
A chapter that fails does not stop the others, and the build ends by naming each failed cell.
"""

import os
import shutil
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import joblib
import nbformat
from jupyter_cache import get_cache
from jupyter_cache.base import CacheBundleIn
from jupyter_cache.executors.utils import single_nb_execution
from myst_nb.core.read import create_nb_reader
from nbclient.exceptions import CellExecutionError, DeadKernelError
from sphinx.util import logging

ERROR_WIDTH = 160  # characters of each error in the closing lines
CHECK_SLIDERS = "from booktools.sliders import check_sliders\ncheck_sliders()"

logger = logging.getLogger(__name__)


def executed_folder(app):
    """Where the last build's notebooks lie, with their outputs."""
    return Path(app.outdir).parent / "executed"


def run_chapters(app, env, docnames):
    config, folder = env.mystnb_config, executed_folder(app)
    cache = get_cache(config.execution_cache_path)
    cache.clear_cache()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    # The kernels inherit these. The matrices are small, so threads cost more than they save.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    notebooks = {}
    for path in (Path(env.doc2path(name)) for name in docnames):
        text = path.read_text(encoding="utf-8")
        if reader := create_nb_reader(str(path), env.myst_config, config, text):
            notebooks[path] = reader.read(text)
            notebooks[path].cells.append(nbformat.v4.new_code_cell(CHECK_SLIDERS))

    # A thread only waits for its kernel. The longest pages start first, so that all end together.
    pool = ThreadPoolExecutor(int(os.environ.get("BOOK_JOBS") or joblib.cpu_count()))
    options = {"timeout": config.execution_timeout, "allow_errors": False}
    jobs = {
        pool.submit(single_nb_execution, notebooks[path], str(path.parent), **options): path
        for path in sorted(notebooks, key=lambda path: -path.stat().st_size)
    }
    failures = []
    try:
        for job in as_completed(jobs):
            path = jobs[job]
            if isinstance(job.exception(), DeadKernelError):
                failures.append(f"{path.relative_to(app.srcdir)}: the kernel died; out of memory?")
                continue
            result = job.result()
            if result.err:
                logger.info(f"{path.name} failed:\n{result.exc_string}")
                failures.append(_failed_cell(path.relative_to(app.srcdir), result))
                continue
            result.nb.cells.pop()
            logger.info(f"Ran {path.name} in {result.time:.0f} s")
            nbformat.write(result.nb, folder / f"{path.stem}.ipynb")
            bundle = CacheBundleIn(result.nb, str(path))
            cache.cache_notebook_bundle(bundle, check_validity=False, overwrite=True)
    finally:
        pool.shutdown(cancel_futures=True)
    if failures:  # an exception would bury these lines under Sphinx's own traceback
        sys.exit("\n".join(["\nThese cells failed; the details are above.", *sorted(failures)]))


def _failed_cell(path, result):
    """The file and line of the cell at which a run stopped, and its error."""
    started = [i for i, cell in enumerate(result.nb.cells) if cell.get("execution_count")]
    last, lines = max(started, default=0), result.nb.metadata["source_map"]
    place = f"{path}:{lines[last]}" if last < len(lines) else f"{path}, a slider after the end"
    if isinstance(result.err, CellExecutionError):
        error = f"{result.err.ename} {result.err.evalue}"
    else:
        error = f"{type(result.err).__name__} {result.err}"
    return f"{place}: {textwrap.shorten(error, ERROR_WIDTH)}"
