"""From written equations and runs to their best exact fits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eqfinder.arrays import Array
from eqfinder.ode.joint.fit import Fit, refine, residuals
from eqfinder.ode.joint.grid import Run, make_grid
from eqfinder.ode.joint.problem import Problem
from eqfinder.ode.joint.smoothing import LEAST_TIMES, smooth
from eqfinder.ode.joint.specification import Specification
from eqfinder.ode.joint.unknowns import Constant
from eqfinder.ode.search.inference import LOOKS_LIKE_NOISE, Inference, Inquiry, Report
from eqfinder.ode.search.search import RIVAL_MARGIN
from eqfinder.ode.written.optima import (
    FLAT,
    Attempt,
    centred,
    descend,
    fastest,
    make_exact,
    misfit,
    with_priors,
)
from eqfinder.ode.written.scales import Balance
from eqfinder.ode.written.translate import Task, translate
from eqfinder.terms.expressions import Tree, variables_in

ATTEMPTS = 12
PILOT_RUNS = 16  # that find the way, before all runs are fitted from there
SEARCH_WIDTH = 3.0  # of a constant's prior on the way: factors of e, or times its size
STIFF = 30.0  # the fastest rate times the step, past which the usual quadrature misleads Newton
CLOSE = 30.0  # nats within which an optimum of the pooled runs may yet win once they may differ


class Solved(NamedTuple):
    spec: Specification
    inquiry: Inquiry
    inference: Inference
    others: list[Attempt]  # further optima, each under the first noise model and grid
    gaps: list[float]  # by how many nats they fall behind
    balance: Balance


def solve_written(task: Task, runs: Sequence[Run], report: Report) -> Solved:
    seen = np.isfinite(np.vstack([run.y for run in runs[:PILOT_RUNS]])).any(axis=0)
    pilot = runs[:PILOT_RUNS] if seen.all() else runs
    spec, inquiry, optima = _first_optima(task, runs, pilot, report, rough=False)
    if optima and _looks_like_noise(optima[0].problem, optima[0].fit):
        # The smoother takes a signal with few samples in each cycle for noise.
        again = _first_optima(task, runs, pilot, report, rough=True)
        if any(misfit(one) < misfit(optima[0]) - RIVAL_MARGIN for one in again[2]):
            spec, inquiry, optima = again
    found = [(spec, inquiry, one) for one in optima]
    if optima and (task.vary or len(pilot) < len(runs) or task.equations.open):
        leading = [one for one in optima[:2] if misfit(one) < misfit(optima[0]) + CLOSE]
        if contest := task.vary and len(leading) > 1 and not task.equations.open:
            found = [_widened(task, pilot, one, spec, report) for one in leading]
            found.sort(key=lambda triple: misfit(triple[2]))
        if not contest or len(pilot) < len(runs):
            found = [_widened(task, runs, found[0][2], spec, report)]
    if not found or not np.isfinite(found[0][2].fit.score):
        raise ValueError(
            "no solution of the equations could be fitted; check their signs and starts, and give "
            "rough values in guess="
        )
    (spec, inquiry, best), others = found[0], [one for _, _, one in found[1:]]
    gaps = [misfit(one) - misfit(best) for one in others]
    inference = _search(inquiry, best) if task.equations.open else _finish(inquiry, best)
    return Solved(spec, inquiry, inference, others, gaps, _balance(task, runs, rough=spec.rough))


def _first_optima(
    task: Task, runs: Sequence[Run], pilot: Sequence[Run], report: Report, *, rough: bool
) -> tuple[Specification, Inquiry, list[Attempt]]:
    """The optima of the pilot's runs, with no constant varying and no term added."""
    balance = _balance(task, runs, rough=rough)
    sizes, constants = balance.draw()
    extended, spec = translate(task, pilot, sizes, _priors(task, constants, positive=True))
    inquiry = Inquiry(extended, spec := replace(spec, rough=rough), report)
    if np.quantile(fastest(Attempt(inquiry.problem, inquiry.start)), 0.9, method="higher") > STIFF:
        inquiry = Inquiry(extended, spec := replace(spec, stiff=True), report)
    attempts, held = _attempts(task, inquiry, balance), balance.scale_setters
    return spec, inquiry, descend(attempts, report, held, whole=not task.equations.open)


