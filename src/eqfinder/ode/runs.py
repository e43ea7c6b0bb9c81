"""From a record to the runs that the joint fit takes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from eqfinder.data.noise import StatedNoise
from eqfinder.data.records import Record
from eqfinder.data.spikes import spikes
from eqfinder.ode.joint.grid import Run
from eqfinder.ode.search.inference import Inference, score_on
from eqfinder.ode.search.search import RIVAL_MARGIN
from eqfinder.results import Doubt


def split_runs(record: Record, noise: StatedNoise | None = None) -> list[Run]:
    """The record's rows, run by run. A reading beyond a sensor's limit counts as at it."""
    y = np.clip(record.y, *noise.limits.T) if noise else record.y
    rows = np.split(record.by_run, np.cumsum(np.bincount(record.run))[:-1])
    return [Run(record.t[own], y[own], record.inputs[own]) for own in rows]


def without_input_spikes(
    record: Record, noise: StatedNoise, method: Callable[[list[Run]], Inference]
) -> tuple[Inference, list[Doubt]]:
    """Run `method`, without those spikes of an input that the states show no sign of.

    Only the states can tell a logger's fault from a real pulse.
    """
    raw, order = split_runs(record, noise), np.lexsort([record.t, record.run])
    flags = np.zeros(record.inputs.shape, dtype=bool)
    for u in range(len(record.input_names) if noise.outliers else 0):
        flags[order, u] = spikes(record.inputs[order, u], smooth=False)
    cleaned = split_runs(replace(record, inputs=np.where(flags, np.nan, record.inputs)), noise)
    if flags.any() and all(np.isfinite(run.inputs).any(axis=0).all() for run in cleaned):
        with suppress(ValueError):
            inference = method(cleaned)
            if score_on(inference, raw) > score_on(inference, cleaned) + RIVAL_MARGIN:
                row, u = np.argwhere(flags)[0]
                more = f", and so were {flags.sum() - 1} more like it" * int(flags.sum() > 1)
                message = (
                    f"The input {record.input_names[u]} jumps to {record.inputs[row, u]:g} at t = "
                    f"{record.t[row]:g}, and no state responds. That value was set aside{more}. "
                    "Use NaN for a missing value, or Noise(outliers=False) if the jump is real."
                )
                return inference, [Doubt("input-spike", message)]
    return method(raw), []
