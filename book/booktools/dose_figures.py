"""Figures for the chapter on doses, switches and totals."""

import matplotlib.pyplot as plt
import numpy as np

from booktools.styles import COLOURS, colour, line, points

INSTANT = 1e-6  # hours after a dose, at which its jump is drawn


def rate_and_jump(t, measured, as_rate, as_jump):
    """One record of doses, with the solutions that take them as a rate and as jumps."""
    fig, ax = plt.subplots(figsize=(6.4, 2.8))
    fine = np.union1d(np.linspace(t[0], t[-1], 185), t[:-1] + INSTANT)
    wrong = line("least squares", label="as a rate", color=COLOURS[1], ls="--")
    ax.plot(fine, as_rate.forecast(fine, of="conc").mean, **wrong)
    ax.plot(fine, as_jump.forecast(fine, of="conc").mean, **line("discover", label="as jumps"))
    ax.plot(t, measured, **points("data", color="black", label="measured"))
    ax.set(xlabel="hours", ylabel="concentration", xticks=np.arange(0, t[-1], 12))
    fig.legend(loc="outside upper center", ncols=3)


def scan(fig, day, counts, expected, onsets, costs, onset, cost):
    """Beside each other: the daily counts that one onset gives, and the cost of every onset."""
    left, right = fig.subplots(1, 2)
    left.bar(day - 0.5, counts, 1, color="0.8", label="counted")
    left.stairs(expected, np.r_[0, day], color=colour("discover"), lw=1.6, label="fitted")
    left.set(xlabel="days from 19 August", ylabel="fatal attacks", xlim=(8, 26), ylim=(0, 175))
    left.set_xticks([10, 15, 20, 25])
    left.legend(handlelength=1)
    right.plot(onsets, costs, color="black", linewidth=1.2)
    right.plot(onset, cost, **points("discover", markersize=7))
    right.set(xlabel="onset $t_0$", ylabel="least cost (nats)")


def infants(table, model):
    """The first infants' readings, with the fitted concentration and its band."""
    fig, axes = plt.subplots(2, 3, sharex=True, sharey=True, figsize=(6.4, 3.8))
    for ax, (subject, rows) in zip(axes.flat, table.groupby("Subject"), strict=False):
        t = np.union1d(rows.time, rows.time[rows.time < rows.time.max()] + INSTANT)
        band = model.forecast(t, run=str(subject), of="conc")
        ax.fill_between(t, band.lower[:, 0], band.upper[:, 0], alpha=0.25, lw=0)
        ax.plot(t, band.mean, **line("discover", lw=1.2))
        ax.plot(rows.time, rows.conc, **points("data", color="black", markersize=7))
    fig.supxlabel("hours since the first dose", fontsize="medium")
    fig.supylabel("concentration", fontsize="medium")
