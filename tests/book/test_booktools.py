import sys
from types import ModuleType

import matplotlib as mpl
import numpy as np
import pytest
from booktools import number, sliders

from eqfinder import progress


@pytest.mark.parametrize(
    ("value", "spec", "text"),
    [
        (0.0123, None, "0.012"),
        (2.0, None, "2.0"),
        (9.97, None, "10"),
        (-1234.5, None, "−1,200"),
        (np.int64(2501), None, "2,501"),
        (3.21e-6, None, "3.2 × 10⁻⁶"),
        (np.inf, None, "∞"),
        (0.126, ".0%", "13%"),
    ],
)
def test_number(value, spec, text):
    assert number(value, spec) == text


def test_live_sliders_redraw_with_the_chosen_values(monkeypatch):
    shown, drawn = [], []
    monkeypatch.setattr(sliders, "display", shown.append)

    def draw(fig, a, b):
        drawn.append((a, b))
        fig.text(0.5, 0.5, f"{a} {b}")

    sliders.slider(draw, {"A": [1, 2], "B": {"low": 3, "high": 4}}, start=(1, 0), alt="Text")
    _, second, picture = shown[0].children
    before = picture.value
    second.index = 1
    assert drawn == [(2, 3), (2, 4)]
    assert picture.value != before


def test_outside_a_notebook_the_import_changes_no_setting():
    assert mpl.rcParams["axes.titlelocation"] == mpl.rcParamsDefault["axes.titlelocation"]
    assert np.isfinite(progress.QUIET_SECONDS)


NOTEBOOK = """
from functools import cache, partial
from booktools import slider

seen, scale, offset = [], 10, 1

@cache
def scaled(value):
    return scale * value

def draw(fig, value, *, sign=1):
    seen.append(sign * scaled(value) + offset / value)

slider(DRAW, {"Value": [1, 2, 0]}, alt="Text")
scale = offset = scaled = draw = None
"""


@pytest.mark.parametrize("draw", ["draw", "partial(draw, sign=1)", "lambda *both: draw(*both)"])
def test_a_live_slider_outlasts_later_cells_and_shows_its_errors(monkeypatch, draw):
    shown, notebook = [], ModuleType("__main__")
    monkeypatch.setattr(sliders, "display", shown.append)
    monkeypatch.setitem(sys.modules, "__main__", notebook)
    exec(NOTEBOOK.replace("DRAW", draw), vars(notebook))
    control, picture = shown[0].children
    control.index = 2
    assert "ZeroDivisionError" in picture.value
    control.index = 1
    assert notebook.seen == [11, 20.5] and picture.value.startswith("<img")
