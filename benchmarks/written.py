"""`fit` beside SciPy's shooting, the coverage of its intervals, and its time on many runs.

Writes results/written_cycles.csv, written_coverage.csv and written_runs.csv, for chapter 13.
"""

import time
import warnings

import numpy as np
import pandas as pd
from scipy.integrate import odeint
from scipy.optimize import least_squares
from study import command_line, run_study

import eqfinder


def lotka_volterra(s, _, a, b, c, d):
    return a * s[0] - b * s[0] * s[1], d * s[0] * s[1] - c * s[1]


def fitzhugh_nagumo(s, _, a, b, c):
    return c * (s[0] - s[0] ** 3 / 3 + s[1]), -(s[0] - a + b * s[1]) / c


# The text, the same as a function, the constants, the start, and a time of five to seven cycles.
OSCILLATORS = {
    "Lotka-Volterra": (
        "x' = a*x - b*x*y; y' = d*x*y - c*y",
        lotka_volterra,
        {"a": 1, "b": 0.5, "c": 1.5, "d": 0.4},
        [6, 1],
        35,
    ),
    "FitzHugh-Nagumo": (
        "V' = c*(V - V**3/3 + R); R' = -(V - a + b*R)/c",
        fitzhugh_nagumo,
        {"a": 0.2, "b": 0.2, "c": 3},
        [-1, 1],
        50,
    ),
}
DRUG = """
    gut' = -ka*gut; blood' = ka*gut - ke*blood
    gut(0) = Dose; blood(0) = 0; conc = blood/V
"""
NOISE = 0.2  # of each state's standard deviation
OFF = 3  # a guess is wrong by a factor of up to this


def cycles(system, draw):
    """How far each method's chi-square ends above that of shooting from the truth."""
    text, rhs, truth, start, end = OSCILLATORS[system]
    rng, t, n = np.random.default_rng(draw), np.linspace(0, end, 201), len(start)
    true = np.r_[start, list(truth.values())]

    def solution(p, count=None):
        return odeint(rhs, p[:n], t[:count], tuple(p[n:]), rtol=1e-8, atol=1e-8)

    sigma = NOISE * solution(true).std(axis=0)
    y = rng.normal(solution(true), sigma)
    guess = true[n:] * OFF ** rng.uniform(-1, 1, len(truth))

    def misses(p, count=None):
        with warnings.catch_warnings(action="ignore"):
            return np.nan_to_num((solution(p, count) - y[:count]) / sigma).clip(-1e3, 1e3).ravel()

    def shoot(p, counts=(None,)):
        for count in counts:
            p = least_squares(misses, p, args=(count,), x_scale=abs(p), diff_step=1e-5).x
        return p

    def fit(**options):
        model = eqfinder.fit(text, y, t, **options)
        return np.r_[model.states[0], [model.constants[name].value for name in truth]]

    methods = {
        "fit, no guess": fit,
        "fit": lambda: fit(guess=dict(zip(truth, guess, strict=True))),
        "shooting": lambda: shoot(np.r_[y[0], guess]),
        "shooting, growing record": lambda: shoot(np.r_[y[0], guess], (25, 50, 100, None)),
    }
    least, rows = np.sum(misses(shoot(true)) ** 2), []
    for method, run in methods.items():
        began = time.process_time()
        found = run()
        seconds = time.process_time() - began
        excess = np.sum(misses(found) ** 2) - least
        rows.append({"method": method, "excess": excess, "seconds": seconds})
    return rows


def growth(rng):
    t = np.linspace(0, 8, 25)
    x = rng.normal(50 / (1 + 24 * np.exp(-1.1 * t)), 2)
    return eqfinder.fit("x' = r*x*(1 - x/K)", x, t), {"r": 1.1, "K": 50, "r*K/4": 13.75}


def epidemic(rng):
    t = np.arange(14.0)
    x = odeint(
        lambda s, _: np.array([-1, 1]) * 1.8 * s[0] * s[1] / 763 - [0, 0.45 * s[1]], [760, 3], t
    )
    text = "S' = -beta*S*I/763; I' = beta*S*I/763 - gamma*I; S(0) = 763 - I(0)"
    model = eqfinder.fit(text, {"t": t, "I": rng.normal(x[:, 1], 15)})
    return model, {"beta": 1.8, "gamma": 0.45, "beta/gamma": 4}


def reaction(rng):
    t = np.linspace(0, 12, 30)
    y = np.exp(-t) + 3 * (np.exp(-0.3 * t) - np.exp(-t)) / 0.7
    text = "A' = -k1*A; B' = k1*A - k2*B; A(0) = 1; B(0) = 0; y = A + 3*B"
    model = eqfinder.fit(text, rng.normal(y, 0.1), t)
    return model, {"k1": 1, "k2": 0.3, "log(k1/k2)": np.log(1 / 0.3)}


def subjects(rng, count=12):
    t, runs = np.array([0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24]), []
    for _ in range(count):
        ka, volume, dose = (
            1.5 * rng.lognormal(0, 0.5),
            0.5 * rng.lognormal(0, 0.15),
            rng.uniform(3, 6),
        )
        conc = dose * ka / (volume * (ka - 0.09)) * (np.exp(-0.09 * t) - np.exp(-ka * t))
        runs.append(pd.DataFrame({"t": t, "Dose": dose, "conc": rng.normal(conc, 0.5)}))
    model = eqfinder.fit(DRUG, runs, "t", vary=["ka", "V"], bounds={"ke": (0, 0.5)})
    return model, {"ka": 1.5, "ke": 0.09, "V": 0.5, "log(2)/ke": np.log(2) / 0.09}


JOBS = {job.__name__: job for job in (growth, epidemic, reaction, subjects)}
DRAWS = 200


def coverage(job, draw):
    """Whether the interval that the report prints, or that `derived` implies, holds the truth."""
    model, truth = JOBS[job](np.random.default_rng(draw))
    rows = []
    for text, value in truth.items():
        estimate = model.derived(text)
        covered = estimate.low <= value <= estimate.high
        rows.append(
            {"quantity": text, "derived": int(text not in model.constants), "covered": int(covered)}
        )
    return rows


def many_runs(count):
    began = time.process_time()
    model, truth = subjects(np.random.default_rng(0), count)
    error = max(abs(model.derived(text).value / value - 1) for text, value in truth.items())
    return {"seconds": time.process_time() - began, "error": error}


def main():
    parser = command_line(__doc__)
    parser.add_argument("study", choices=["cycles", "coverage", "runs"])
    options = parser.parse_args()
    trial, keys, cases = {
        "cycles": (cycles, ["system", "draw"], [(s, d) for s in OSCILLATORS for d in range(20)]),
        "coverage": (coverage, ["job", "draw"], [(j, d) for d in range(DRAWS) for j in JOBS]),
        "runs": (many_runs, ["runs"], [(12,), (50,), (200,)]),
    }[options.study]
    run_study(f"written_{options.study}", trial, keys, cases, options)


if __name__ == "__main__":
    main()