def _looks_like_noise(problem: Problem, fit: Fit) -> bool:
    sensors = problem.sensors
    pairs = zip(residuals(problem, fit), sensors.spread[: sensors.real], strict=False)
    return any(len(r) > LEAST_TIMES and r.std() > LOOKS_LIKE_NOISE * sd for r, sd in pairs)


def _finish(inquiry: Inquiry, best: Attempt) -> Inference:
    """Suit the noise model and the grid to the exact fit."""
    inquiry.restart(best.problem, best.fit)
    inquiry.revise()
    problem, fit, _ = centred(make_exact(Attempt(inquiry.problem, inquiry.search.best)), FLAT)
    return Inference(problem, inquiry.noise_model, [fit], np.ones(1), None, np.ones(len(fit.noise)))


def _search(inquiry: Inquiry, best: Attempt) -> Inference:
    """Search for further terms as `discover` does, and then make the best fits exact."""
    inquiry.restart(best.problem, best.fit)
    inquiry.search.run(replace(inquiry.start, scaled=best.fit.scaled, states=best.fit.states))
    inquiry.revise()
    inference = inquiry.conclude()
    exact = _finish(inquiry, make_exact(Attempt(inference.problem, inference.fits[0])))
    problem, fits = exact.problem, list(exact.fits)
    for rival in inference.fits[1:]:
        scaled = problem.unknowns.carry(inference.problem.unknowns, rival.scaled)
        fits.append(refine(problem, replace(fits[0], support=rival.support, scaled=scaled)))
    usable = np.isfinite([fit.score for fit in fits])
    return replace(
        exact,
        fits=[fit for fit, good in zip(fits, usable, strict=True) if good],
        probabilities=inference.probabilities[usable],
        landscape=inference.landscape,
    )


def _widened(
    task: Task, runs: Sequence[Run], pilot: Attempt, like: Specification, report: Report
) -> tuple[Specification, Inquiry, Attempt]:
    """The whole problem, with all runs and the constants that vary, from a pilot's values."""
    equations, n = task.equations, len(task.equations.states)
    priors = _priors(task, pilot.constants, positive=False, exactly=True)
    balance = _balance(task, runs, rough=like.rough)
    for name in task.vary:
        c = equations.constants.index(name)
        trees = [
            *equations.rates,
            *equations.readings.values(),
            *(s.value for s in equations.starts),
        ]
        variable = equations.variables.index(name)
        if priors[c].centre > 0 and (
            priors[c].low >= 0 or any(_multiplies(t, variable) for t in trees)
        ):
            priors[c] = priors[c]._replace(width=SEARCH_WIDTH, logarithmic=True, keeps_sign=True)
        else:  # the common value may be near zero, and then says nothing of how far runs differ
            size = max(priors[c].size, balance.draw().constants[c])
            priors[c] = priors[c]._replace(size=size, width=SEARCH_WIDTH * size)
    sizes = np.sqrt(np.mean(pilot.fit.states[:n] ** 2, axis=1))
    extended, spec = translate(
        task, runs, sizes, priors, vary=task.vary, search=bool(equations.open)
    )
    inquiry = Inquiry(extended, spec := replace(spec, stiff=like.stiff, rough=like.rough), report)
    states = inquiry.start.states.copy()
    for j, name in enumerate(task.vary, n):
        if not spec.varying[j]:
            states[j] = priors[equations.constants.index(name)].centre
    start = replace(inquiry.start, support=inquiry.problem.unknowns.support(), states=states)
    held = balance.scale_setters
    optima = descend([Attempt(inquiry.problem, start, 1)], report, held, whole=not equations.open)
    return spec, inquiry, optima[0] if optima else Attempt(inquiry.problem, start)


