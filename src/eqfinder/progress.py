"""A line of progress for long fits, on a terminal or in a notebook and nowhere else."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

QUIET_SECONDS = 3.0


@contextmanager
def progress(enabled: bool = True) -> Iterator[Callable[[], object]]:
    """Yield a function to call after each step. The line is wiped at the end."""
    in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
    stream = sys.stdout if in_notebook else sys.stderr
    enabled = enabled and stream is not None  # a program with no console has none
    with tqdm(
        file=stream,
        disable=True if not enabled else False if in_notebook else None,  # None: unless a terminal
        delay=QUIET_SECONDS,
        leave=False,
        miniters=1,
        bar_format="eqfinder: searching, step {n}, {elapsed}",
    ) as line:
        yield line.update
