"""The one verdict on whether equations describe a record. Their solution alone decides it."""

import numpy as np

from eqfinder.arrays import Array
from eqfinder.model.fitted import Trace
from eqfinder.model.model import Model
from eqfinder.terms.formatting import digits, percent

LARGE_MISS = 0.2  # of a sensor's spread; a smaller one is only a line of the report
EXPLAINS_NOTHING = 0.9  # the same, noise and all
SURE = 1.645  # standard errors by which a miss must be large, so that chance does it once in twenty
CHANCE = 3.0  # standard errors of a correlation, from which residuals are not independent
LEAST_READINGS = 10  # to say that a solution explains nothing


def misfit(model: Model) -> str:
    """Words on a miss that is large and is no noise, or none if there is no such miss."""
    solution = model._solution
    if solution is None:
        return ""
    if solution.diverges:
        return "The equations do not describe the data: solved, they blow up within the record."
    shares, counts = solution.miss / solution.spread, np.isfinite(solution.residuals).sum(axis=0)
    noise = np.array([sensor.noise for sensor in model._sensors])
    # White noise is not shared by successive residuals. Nor does it exceed the sensor's own.
    correlation, error = persistence(solution.residuals, model._trace)
    lasting = (correlation - SURE * error) * shares**2
    excess = shares**2 - (noise / solution.spread) ** 2 * (1 + CHANCE * np.sqrt(2 / counts.clip(1)))
    large = np.maximum(lasting, excess) > LARGE_MISS**2
    large |= shares > 1 + 1 / np.sqrt(counts.clip(1))  # worse than a flat line
    if not (large.any() or ((shares > EXPLAINS_NOTHING).all() and counts.max() > LEAST_READINGS)):
        return ""
    s = int(np.argmax(np.where(large, shares, -shares)))
    ratio = solution.miss[s] / noise[s]
    times = f", {digits(ratio, 2)} times the noise" * bool(ratio > 2)
    return (
        f"The equations do not describe the data: their solution misses {model._sensors[s].name} "
        f"by {percent(shares[s])} of its spread{times}."
    )


def persistence(residuals: Array, trace: Trace, lag: int = 1) -> tuple[Array, Array]:
    """Each column's correlation of residuals `lag` rows apart in a run, and its standard error."""
    order, found = np.lexsort([trace.t, trace.run]), np.zeros((2, residuals.shape[1]))
    for s, column in enumerate(residuals[order].T):
        r, run = column[np.isfinite(column)], trace.run[order][np.isfinite(column)]
        products = (r[lag:] * r[:-lag])[run[lag:] == run[:-lag]]
        if len(products) and r.any():
            found[:, s] = products.mean(), np.linalg.norm(products) / len(products)
            found[:, s] /= np.mean(r**2)
    return found[0], found[1]


def is_noise(residuals: Array, trace: Trace) -> bool:
    """Whether residuals show no pattern, and are clearly smaller than the readings' spread."""
    correlation, error = persistence(residuals, trace)
    spread = np.nanstd(np.where(np.isfinite(residuals), trace.y, np.nan), axis=0)
    shares = np.sqrt(np.nanmean(residuals**2, axis=0)) / spread
    return not ((correlation > 2 * error) | (shares > 1 / 2)).any()


def rows_as_one(residuals: Array, trace: Trace) -> Array:
    """For each column, how many successive residuals say as much as one independent one would."""
    correlation, error = persistence(residuals, trace)
    going, total, lag = correlation > CHANCE * error, np.ones(len(error)), 1
    # The correlations are added up until they first vanish, at lags that lie ever further apart.
    while going.any():
        width = lag // LEAST_READINGS + 1
        total += 2 * width * correlation * going
        lag += width
        correlation = persistence(residuals, trace, lag)[0]
        going &= correlation > 0
    return total
