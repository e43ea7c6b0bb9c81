"""Figures and tables for the chapter on maps."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from booktools import RESULTS
from booktools.map_study import iterate
from booktools.styles import COLOURS, colour, line, points

METHODS = ["discover", "PySINDy", "PySINDy tuned"]


def record_and_pairs(y):
    """The first readings against time, and each reading against the one before."""
    _, (left, right) = plt.subplots(1, 2, figsize=(6.4, 2.7))
    left.plot(y[:50], ".-", color=colour("data"), lw=0.6)
    left.set(xlabel="step $k$", ylabel="$y_k$")
    right.plot(y[:-1], y[1:], **points("data"))
    x = np.linspace(0.1, 1, 100)
    right.plot(x, 3.8 * x * (1 - x), **line("truth", linewidth=1))
    right.set(xlabel="$y_k$", ylabel="$y_{k+1}$")


def bias(y, cubic):
    """The mean of what follows each reading, with the true map and the fitted cubic."""
    fig, ax = plt.subplots(figsize=(6.4, 3.2))
    ax.plot(y[:1500], y[1:1501], **points("data", markersize=2, alpha=0.5, label=None))
    x = np.linspace(0.04, 1.08, 100)
    ax.plot(x, 3.8 * x * (1 - x), **line("truth", linewidth=1, label="true map"))
    fitted = np.polynomial.polynomial.polyval(x, cubic)
    ax.plot(x, fitted, **line("SINDy", marker="", label="least squares"))
    means = pd.DataFrame({"now": y[:-1], "next": y[1:]}).groupby(y[:-1] // 0.04).mean()
    means = means[means.now.between(x[0], x[-1])]
    ax.plot(means.now, means.next, "o", color=COLOURS[0], ms=4, label="mean of what follows")
    ax.set(xlabel="$y_k$", ylabel="$y_{k+1}$", ylim=(0, 1.1))
    fig.legend(loc="outside upper center", ncols=3, columnspacing=1)


def cobweb(fig, r):
    """The logistic map's cobweb, and two of its solutions that start a hair apart."""
    left, right = fig.subplots(1, 2, width_ratios=(1, 1.3))
    one, other = (iterate(lambda x: r * x[-1] * (1 - x[-1]), [x], 50) for x in (0.1, 0.1001))
    x, corners = np.linspace(0, 1, 100), np.repeat(one, 2)
    left.plot(x, r * x * (1 - x), **line("truth", linewidth=1))
    left.plot(x, x, color="0.6", lw=0.8, ls="-")
    left.plot(corners[:-1], corners[1:], color=COLOURS[0], lw=0.6, ls="-")
    left.set(xlabel="$x_k$", ylabel="$x_{k+1}$", xlim=(0, 1), ylim=(0, 1))
    right.plot(other, ".--", color=COLOURS[1], lw=0.7)
    right.plot(one, ".-", color=COLOURS[0], lw=0.7)
    right.set(xlabel="step $k$", ylabel="$x_k$", ylim=(0, 1))


def lynx(table, last, model):
    """The later years of the record, and the forecast from the year `last`."""
    fig, ax = plt.subplots(figsize=(6.4, 2.9))
    shown, years = table[table.year > last - 40], table.year[table.year > last]
    band = model.forecast(years)
    ax.fill_between(years, band.lower[:, 0], band.upper[:, 0], alpha=0.25, lw=0)
    ax.plot(years, band.mean[:, 0], **line("discover", marker="", label="forecast"))
    ax.plot(shown.year, shown.x, ".-", color="black", lw=0.5, label="trapped")
    ax.axvline(last + 0.5, color="0.6", ls=":")
    ax.set(xlabel="year", ylabel=r"$\log_{10}$ of pelts")
    fig.legend(loc="outside upper center", ncols=2)


def study(name):
    """One map's rows of the stored study."""
    rows = pd.read_csv(RESULTS / "maps.csv")
    return rows[rows["map"] == name]


def exact_counts(rows):
    """For each setting, the number of draws in which each method has exactly the true terms."""
    return (rows.wrong == 0).groupby([rows.setting, rows.method]).sum().unstack()[METHODS]
