"""From a record to the runs that the joint fit takes."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from eqfinder.data.noise import StatedNoise
from eqfinder.data.records import Record
from eqfinder.data.spikes import spikes
from eqfinder.ode.joint.grid import Run
from eqfinder.results import Doubt

CLEARLY_WORSE = 7.0  # nats
Result = TypeVar("Result")


def split_runs(record: Record, noise: StatedNoise | None = None) -> list[Run]:
    """The record's rows, run by run. A reading beyond a sensor's limit counts as at it."""
    y = np.clip(record.y, *noise.limits.T) if noise else record.y
    rows = np.split(record.by_run, np.cumsum(np.bincount(record.run))[:-1])
    held = [record.input_names.index(name) for name in record.held]
    return [Run(record.t[own], y[own], record.inputs[own], held, record.step) for own in rows]


def without_input_spikes(
    record: Record,
    inputs: Collection[int],
    method: Callable[[Record], Result],
    cost: Callable[[Result, Record], float],
) -> tuple[Record, Result, list[Doubt]]:
    """Run `method`, without those spikes of some inputs that the states show no sign of.

    Only the states can tell a logger's fault from a real pulse. `cost` fits a result again.
    """
    order, flags = np.lexsort([record.t, record.run]), np.zeros(record.inputs.shape, dtype=bool)
    for u in inputs:
        flags[order, u] = spikes(record.inputs[order, u], smooth=False)
    cleaned = replace(record, inputs=np.where(flags, np.nan, record.inputs))
    if flags.any() and all(np.isfinite(own).any() for u in inputs for own in cleaned.input_runs(u)):
        with suppress(ValueError):
            result = method(cleaned)
            if cost(result, record) > cost(result, cleaned) + CLEARLY_WORSE:
                row, u = np.argwhere(flags)[0]
                more = f", and so were {flags.sum() - 1} more like it" * int(flags.sum() > 1)
                message = (
                    f"The input {record.input_names[u]} jumps to {record.inputs[row, u]:g} at t = "
                    f"{record.t[row]:g}, and no state responds. That value was set aside{more}. "
                    "Use NaN for a missing value, or Noise(outliers=False) if the jump is real."
                )
                return cleaned, result, [Doubt("input-spike", message)]
    return record, method(record), []
