"""The curve that an input takes between its rows."""

import numpy as np
import pytest
from scipy.interpolate import Akima1DInterpolator

from eqfinder.data.inputs import (
    interpolate,
    is_single_rows,
    sits_on_plateaus,
    tabulate_function,
)

NONE = np.nan


@pytest.mark.parametrize("seed", range(10))
def test_plateaus_and_jumps_are_never_overshot(seed):
    rng = np.random.default_rng(seed)
    t = np.cumsum(10.0 ** rng.uniform(-3, 1, 30))
    u = np.repeat(rng.normal(size=30), rng.integers(2, 5, 30))[:30]
    between = t[:-1] + np.diff(t) * np.linspace(0, 1, 21)[:, None]
    curve = interpolate(t, u)(between)
    assert (curve >= np.minimum(u[1:], u[:-1]) - 1e-9).all()
    assert (curve <= np.maximum(u[1:], u[:-1]) + 1e-9).all()


@pytest.mark.parametrize("rows", [25, 41, 200])
def test_a_smooth_input_is_as_accurate_as_with_no_limit(rows):
    t, fine = np.linspace(0, 4 * np.pi, rows), np.linspace(0, 4 * np.pi, 2000)
    for phase in (0, 0.1, np.pi / (rows - 1) * 2):
        ours, plain = interpolate, lambda t, u: Akima1DInterpolator(t, u, method="makima")
        errors = [f(t, np.sin(t + phase))(fine) - np.sin(fine + phase) for f in (ours, plain)]
        assert np.std(errors[0]) < 1.05 * np.std(errors[1])


def test_two_rows_at_one_time_are_a_jump_and_a_held_value_lasts():
    t, u = np.array([0, 1, 1, 2, 3.0]), np.array([0, 1, 5, NONE, 7])
    at = np.array([-1, 0.5, 0.999, 1, 2, 9])
    np.testing.assert_allclose(interpolate(t, u)(at), [0, 0.5, 0.999, 5, 6, 7])
    np.testing.assert_allclose(interpolate(t, u, held=True)(at), [0, 0, 0, 5, 5, 7])
    assert interpolate(t, u).jumps.tolist() == [1]


def test_a_function_is_tabulated_with_its_jumps():
    signal = tabulate_function(lambda t: np.sin(3 * t) + (t > np.e), np.array([0, 10.0]))
    t = np.linspace(0, 10, 1001)
    np.testing.assert_allclose(signal(t), np.sin(3 * t) + (t > np.e), atol=1e-6)
    assert signal.jumps == pytest.approx([np.e])


@pytest.mark.parametrize(
    ("values", "plateaus", "single"),
    [
        ([1, 1, 0, 0, 0, 0], True, False),
        ([0, 0, 9, 0, 0, 9, 0], False, True),
        ([9, NONE, NONE, 9, NONE], False, True),
        ([9, NONE, NONE, NONE], False, False),
        ([1, NONE, 2, NONE, 3], False, False),
        ([2, 2, 2, 2], False, False),
        (np.clip(np.sin(np.arange(0, 20, 0.2)), 0, 0.6), False, False),
        (np.round(np.arange(2000) / 10), False, False),
    ],
)
def test_what_a_column_looks_like(values, plateaus, single):
    runs = [np.array(values, float)]
    assert (sits_on_plateaus(runs), is_single_rows(runs)) == (plateaus, single)
