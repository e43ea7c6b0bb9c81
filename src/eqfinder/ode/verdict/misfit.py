"""Doubts about what discovered equations leave unexplained, with the likely cause."""

from collections.abc import Iterator

import numpy as np

from eqfinder.model.model import Model
from eqfinder.ode.joint.discrepancy import FLAW, is_steerable, is_white, largest_discrepancy
from eqfinder.ode.joint.fit import Fit
from eqfinder.ode.joint.forcing import Forcing
from eqfinder.ode.joint.problem import Problem
from eqfinder.ode.verdict import judge
from eqfinder.ode.verdict.causes import likely_cause, sensor_bias, undeclared_limit
from eqfinder.results import Doubt
from eqfinder.terms.formatting import listed, percent

RESOLVED = 10  # steps of the fit, or of a solver within one of those, that make a long way
APART = 2.0  # spreads; two unrelated paths on one attractor differ by the root of that
GENERAL_ADVICE = (
    "Terms may be missing: raise degree, or add terms, inputs or a hidden state. Noise that drifts "
    "slowly has the same effect."
)


def about_solution(
    problem: Problem, fit: Fit, forcing: Forcing, model: Model, *, diagnose: bool
) -> Iterator[Doubt]:
    """Doubts about equations that miss. It takes time to `diagnose` the cause."""
    names, random = [sensor.name for sensor in model._sensors], model.diffusion.any()
    discrepant, found = problem.sensors.discrepant, model.coefficients.any()
    patterned = not random and (
        discrepant or forcing.is_evident.any() or not is_white(problem, fit)
    )
    miss = _large_miss(problem, fit, forcing, model) if found and not random else ""
    cause = (
        likely_cause(problem, fit, names) if diagnose and (patterned or miss or not found) else ""
    )
    if not found:
        if random:
            cause = "The states wander like a random walk, with no drift that these data can show."
        elif patterned and not cause:
            cause = "The states move, but no term explains how. Try order=2, or offer other terms."
        cause = cause or "The data look like noise. Sample faster or for longer."
        yield Doubt("no-equations", f"No equations were found. {cause}")
    elif miss:
        yield Doubt("misfit", f"{miss} {cause or GENERAL_ADVICE}")
    elif discrepant and (cause or largest_discrepancy(problem, fit) > FLAW):
        size = percent(largest_discrepancy(problem, fit))
        words = (
            f"The residuals hold a pattern of up to {size} of the spread, which the errors allow"
        )
        yield Doubt("correlated-residuals", f"{words} for. {cause or GENERAL_ADVICE}")
    elif patterned and not discrepant:
        words = (
            "The residuals hold a pattern, so the errors are too small and terms may be spurious."
        )
        yield Doubt("correlated-residuals", f"{words} {cause or GENERAL_ADVICE}")
    elif random and diagnose and (cause := sensor_bias(problem, fit, names)):
        yield Doubt("correlated-residuals", f"The residuals need not be random forcing. {cause}")
    is_counted = random and model.noise_model == "counts"  # a kicked population is often zero
    if (patterned or random) and not is_counted and (text := undeclared_limit(problem, names)):
        yield Doubt("at-limit", text)
    if (uneven := forcing.uneven & forcing.is_evident).any():
        yield Doubt(
            "uneven-forcing",
            f"The kicks on {listed(np.array(model.names)[uneven])} are larger in some states than "
            "in others, but the fit gives them one size. That invents a drift towards where they "
            "are small, so some terms may be false. Choose variables in which the kicks are even, "
            "such as the logarithm of a population.",
        )


def _large_miss(problem: Problem, fit: Fit, forcing: Forcing, model: Model) -> str:
    """The verdict on the model's solution, unless only chaos parts that from the record."""
    is_solution = fit.converged and not problem.strained(fit.slack).any()
    is_solution |= problem.grid.discrete and not forcing.is_evident.any()
    follows = is_solution and largest_discrepancy(problem, fit) < judge.LARGE_MISS
    # Solving takes time, and on a fine grid such a fit has been solved already.
    is_fine = problem.grid.discrete or RESOLVED * model._posterior.step > problem.grid.h.max()
    is_steered = problem.sensors.discrepant and is_steerable(problem, fit)
    if follows and is_fine and not is_steered and (fit.noise < problem.sensors.spread / 2).all():
        return ""
    miss = judge.misfit(model)
    return "" if miss and follows and _is_chaos(model, problem.grid.step) else miss


def _is_chaos(model: Model, step: float) -> bool:
    """Whether a solution follows the record for a while, and then keeps to the same region."""
    solution, horizon = model._solution, model._horizon
    if not (solution and horizon) or solution.diverges:
        return False
    return horizon[0] > RESOLVED * step and bool((solution.miss < APART * solution.spread).all())
