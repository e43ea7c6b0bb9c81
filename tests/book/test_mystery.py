"""The judge of the projects knows the law that made the record."""

import numpy as np
import pytest
from booktools.mystery import Mystery
from scipy.integrate import solve_ivp


@pytest.mark.parametrize("project", ["pond", "tank", "spring"])
@pytest.mark.parametrize("seed", range(6))
def test_the_law_that_scores_zero_runs_through_the_record(project, seed):
    mystery = Mystery(project, seed)

    def law(_, state):
        return np.array(mystery._law(*state))

    assert mystery.judge(law) == {"seen": 0, "beyond": 0}
    assert mystery.judge(lambda t, state: 1.25 * law(t, state)) == {"seen": 0.25, "beyond": 0.25}
    t, x = mystery.record.t, mystery.record.x
    path = solve_ivp(law, (0, t.max()), mystery._start, t_eval=t, rtol=1e-6).y[0]
    assert np.nanmedian(np.abs(x - path)) < 0.08 * np.median(np.abs(path)) + 0.05  # the noise
    assert mystery.record.equals(Mystery(project, seed).record)
    assert not mystery.record.equals(Mystery(project, seed + 1).record)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="choose from pond, tank, spring"):
        Mystery("lake", 0)
    with pytest.raises(ValueError, match="rhs gives 1 rates; it must give 2"):
        Mystery("spring", 0).judge(lambda t, state: -state[0])
    with pytest.raises(ValueError, match="one value for each state"):
        Mystery("tank", 0).experiment([1, 2])
