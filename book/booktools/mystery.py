"""Records whose law is drawn at random, and a judge that does not reveal it ("For teachers")."""

import numpy as np
import pandas as pd
from scipy.integrate import odeint


class Mystery:
    """One student's version of the project "pond", "tank" or "spring"."""

    def __init__(self, project, seed):
        if project not in _PROJECTS:
            raise ValueError(f"there is no project {project!r}; choose from {', '.join(_PROJECTS)}")
        draw_law, self._start, self._times, self._measure = _PROJECTS[project]
        self._rng = np.random.default_rng([seed, list(_PROJECTS).index(project)])
        self._law = draw_law(self._rng)
        self.record = self.experiment(self._start)

    def experiment(self, start):
        """The table of a new run from these states, with fresh noise."""
        if np.size(start) != len(self._start):
            raise ValueError(f"start is {start!r}; give one value for each state, as {self._start}")
        readings = self._measure(self._solve(start), self._rng)
        return pd.DataFrame({"t": self._times, **readings})

    def judge(self, rhs):
        """The relative error of the rates ``rhs(t, states)``, in the worst equation.

        "seen" is over the states that the record visits, and "beyond" over twice those states.
        The true law scores 0, and rates of zero score 1.
        """
        visited, errors = self._solve(self._start), {}
        for name, states in (("seen", visited), ("beyond", 2 * visited)):
            true = np.array([self._law(*state) for state in states])
            given = np.array([np.ravel(rhs(0.0, state)) for state in states])
            if given.shape != true.shape:
                raise ValueError(f"rhs gives {given.shape[1]} rates; it must give {true.shape[1]}")
            error = np.linalg.norm(given - true, axis=0) / np.linalg.norm(true, axis=0)
            errors[name] = float(f"{error.max():.2g}")
        return errors

    def _solve(self, start):
        return odeint(lambda state, _: self._law(*state), np.ravel(start), self._times)


def _pond(rng):
    grow, eaten, die, fed, extra = [1, 0.5, 1.2, 0.4, 0.06] * rng.uniform(0.7, 1.3, 5)
    crowding, quarrels, arrivals = extra * np.eye(3)[rng.integers(3)]
    return lambda x, y: [
        x * (grow - eaten * y - crowding * x),
        y * (fed * x - die - quarrels * y) + 4 * arrivals,
    ]


def _tank(rng):
    size, level = rng.uniform(0.7, 1.3, 2)
    shapes = [lambda z: z / (1 + z), lambda z: z * z / (1 + z * z), np.tanh, np.arctan, np.log1p]
    shape = shapes[rng.integers(len(shapes))]
    return lambda x: [-size * shape(x / level)]


def _spring(rng):
    stiffness, friction, extra = [2, 0.15, 0.3] * rng.uniform(0.7, 1.3, 3)
    forces = [lambda x, v: x**3, lambda x, v: v * abs(v) / 2, lambda x, v: x * x * v]
    force = forces[rng.integers(len(forces))]
    return lambda x, v: [v, -stiffness * x - friction * v - extra * force(x, v)]


def _untidy_counts(states, rng):
    readings = states * rng.normal(1, 0.08, states.shape)
    readings[rng.random(states.shape) < 0.03] *= 3
    readings[rng.random(states.shape) < 0.2] = np.nan
    return {"x": readings[:, 0], "y": readings[:, 1]}


def _first_state(states, rng):
    return {"x": rng.normal(states[:, 0], 0.05)}


# The law, the start, the times and the sensors.
_PROJECTS = {
    "pond": (_pond, (6, 1), np.linspace(0, 20, 161), _untidy_counts),
    "tank": (_tank, (3,), np.linspace(0, 8, 41), _first_state),
    "spring": (_spring, (2, 0), np.linspace(0, 20, 201), _first_state),
}
