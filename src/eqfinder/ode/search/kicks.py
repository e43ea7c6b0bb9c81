"""Share what a map leaves over between kicks and the sensors' noise (chapter 15).

The states of a kicked map follow the readings, so the residuals say little about the noise. And a
chaotic map can pass its kicks off as noise, which is a false optimum. So each law of the kicks and
of the noise is fitted afresh from the readings, and the score decides.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from eqfinder.arrays import Array, rms
from eqfinder.data.noise import StatedNoise
from eqfinder.ode.joint.collocation import MapDefect
from eqfinder.ode.joint.fit import Fit, readings, refine
from eqfinder.ode.joint.noise_model import DISPERSION_COST, NoiseModel, choose_law
from eqfinder.ode.joint.problem import Problem

GROWTH_COST = 1.0  # nats for noise or kicks in proportion to the state
CLEARLY = 1.0  # nats that a new account must gain, since a fit ends within about half of one
LADDER = (1.0, 0.3, 0.1)  # of slacks, from one at which the states lie on the readings
STEPS = 3  # on each rung

Reweigh = Callable[[Problem, Fit, NoiseModel], tuple[Problem, Fit]]


class Account(NamedTuple):
    """One model, under one law of the noise and one of the kicks."""

    noise_model: NoiseModel
    problem: Problem
    fit: Fit

    @property
    def cost(self) -> float:
        """Poisson's law fixes the size of the noise, and any other pays for having it fitted."""
        growths = (
            np.any(self.problem.kick_level),
            self.noise_model.kind in ("proportional", "mixed"),
        )
        fitted = np.count_nonzero(~self.noise_model.fixed)
        return float(self.fit.score + DISPERSION_COST * fitted + GROWTH_COST * sum(growths))


def better_account(present: Account, stated: StatedNoise, reweigh: Reweigh) -> Account | None:
    """The best account of the same terms, if it is clearly better than the present one."""
    problem = present.problem
    expected = _expected(problem, present.fit)
    # A population may dip to zero, and a fitted one a little below.
    can_grow = (expected.min(axis=1) > -0.1 * rms(expected)) & ~problem.exact
    growths = [can_grow & False, can_grow][: 1 + can_grow.any()]
    accounts = [
        _fitted(
            present._replace(noise_model=replace(present.noise_model, poisson=poisson)),
            replace(stated, kinds=kinds),
            grows,
            reweigh,
        )
        for kinds, grows in product(dict.fromkeys(_kinds(problem.grid.y, stated)), growths)
        for poisson in {False, "counts" in kinds}
    ]
    best = min(accounts, key=lambda account: account.cost)
    return best if best.fit.converged and best.cost < present.cost - CLEARLY else None


def _kinds(y: Array, stated: StatedNoise) -> Iterator[tuple[str, ...]]:
    """Each kind of noise, for those sensors that can have it and of which none was stated."""
    seen = np.isfinite(y)
    possible = {
        "additive": seen.any(axis=1),
        "counts": ((y >= 0) & (y % 1 == 0)).all(axis=1, where=seen),
        "proportional": (y > 0).all(axis=1, where=seen),
    }
    for kind, sensors in possible.items():
        pairs = zip(stated.kinds, sensors & ~stated.is_known, strict=True)
        yield tuple(own or (kind if can else "additive") for own, can in pairs)


def _fitted(start: Account, stated: StatedNoise, grows: Array, reweigh: Reweigh) -> Account:
    """Fit with ever less slack, and then learn it. The weights follow the fit."""
    model, problem, fit = start
    none = np.zeros(len(fit.noise))
    for slack in (*LADDER, None):
        y = np.where(model.outliers, np.nan, problem.grid.y)
        model = choose_law(model, y, readings(problem, fit), stated, none, none)
        expected = _expected(problem, fit)
        problem = replace(problem, kick_level=rms(expected) * grows, expected=expected)
        problem, fit = reweigh(problem, fit, model)
        if slack is None:
            fit = refine(problem, fit)
        else:
            slacks = np.where(problem.exact, 0, slack).clip(problem.least_slack)
            held = replace(fit, slack=slacks, imposed=True)
            fit = refine(problem, held, steps=STEPS, learn="nothing")
    return Account(model, problem, fit)


def _expected(problem: Problem, fit: Fit) -> Array:
    """Where each step would lead without a kick, (n, N - 1)."""
    values = problem.unknowns.unpack(fit.scaled)
    return MapDefect(problem.grid, problem.candidates, values, fit.free[:0], fit.states).nodes.f
