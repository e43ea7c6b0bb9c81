"""`fit` beside SciPy from one start and from many, on equations with hidden states.

Writes results/written_hidden.csv, for chapter 13. Both are told the equations, the starts, and
that the noise is additive. SciPy also needs bounds, and gets some that hold the truth.
"""

import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.integrate import odeint
from scipy.optimize import least_squares
from scipy.stats import qmc
from study import command_line, run_study

import eqfinder

DRAWS = 6
NOISE = 0.05  # of the reading's standard deviation
VARIETY = 1.5  # factor within which a true constant lies from its family's typical one
REACH, OFF_CENTRE = 100, 10  # factors from the middle of the bounds to their ends, and the truth
STARTS = (1, 5, 20)  # the first is the middle of the bounds
MOST_STEPS = 50  # of one descent, or a few lost ones would take most of SciPy's time


class Family(NamedTuple):
    """The first state is measured, and the others are hidden."""

    text: str
    rates: Callable
    typical: dict
    start: list
    t: np.ndarray


def tissue(s, _, ke, k12, k21):
    return k21 * s[1] - (ke + k12) * s[0], k12 * s[0] - k21 * s[1]


def culture(s, _, mu, half, gain, death):
    growth = mu * s[0] * s[1] / (half + s[1])
    return growth - death * s[0], -growth / gain


def gene(s, _, a, half, d, g):
    return s[1] - g * s[0], a / (1 + (s[0] / half) ** 4) - d * s[1]


def masses(s, _, k, c, pull, back):
    return s[2], s[3], -k * s[0] - c * s[2] + pull * (s[1] - s[0]), back * (s[0] - s[1])


def brusselator(s, _, a, b, c, d):
    return a - (b + d) * s[0] + c * s[0] ** 2 * s[1], b * s[0] - c * s[0] ** 2 * s[1]


FAMILIES = {
    "Drug in blood and tissue": Family(
        "x' = k21*z - (ke + k12)*x; z' = k12*x - k21*z; x(0) = 20; z(0) = 0",
        tissue,
        {"ke": 0.2, "k12": 1.2, "k21": 0.5},
        [20, 0],
        np.geomspace(0.1, 24, 16),
    ),
    "Culture with unseen food": Family(
        "g = mu*x*s/(K + s); x' = g - d*x; s' = -g/Y; x(0) = 0.1; s(0) = 20",
        culture,
        {"mu": 0.6, "K": 8, "Y": 0.4, "d": 0.04},
        [0.1, 20],
        np.linspace(1, 40, 30),
    ),
    "Gene that represses itself": Family(
        "x' = m - g*x; m' = a/(1 + (x/K)**4) - d*m; x(0) = 0; m(0) = 0",
        gene,
        {"a": 3, "K": 40, "d": 0.15, "g": 0.04},
        [0, 0],
        np.linspace(3, 120, 40),
    ),
    "Two masses on springs": Family(
        "x'' = -k*x - c*x' + p*(z - x); z'' = b*(x - z); x(0) = 1; z(0) = 0; x'(0) = 0; z'(0) = 0",
        masses,
        {"k": 30, "c": 0.5, "p": 10, "b": 25},
        [1, 0, 0, 0],
        np.linspace(0.05, 6, 80),
    ),
    "Brusselator": Family(
        "x' = a - (b + d)*x + c*x**2*z; z' = b*x - c*x**2*z; x(0) = 1; z(0) = 1",
        brusselator,
        {"a": 1, "b": 4, "c": 1, "d": 1},
        [1, 1],
        np.linspace(0.25, 30, 80),
    ),
}


def trial(name, draw, side):
    """By how many nats each method ends behind a descent from the truth, and its CPU time."""
    family, rng = FAMILIES[name], np.random.default_rng([draw, list(FAMILIES).index(name)])
    count = len(family.typical)
    truth = list(family.typical.values()) * VARIETY ** rng.uniform(-1, 1, count)
    middle = np.log(truth * OFF_CENTRE ** rng.uniform(-1, 1, count))
    bounds = middle - np.log(REACH), middle + np.log(REACH)

    def signal(constants):
        with warnings.catch_warnings(action="ignore"):
            times, given = np.r_[0, family.t], tuple(constants)
            states, report = odeint(family.rates, family.start, times, given, full_output=True)
        return states[1:, 0] if "successful" in report["message"] else np.inf * family.t

    y = rng.normal(signal(truth), NOISE * signal(truth).std())

    def misses(constants):
        return np.nan_to_num((signal(constants) - y) / y.std(), nan=np.inf).clip(-100, 100)

    def descend(first):
        """In logarithms, with differences well above the solver's own error."""
        settings = {"bounds": bounds, "diff_step": 1e-5, "ftol": 1e-4, "max_nfev": MOST_STEPS}
        return np.exp(least_squares(lambda z: misses(np.exp(z)), first, **settings).x)

    def cost(constants):
        return len(y) / 2 * np.log(np.sum(misses(constants) ** 2))

    reference, began = cost(descend(np.log(truth))), time.process_time()

    def row(method, least):
        seconds = time.process_time() - began
        return {"method": method, "behind": least - reference, "seconds": seconds}

    if side == "fit":
        model = eqfinder.fit(family.text, {"t": family.t, "x": y}, noise="additive")
        found = row("fit", cost([model.constants[k].value for k in family.typical]))
        return found | {"warnings": " ".join(doubt.code for doubt in model.warnings)}
    others = qmc.scale(qmc.LatinHypercube(count, seed=rng).random(STARTS[-1] - 1), *bounds)
    costs, rows = [], []
    for first in [middle, *others]:
        costs.append(cost(descend(first)))
        if len(costs) in STARTS:
            rows.append(row(f"SciPy, {len(costs)}", min(costs)))
    return rows


def main():
    options = command_line(__doc__).parse_args()
    cases = [(k, d, side) for side in ("SciPy", "fit") for d in range(DRAWS) for k in FAMILIES]
    run_study("written_hidden", trial, ["family", "draw", "side"], cases, options)


if __name__ == "__main__":
    main()
