"""Figures with sliders, which work both in a live notebook and in the built book.

With a kernel they are ipywidgets that redraw on demand. The built book has no kernel, so there
every frame is drawn ahead and `_static/slider.js` switches between them.

A live slider draws long after its cell has run, when later cells may have given its names other
values. So it keeps the notebook's variables as they were when it was made.
"""

import base64
import functools
import html
import io
import itertools
import os
import sys
import traceback
from collections.abc import Mapping
from types import FunctionType

import ipywidgets
from IPython.display import HTML, display
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

_checks = []  # one for each slider of a page that is being built


def slider(draw, controls, *, alt, start=None, figsize=(6.0, 3.0)):
    """Show the figure made by ``draw(fig, *values)`` under one slider for each control.

    Parameters
    ----------
    draw : callable
        Draws on an empty Matplotlib figure, given one value for each control.
    controls : dict
        From a slider's label to its values: a sequence, or a dict from caption to value.
    alt : str
        What the picture shows, for readers who cannot see it.
    start : sequence of int, optional
        The first position of each slider. Default: the left end.
    figsize : (float, float)
        In inches.
    """
    options = {label: _captioned(values) for label, values in controls.items()}
    start = tuple(start or [0] * len(options))

    def frame(positions, draw=draw):
        fig = Figure(figsize=figsize, dpi=120)
        draw(fig, *(pairs[i][1] for pairs, i in zip(options.values(), positions, strict=True)))
        return _data_url(fig)

    later_frame = functools.partial(frame, draw=_with_present_variables(draw))
    if os.environ.get("BOOK_STATIC"):
        every = itertools.product(*(range(len(pairs)) for pairs in options.values()))
        frames = {positions: frame(positions) for positions in every}
        _checks.append((list(options), later_frame, start, frames[start]))
        display(_drawn_ahead(frames, options, start, html.escape(alt)))
    else:
        display(_live(frame(start), later_frame, options, start, html.escape(alt)))


def check_sliders():
    """Redraw each slider as a live notebook would. The build calls this after the last cell."""
    for labels, later_frame, positions, picture in _checks:
        if later_frame(positions) != picture:
            raise AssertionError(
                f"the slider {labels} now draws another picture; it must seed its own noise, "
                "and no later cell may change its data in place"
            )


def _with_present_variables(draw):
    """A copy of `draw` that, like the notebook's functions that it calls, sees no later change."""
    notebook, kept = vars(sys.modules["__main__"]), {}

    def rebound(value):
        if type(value) is functools.partial:
            return functools.partial(rebound(value.func), *value.args, **value.keywords)
        if isinstance(value, functools._lru_cache_wrapper) and value.__module__ == "__main__":
            return functools.cache(rebound(value.__wrapped__))
        if isinstance(value, FunctionType) and value.__globals__ is notebook:
            copy = FunctionType(value.__code__, kept, None, value.__defaults__, value.__closure__)
            copy.__kwdefaults__ = value.__kwdefaults__
            return copy
        return value

    kept.update({name: rebound(value) for name, value in notebook.items()})
    return rebound(draw)


class _Panel(ipywidgets.VBox):
    def __repr__(self):  # the default spells out the picture, and nbval would compare it
        return "<figure with sliders>"


def _live(first, frame, options, start, alt):
    def image(source):
        return f'<img src="{source}" alt="{alt}" style="max-width: 100%">'

    picture = ipywidgets.HTML(image(first))
    sliders = [
        ipywidgets.SelectionSlider(
            options=[caption for caption, _ in pairs],
            index=position,
            description=label,
            continuous_update=False,
            style={"description_width": "initial"},
            layout={"width": "30em"},
        )
        for (label, pairs), position in zip(options.items(), start, strict=True)
    ]

    def redraw(_change):
        try:
            picture.value = image(frame([control.index for control in sliders]))
        except Exception:  # Jupyter would put it in a log that nobody opens
            picture.value = f'<pre role="alert">{html.escape(traceback.format_exc())}</pre>'

    for control in sliders:
        control.observe(redraw, "index")
    return _Panel([*sliders, picture])


def _drawn_ahead(frames, options, start, alt):
    parts = []
    for (label, pairs), position in zip(options.items(), start, strict=True):
        captions = "".join(
            f"<span{'' if i == position else ' hidden'}>{html.escape(caption)}</span>"
            for i, (caption, _) in enumerate(pairs)
        )
        parts.append(
            f'<label><span>{html.escape(label)}</span><input type="range" autocomplete="off" '
            f'max="{len(pairs) - 1}" value="{position}"><output>{captions}</output></label>'
        )
    for positions, source in frames.items():
        parts.append(
            f'<img data-positions="{",".join(map(str, positions))}" src="{source}" '
            f'alt="{alt}"{"" if positions == start else " hidden"}>'
        )
    return HTML(f'<div class="book-slider">{"".join(parts)}</div>')


def _captioned(values):
    if isinstance(values, Mapping):
        return list(values.items())
    return [(v if isinstance(v, str) else f"{float(f'{v:.3g}'):g}", v) for v in values]


def _data_url(fig):
    canvas = FigureCanvasAgg(fig)
    canvas.draw()
    pixels = Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba())
    # A palette makes the frame a third of the size. This method keeps white exactly white.
    reduced = pixels.convert("RGB").quantize(128, method=Image.Quantize.MAXCOVERAGE)
    png = io.BytesIO()
    reduced.save(png, "png")
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
