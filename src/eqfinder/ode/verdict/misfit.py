"""Say whether the equations follow the data, and if not, by how much they miss and why."""

from collections.abc import Iterator

import numpy as np

from eqfinder.arrays import Array
from eqfinder.model.model import Model
from eqfinder.ode.joint.fit import Fit
from eqfinder.ode.joint.forcing import PROVEN_WHITE, Forcing, lag_correlations
from eqfinder.ode.joint.problem import Problem
from eqfinder.ode.search.inference import LOOKS_LIKE_NOISE
from eqfinder.ode.verdict.causes import is_a_map, likely_cause, undeclared_limit, understated_errors
from eqfinder.results import Doubt
from eqfinder.terms.formatting import digits, listed, percent

CLEARLY_ABSORBED = 10.0  # chi-square of model errors; chance gives the slack less
FAR = 2.0  # times the noise: a solution that misses by more does not follow the data
SMALL_MISS, LARGE_MISS = 0.03, 0.15  # of a sensor's spread: hard to see in a plot, and glaring
UNRESOLVED = 0.1  # of the fit's interval; faster dynamics may be an artefact of the quadrature
GENERAL_ADVICE = (
    "Terms may be missing: raise degree, or add terms, inputs or a hidden state. Noise that drifts "
    "slowly has the same effect."
)


def is_random(problem: Problem, fit: Fit, forcing: Forcing, model: Model) -> bool:
    """Whether the slack can be taken for random forcing.

    Where the forcing would be all that keeps the fit on the data, that needs proof.
    """
    if not forcing.is_white or is_a_map(problem):
        return False
    return (
        forcing.absorbed.max() > PROVEN_WHITE or not (times_noise(problem, fit, model) > FAR).any()
    )


def about_solution(
    problem: Problem, fit: Fit, forcing: Forcing, model: Model, *, diagnose: bool
) -> Iterator[Doubt]:
    """Doubts about equations that miss. It takes time to `diagnose` the cause."""
    sensors, names = problem.sensors, [sensor.name for sensor in model._sensors]
    random, noisy = model.diffusion.any(), (fit.noise > LOOKS_LIKE_NOISE * sensors.spread).any()
    absorbs = (forcing.absorbed > CLEARLY_ABSORBED) & ~forcing.cancels & (not random)
    coarse = model._posterior.step < UNRESOLVED * problem.grid.h.max()
    ratio = np.zeros(len(names))
    # Solving takes time, and a converged fit with no slack is a solution, if it is linear in
    # its unknowns.
    in_doubt = not fit.converged or len(problem.unknowns.adjustable(fit.free))
    if not random and (forcing.absorbed.any() or coarse or in_doubt):
        ratio = times_noise(problem, fit, model)
        # Chaos parts any solution from the data. Only slack, or a quick parting, is a misfit.
        horizon = model._horizon
        if not forcing.absorbed.any() and horizon and horizon[0] > 10 * problem.grid.step:
            ratio[:] = 0
    lags, limit = lag_correlations(problem, fit)
    missed = absorbs.any() or ((ratio > FAR).any() and not forcing.cancels.any())
    # A fit with no slack can pass its miss off as noise, but that noise then drifts.
    drifts = ((lags[:, 0] > limit) & (sensors.independent[: len(names)] == 1)).any() and not random
    unexplained = missed or not model.coefficients.any() or noisy or drifts
    cause = likely_cause(problem, fit, names) if diagnose and unexplained else ""
    if not model.coefficients.any():
        moves = "The states move, but no term explains how. Try order=2, or offer other terms."
        still = "The data look like noise. Sample faster or for longer."
        walk = "The states wander like a random walk, with no drift that these data can show."
        cause = (
            walk
            if random
            else cause or (moves if forcing.absorbed.any() or (lags[:, 0] > limit).any() else still)
        )
        yield Doubt("no-equations", f"No equations were found. {cause}")
    elif missed or cause:
        yield Doubt("misfit", f"{how_far(model, ratio)} {cause or GENERAL_ADVICE}")

    # An oscillation too fast for the sampling leaves a negative correlation at lag 2. Slack does
    # too, by following the noise, so that counts only where there is none.
    swinging = -lags[:, 1] * (not problem.strained(fit.slack).any())
    chased = forcing.cancels & (forcing.absorbed > CLEARLY_ABSORBED)
    chased = chased[sensors.state] | np.delete(chased, sensors.state).any()
    correlated = chased | (np.maximum(lags[:, 0], swinging) > limit)
    if unexplained or random or correlated.any() or sensors.independent.min() < 1:
        if text := undeclared_limit(problem, names):
            yield Doubt("at-limit", text)
        elif text := understated_errors(problem, fit, names):
            yield Doubt("small-error-bars", text)
        cause = cause or text
    yield from correlation_doubt(problem, names, correlated & (not cause))


def correlation_doubt(problem: Problem, names: list[str], correlated: Array) -> Iterator[Doubt]:
    sensors = problem.sensors
    modelled = sensors.independent[: len(names)] < 1
    if (correlated := correlated & ~modelled).any():
        yield Doubt(
            "correlated-residuals",
            f"Successive residuals of {listed(np.array(names)[correlated])} are correlated, so the "
            "errors are too small and some terms may be spurious. If the data were filtered, use "
            "the raw ones. If they swing from row to row, sample faster; if the noise drifts, keep "
            "only every few rows.",
        )
    elif modelled.any():
        rows = digits(1 / sensors.independent.min(), 2)
        yield Doubt(
            "correlated-residuals",
            f"The noise of {listed(np.array(names)[modelled])} is correlated from row to row. The "
            f"errors allow for that, by counting {rows} rows as one. If the data were filtered, "
            "the raw ones may tell more.",
        )


def how_far(model: Model, ratio: Array) -> str:
    """The miss of the worst sensor, in words that tell a small one from a large one."""
    solution = model._solution
    if solution is None or solution.diverges:
        return "The equations do not describe the data: solved, they blow up within the record."
    shares = solution.miss / solution.spread
    s = int(np.argmax(np.where(ratio > FAR, shares, shares * 1e-9)))
    verdict = (
        "The equations follow the data closely, but not to within the noise"
        if shares[s] < SMALL_MISS
        else "The equations follow the data only roughly"
        if shares[s] < LARGE_MISS
        else "The equations do not describe the data"
    )
    if 0 < ratio[s] < FAR and shares[s] >= SMALL_MISS:
        verdict = "The equations miss the data in a way that noise does not explain"
    times = f", {digits(ratio[s], 2)} times the noise" * bool(ratio[s] > 1.2)
    name = model._sensors[s].name
    return f"{verdict}: their solution misses {name} by {percent(shares[s])} of its spread{times}."


def times_noise(problem: Problem, fit: Fit, model: Model) -> Array:
    """By how many times its noise the solution misses each sensor."""
    solution, noise = model._solution, fit.noise[: len(model._sensors)]
    if solution is None or solution.diverges:
        return np.full(len(noise), np.inf)
    # The solver's own error must not pass for a miss on data with no noise.
    return solution.miss / np.maximum(noise, 1e-4 * problem.sensors.spread[: len(noise)])