def _multiplies(tree: Tree, variable: int) -> bool:
    """Whether a constant is anywhere a factor, and so differs between runs by factors."""
    if tree[0] in ("variable", "number") or variable not in variables_in(tree):
        return False
    own = ("variable", variable), ("negative", ("variable", variable))
    is_factor = tree[0] in ("*", "/", "**") and any(branch in own for branch in tree[1:])
    return is_factor or any(_multiplies(branch, variable) for branch in tree[1:])


def _balance(task: Task, runs: Sequence[Run], *, rough: bool) -> Balance:
    record, equations = task.record, task.equations
    times = [start.time for start in equations.starts]
    columns = zip(
        [*record.names, *record.input_names], np.c_[record.y, record.inputs].T, strict=True
    )
    known = {name: float(np.sqrt(np.nanmean(column**2))) for name, column in columns}
    spans = [np.ptp(np.r_[run.t, times]) for run in runs]
    rates, paces = {}, []
    if usable := [run for run in runs if np.ptp(run.t) > 0]:
        grid = make_grid(usable, unbroken=True)
        for name, y in zip(record.names, grid.y, strict=True):
            if len(np.unique(grid.node[np.isfinite(y)])) >= LEAST_TIMES and np.nanstd(y) > 0:
                slopes = np.abs(smooth(grid, y, rough=rough)[1] * grid.warp)
                # Over decades of time a mean would see only the start.
                rates[name] = float(
                    np.sqrt(np.mean(slopes**2))
                    if (grid.warp == 1).all()
                    else np.percentile(slopes, 70)
                )
                paces.append(rates[name] / np.nanstd(y))
    pace = max(np.mean(paces or [0]), 1 / (np.median(spans) or 1))
    known |= {name: abs(value) for name, value in task.guess.items()}
    return Balance(equations, known, rates, float(pace))


def _priors(task: Task, sizes: Array, *, positive: bool, exactly: bool = False) -> list[Constant]:
    """Priors for the way to a fit. Most constants are written to be positive, and stay so best."""
    priors = []
    for name, size in zip(task.equations.constants, sizes.tolist(), strict=True):
        low, high = task.bounds.get(name, (-np.inf, np.inf))
        centre = size if exactly else -size if task.guess.get(name, 1) < 0 or high <= 0 else size
        if not low < centre < high:
            inside = min(abs(size), (high - low) / 4) / 2
            centre = float(np.clip(centre, low + inside, high - inside))
        size = max(abs(size), abs(centre)) or 1.0
        logarithmic = positive and centre != 0 and task.guess.get(name) != 0
        width = SEARCH_WIDTH * (1 if logarithmic else size)
        priors.append(Constant(centre, width, logarithmic, low=low, high=high, size=size))
    return priors


def _attempts(task: Task, inquiry: Inquiry, balance: Balance) -> Iterator[Attempt]:
    problem, start, rng = inquiry.problem, inquiry.start, np.random.default_rng(0)
    nominal = balance.draw()
    for number in range(ATTEMPTS if task.equations.constants or problem.hidden.any() else 1):
        sizes, constants = balance.draw(rng) if number > 1 else nominal
        constants[balance.scale_setters] = nominal.constants[balance.scale_setters]
        # Guesses hold the draws close, yet they may be far off too.
        far = np.exp(rng.normal(size=len(constants)) * (number > 3))
        guessed = np.isin(task.equations.constants, list(task.guess))
        priors = _priors(task, constants * np.where(guessed, far, 1), positive=number % 3 != 1)
        states = start.states * np.where(problem.hidden, sizes / nominal.states, 1.0)[:, None]
        fit = replace(start, support=problem.unknowns.support(), states=states)
        yield Attempt(with_priors(problem, priors), fit, first_rung=2 * (number % 4 == 3))
