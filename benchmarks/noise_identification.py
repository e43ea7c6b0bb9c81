"""The published noise identification and `discover` on the same records.

    python benchmarks/noise_identification.py published --n-jobs 4
    python benchmarks/noise_identification.py discover --fresh --n-jobs 4

The stored tables come from these commands; benchmarks/README.md gives their times.
Each writes results/noise_METHOD.csv after every fit, and resumes from it unless told --fresh.
The published method also leaves the first draw of each case for the figures of chapter 8: its
coefficients in the table, and its estimate of Rössler's noise at 30% in results/noise_rossler.npz.
It leaves a typical draw of that case too, since the first is a failure.
"""

import time
from functools import partial
from itertools import product

import numpy as np
from booktools import RESULTS
from booktools import noise_study as study
from study import command_line, run_study

KEYS = ["system", "law", "percent", "variant", "seed"]
NOISE = RESULTS / "noise_rossler.npz"
SKEWED = ["gamma", "rayleigh"]
STARTS = ["raw start", "standard", "smooth start"]  # for Lotka-Volterra, standard is light
VARIANTS = {
    "standard": {},
    "offsets": {"offsets": True},
    "raw start": {"smoothing": 0},
    "light start": {"smoothing": 20},
    "smooth start": {"smoothing": None},
    "threshold 0.05": {"threshold": 0.05},
    "threshold 0.18": {"threshold": 0.18},
}
EFFORT = {f"q {q}": {"horizon": q} for q in (2, 5)}
EFFORT |= {f"loops {loops}": {"loops": loops} for loops in (1, 3, 16)}
VARIANTS |= EFFORT
TYPICAL = ("Rössler", "gaussian", 30, "standard", study.TYPICAL_DRAW)


def grid(seeds):
    """Tables 6 and 7 of the paper, one whole draw after another."""
    cells = list(product(study.SETTINGS, ["gaussian"], study.PERCENTS, ["standard"]))
    return [(*cell, seed) for seed in seeds for cell in cells]


def uniform(seeds):
    """The rest of tables 3 and 4, and the same at the variance of the normal law."""
    laws = ["narrow uniform", "uniform"]
    return [
        *product(["Van der Pol"], laws, [15], ["standard"], seeds),
        *product(["Rössler"], laws, [30], ["standard"], seeds),
    ]


def published_cases(draws):
    seeds = range(draws)
    return [
        *grid(seeds),
        *uniform(seeds),
        *product(["Van der Pol", "Lorenz"], SKEWED, [15], ["standard"], seeds),
        *product(["Van der Pol"], ["gaussian"], [15, 30], ["raw start", "light start"], seeds),
        *product(["Lotka-Volterra"], ["gaussian"], [15], STARTS, seeds),
        *product(["Van der Pol"], ["gaussian"], [15, 30], ["standard"], range(20)),
        *product(["Van der Pol", "Lotka-Volterra"], ["gaussian"], [30], ["threshold 0.05"], seeds),
        *product(["Duffing"], ["gaussian"], [30], ["threshold 0.18"], seeds),
        *product(["Van der Pol"], ["gaussian"], [30], EFFORT, range(10)),
    ]


def discover_cases(draws):
    seeds = range(draws)
    return [
        *product(["Van der Pol", "Lorenz"], SKEWED, [15], ["offsets", "standard"], seeds),
        *uniform(seeds),
        *grid(seeds),
    ]


def run(method, name, law, percent, variant, seed):
    """The case's row of the table, and the noise that the published method estimates."""
    y = study.measure(name, law, percent, seed)
    fitter = study.fit_published if method == "published" else study.fit_discover
    began = time.process_time()
    fit = fitter(name, y, **VARIANTS[variant])
    row = {"seconds": round(time.process_time() - began, 1)}
    row |= study.score(name, y, fit)
    if method == "discover":
        row["warnings"] = " ".join(doubt.code for doubt in fit.warnings)
    elif seed == 0 or (name, law, percent, variant, seed) == TYPICAL:
        row["coefficients"] = " ".join(f"{value:.6g}" for value in fit.coefficients.flat)
    return row, y - fit.states if method == "published" else None


def store_noise(case, result):
    """Keep the published method's estimate of Rössler's noise, and pass the row on."""
    (name, law, *rest, seed), (row, noise) = case, result
    if (
        noise is not None
        and name == "Rössler"
        and rest == [30, "standard"]
        and "coefficients" in row
    ):
        stored = dict(np.load(NOISE)) if NOISE.exists() else {}
        np.savez_compressed(NOISE, **stored | {f"{law} {seed}": noise.astype(np.float16)})
    return row


def main():
    parser = command_line(__doc__)
    parser.add_argument("method", choices=["published", "discover"])
    parser.add_argument("--draws", type=int, default=5, help="draws of the noise in each cell")
    options = parser.parse_args()
    method = options.method
    cases = (published_cases if method == "published" else discover_cases)(options.draws)
    run_study(f"noise_{method}", partial(run, method), KEYS, cases, options, receive=store_noise)


if __name__ == "__main__":
    main()
