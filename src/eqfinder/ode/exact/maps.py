"""A written map in the joint fit, which alone can follow kicks or chaos (chapter 15)."""

from contextlib import suppress
from itertools import product

import numpy as np

from eqfinder.model.model import Model
from eqfinder.ode.exact import slack
from eqfinder.ode.exact.starts import Starts
from eqfinder.ode.exact.task import Task
from eqfinder.ode.joint.grid import longest_gap
from eqfinder.system.solver import Scale

LADDER = (3.0, 1.0, 0.3)  # of slacks; on the first rung even a hidden state follows the readings
DRAWS = 3  # of first guesses with their signs kept, and as many with some turned


def check_starts(task: Task) -> None:
    """Refuse a start so far from the rows that the joint fit would not join it to them."""
    step, runs = task.system.step, [np.unique(task.record.t[rows]) for rows in task.trace.rows]
    reach = longest_gap(np.concatenate([np.diff(times) for times in runs]))
    for start, times in product(task.system.starts, runs):
        nearest, name = (
            times[np.argmin(np.abs(times - start.time))],
            task.system.states[start.state],
        )
        if (distance := abs(nearest - start.time)) > reach:
            raise ValueError(
                f"the start {name}[{start.time:.10g}] lies {distance / step:,.0f} steps from the "
                f"nearest row. The brackets hold a time, so for that row write {name}"
                f"[{nearest:.10g}]; or else add the rows between, with empty cells"
            )


def with_kicks(task: Task) -> Model | None:
    """The joint fit from the best of several first guesses, or None if it fails."""
    starts, proposals = Starts(task), []
    guesses = [starts.nominal, *(starts.balanced(1) for _ in range(DRAWS))]
    for guess in [*guesses, *(starts.signed() for _ in range(DRAWS))]:
        with suppress(ValueError, np.linalg.LinAlgError):
            proposals.append(slack.propose(task, starts, guess, LADDER))
    if proposals:
        # Of guesses that fit alike the earliest counts, as that is the user's own.
        least = min(proposal.score for proposal in proposals)
        best = next(proposal for proposal in proposals if proposal.score <= least + 1)
        with suppress(ValueError, np.linalg.LinAlgError):
            return slack.joint_model(task, starts, best.values, Scale.of(best.states.T).size)
    return None
