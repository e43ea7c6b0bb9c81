"""Readings from a slightly imperfect rig: six kinds of flaw, each with a little white noise."""

import numpy as np

NOISE = 0.002  # of each state's spread


def _wander(z, along, rng):
    turns, phases = rng.uniform(0.5, 4, (4, 1)), rng.uniform(0, 2 * np.pi, (4, 1))
    return np.cos(2 * np.pi * turns * along + phases).sum(axis=0)


# Each takes one state in spreads from its mean, the share of the record gone by, and a generator.
FLAWS = {
    "bend": lambda z, along, rng: z**2,
    "wander": _wander,
    "fading gain": lambda z, along, rng: z * along - z / 2,
    "lag": lambda z, along, rng: np.gradient(z),
    "knock": lambda z, along, rng: 1.0 * (along > rng.uniform(0.3, 0.7)),
    "backlash": lambda z, along, rng: np.tanh(5 * np.gradient(z) / np.gradient(z).std()),
}


def flawed(x, kind, size, rng):
    """Readings of the states `x` with white noise, and a flaw whose spread is `size` of theirs."""
    along, columns = np.linspace(0, 1, len(x)), []
    for state in x.T:
        flaw = FLAWS[kind]((state - state.mean()) / state.std(), along, rng)
        error = size * (flaw - flaw.mean()) / flaw.std() + rng.normal(0, NOISE, len(x))
        columns.append(state + state.std() * error)
    return np.transpose(columns)
