"""`fit`: from equations as they stand on paper, through the joint fit, to a model."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from eqfinder.data.names import identifiers
from eqfinder.data.noise import Noise, as_noise, error_columns, intervals, state_noise
from eqfinder.data.records import read_record
from eqfinder.model.model import Model
from eqfinder.ode.joint.grid import Run
from eqfinder.ode.runs import without_input_spikes
from eqfinder.ode.search.inference import Inference
from eqfinder.ode.written import statements
from eqfinder.ode.written.solving import Solved, solve_written
from eqfinder.ode.written.translate import Task
from eqfinder.ode.written.verdict import summarise_written
from eqfinder.progress import progress as show_progress


def fit(
    equations: str,
    x: Any,
    t: Any = None,
    *,
    run: str | None = None,
    guess: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    vary: str | Sequence[str] | None = None,
    noise: Noise | str | None = None,
    progress: bool = True,
) -> Model:
    """Estimate the constants of equations that you write down, with error bars.

    Parameters
    ----------
    equations : str
        One statement to a line, or separated by ``;``, with ``#`` for comments. ``x' = ...`` or
        ``x'' = ...`` gives a rate, and may end in ``+ ...`` to search for further terms.
        ``x(0) = ...`` gives a start; without one it is estimated. ``name = ...`` says what the
        column of that name measures, or else is an abbreviation. A column with a state's name
        measures that state, another column in the text is an input, and any other name is a
        constant to estimate. The text is never run as code.
    x, t, run
        As for :func:`discover`. The columns of a bare array are the readings that the text
        defines, and then the states, in their order.
    guess : dict from a constant to a rough value, optional
        Ordinary problems need none.
    bounds : dict from a constant or a state to (low, high), optional
        Either end may be None.
    vary : list of str, optional
        Constants that differ from run to run around a common value.
    noise : Noise or str, optional
        What you know about the sensors, or just the kind of their noise.
    progress : bool
        Whether a fit that takes more than three seconds says so on a terminal or in a notebook.

    Returns
    -------
    Model
        Its states are an exact solution of the equations.

    Raises
    ------
    ValueError
        For bad input, with the line of the text; and past 20,000 characters or 100 constants.

    Examples
    --------
    >>> import numpy as np, eqfinder
    >>> t = np.linspace(0, 5, 50)
    >>> x = 3 * np.exp(-0.7 * t) + np.random.default_rng(0).normal(0, 0.02, 50)
    >>> model = eqfinder.fit("x' = -k*x", {"t": t, "x": x})
    >>> round(model.constants["k"].value, 1)
    0.7
    """
    lines, stated = statements.split(equations), as_noise(noise)
    only = {name: name for name in statements.wanted_columns(lines)}
    record = read_record(x, t, run=run, extra=error_columns(stated), only=only)
    read = statements.interpret(lines, record.names, record.time_column)
    record = record.with_inputs(read.inputs)
    for name, column in zip(record.names, record.y.T, strict=True):
        if not np.isfinite(column).any():
            raise ValueError(f"the column {name!r} is empty; drop it, and its state is hidden")
    task = Task(
        equations=read,
        record=record,
        noise=state_noise(stated, record),
        guess=dict(_guesses(guess, read.constants)),
        bounds={
            _known(k, "bounds", [*read.constants, *read.states]): v
            for k, v in intervals(bounds, "bounds").items()
        },
        vary=list(
            dict.fromkeys(
                _known(k, "vary", read.constants)
                for k in ([vary] if isinstance(vary, str) else vary or [])
            )
        ),
    )
    if task.vary and not record.run.any():
        raise ValueError("vary needs several runs; name their column in run=, or pass a list")
    for name, value in task.guess.items():
        low, high = task.bounds.get(name, (value, value))
        if not low <= value <= high:
            raise ValueError(f"the guess of {name} lies outside its bounds; correct one of them")
    with show_progress(progress) as step, np.errstate(all="ignore"), threadpool_limits(1):
        results: list[Solved] = []

        def method(runs: list[Run]) -> Inference:
            results.append(solve_written(task, runs, step))
            return results[-1].inference

        _, notes = without_input_spikes(record, task.noise, method)
        return summarise_written(task, results[-1], notes)


def _known(name: Any, option: str, names: list[str]) -> str:
    spelt = identifiers([str(name).replace("'", "_dot")])[0]
    if spelt not in names:
        raise ValueError(f"{option} names {name!r}; choose from {', '.join(names) or 'nothing'}")
    return spelt


def _guesses(given: Any, constants: list[str]) -> Iterator[tuple[str, float]]:
    if given is not None and not isinstance(given, Mapping):
        raise ValueError(f"guess must be a dict such as {{'k': 0.5}}, but is {given!r}")
    for name, value in (given or {}).items():
        if not (isinstance(value, int | float | np.number) and np.isfinite(value)):
            raise ValueError(f"guess[{name!r}] is {value!r}; give a finite number")
        yield _known(name, "guess", constants), float(value)
