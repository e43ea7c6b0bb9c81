"""The whole method: search, check the noise model and the grid, and search again if need be."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eqfinder.arrays import Array
from eqfinder.data.spikes import spikes
from eqfinder.ode.joint.fit import Fit, covariance_root, readings, refine
from eqfinder.ode.joint.forcing import correlated_noise, lag_correlations
from eqfinder.ode.joint.grid import Grid, Run, make_grid, transfer
from eqfinder.ode.joint.noise_model import NoiseModel, choose_law, find_outliers, unskew
from eqfinder.ode.joint.problem import NOISE_FLOOR, Problem
from eqfinder.ode.joint.specification import Specification
from eqfinder.ode.joint.start import set_up, variations, weigh
from eqfinder.ode.search.moves import Landscape
from eqfinder.ode.search.search import MOST_JOINT, RIVAL_MARGIN, Search

MAX_WORK = 100_000_000  # nodes x states x unknowns; two such arrays are held, 1.6 GB in all
LISTED = 12  # candidates on the shortlist of an equation, roughly
MOST_REVISIONS = 10  # of the noise model and the grid
MOST_PARTS, MOST_RIGID_PARTS = 8, 64  # intervals in one sampling step
MOST_ROUGH_VALUES = 20_000  # past this, a second search on what looks like noise takes too long
LOOKS_LIKE_NOISE = 0.8  # of a sensor's spread, when the fitted noise is that large
MOST_TURN = 0.5  # radians that the states may turn in one interval
LEAST_MOTION = 20.0  # chi-square of the states about their level; noise can fake less
ROUND_OFF = 20 * NOISE_FLOOR  # of a sensor's spread; residuals below it say nothing of the noise
DRIFTING = 0.9  # correlation of successive residuals, from which a large one is no blunder
SPOILT_SCALE = 2.0  # factor by which outliers may inflate a spread before all is done again
SHARPER = 0.8  # of the noise before a revision: so much less can reveal further terms
ASTRAY = 2.0  # the same: so much more means that the fit has lost the record
QUADRATURE_ERROR = 0.05  # chi-square by which a finer grid may change an exact solution

Report = Callable[[], object]


@dataclass(frozen=True)
class Inference:
    """The best model and its rivals, best first, with their shares of the posterior."""

    problem: Problem
    noise_model: NoiseModel
    fits: list[Fit]
    probabilities: Array
    landscape: Landscape | None  # if there was a search
    noise_gain: Array  # (s,) the sensors' noise, over that of the problem's samples


def infer(runs: Sequence[Run], spec: Specification, report: Report = lambda: None) -> Inference:
    """Find the most probable models for the runs. `report` is called after each small job."""
    inquiry = Inquiry(runs, spec, report)
    inquiry.explore()
    inquiry.revise()
    kept = np.where(inquiry.noise_model.outliers, np.nan, inquiry.problem.grid.y)
    if (
        inquiry.problem.sensors.spread > SPOILT_SCALE * np.nanstd(kept, axis=1)
    ).any() and inquiry.noise_model.outliers.any():
        inquiry = Inquiry(runs, spec, report, inquiry.noise_model.outliers)
        inquiry.explore()
        inquiry.revise()
    return inquiry.conclude()


class Inquiry:
    """A problem as it is revised, and the search on its latest version."""

    def __init__(
        self,
        runs: Sequence[Run],
        spec: Specification,
        report: Report,
        outliers: Array | None = None,
    ) -> None:
        self._runs, self._spec, self._report = runs, spec, report
        _check_work(sum(len(np.unique(run.t)) for run in runs), spec)
        grid = make_grid(runs, unbroken=spec.written, stiff=spec.stiff)
        _check_work(len(grid.t), spec)
        self.noise_model = NoiseModel.plain(_screen(grid, spec) if outliers is None else outliers)
        problem, start = set_up(grid, spec, self.noise_model, rough=spec.rough)
        self.noise_model = self._suggested_noise(problem, start, outliers=False)
        problem, self.start = self._resolved(*self.reweigh(problem, start))
        self.search, self.first_grid = Search(problem, report), problem.grid

    @property
    def problem(self) -> Problem:
        return self.search.problem

    def explore(self) -> None:
        """Search from the smoothed data."""
        self.search.run_all(variations(self.problem, self.start))
        unexplained = self.search.best.noise > LOOKS_LIKE_NOISE * self.problem.sensors.spread
        if unexplained.any() and self.problem.grid.y.size <= MOST_ROUGH_VALUES:
            # A signal with only a few samples in each cycle looks like noise to the smoother.
            grid = make_grid(self._runs)
            problem, start = self._resolved(*set_up(grid, self._spec, self.noise_model, rough=True))
            rough = Search(problem, self._report)
            rough.run_all(variations(problem, start))
            if rough.best.score < self.search.best.score - RIVAL_MARGIN:
                self.search = rough

    def restart(self, problem: Problem, seed: Fit) -> Fit:
        """Begin a new search, on a changed problem, by fitting one model."""
        self.search = Search(problem, self._report)
        return self.search.adopt(replace(seed, slack=np.maximum(seed.slack, problem.least_slack)))

    def revise(self) -> None:
        """Change whatever the best fit shows to be wrong: the weights, the priors or the grid."""
        widened = False
        for _ in range(MOST_REVISIONS):
            problem, best, old = self.problem, self.search.best, self.noise_model
            if not np.isfinite(best.score):
                raise ValueError("no model could be fitted; check the terms and their known values")
            settled = problem.rigid or old.correlation.any()
            if not settled and (found := correlated_noise(problem, best)):
                self.noise_model, thorough = replace(old, correlation=found[0]), True
                change = self.reweigh(problem, found[1])
            elif not (new := self._suggested_noise(problem, best)).is_like(old):
                self.noise_model, thorough = new, new.kind != old.kind
                change = self.reweigh(problem, best)
            elif not widened and (widened := best.slack.max() > 1):
                change, thorough = _widen(problem, best), False
            elif finer := self._finer(best):
                change, thorough = finer, True
            else:
                break
            before, seed = self.search, self.restart(*change)
            if not np.isfinite(seed.score):  # the fit did not survive the change, so undo it
                self.search, self.noise_model = before, old
                break
            moved = (seed.noise < SHARPER * best.noise) | (seed.noise > ASTRAY * best.noise)
            thorough |= bool(moved.any()) or not seed.converged
            if thorough and not problem.rigid:
                self.search.run(seed)

    def conclude(self) -> Inference:
        """Fit the best model's rivals, and share the probability among them."""
        search, noise_gain = self.search, np.ones(len(self.problem.grid.y))
        if self._spec.offsets:
            search, noise_gain = _use_skew(search, self._report)
        landscape = search.finish()
        problem, fits = search.problem, sorted(search.fits.values(), key=lambda fit: fit.score)
        if not self._spec.written and _never_moves(problem, fits[0]):
            bare = problem.unknowns.support()
            scaled = fits[0].scaled * np.isin(np.arange(len(problem.unknowns)), bare)
            fits = [search.adopt(replace(fits[0], support=bare, scaled=scaled))]
        close = [fit for fit in fits if fit.score < fits[0].score + RIVAL_MARGIN]
        keys = [problem.candidates.signature(problem.unknowns.split(fit.free)[0]) for fit in close]
        fits = [fit for rank, fit in enumerate(close) if keys[rank] not in keys[:rank]]
        odds = np.exp([fits[0].score - fit.score for fit in fits])
        return Inference(problem, self.noise_model, fits, odds / odds.sum(), landscape, noise_gain)

    def reweigh(self, problem: Problem, fit: Fit) -> tuple[Problem, Fit]:
        """A problem and a fit under the present noise model."""
        sensors = weigh(self._spec, problem.grid, problem.sensors.spread, self.noise_model)
        noise = np.clip(fit.noise, sensors.least_noise, sensors.most_noise)
        sensors = replace(sensors, terms=problem.sensors.terms)
        return replace(problem, sensors=sensors), replace(fit, noise=noise)

    def _suggested_noise(self, problem: Problem, fit: Fit, *, outliers: bool = True) -> NoiseModel:
        """The noise model that a fit's residuals suggest; before any fit, those of the smoother."""
        stated, real = self._spec.noise, slice(problem.sensors.real)
        y, signal = problem.grid.y[real], readings(problem, fit)[real]
        least = ROUND_OFF * problem.sensors.spread[real]
        if not outliers:  # a column that was not smoothed is its own best guess
            unsmoothed = np.append(problem.hidden, True)[problem.sensors.state[real], None]
            signal = np.where(
                unsmoothed, np.where(np.isfinite(y), y, np.nanmean(y, axis=1)[:, None]), signal
            )
        model = self.noise_model
        # Residuals that drift are the equations' miss, and say little about the sensors.
        drift = lag_correlations(problem, fit)[0][:, 0].clip(0) * outliers
        model = choose_law(model, np.where(model.outliers, np.nan, y), signal, stated, least, drift)
        if not (outliers and stated.outliers):
            return model
        y, skewed = np.where(stated.side == 0, y, np.nan), self._spec.offsets
        flags = find_outliers(model, y, signal, problem.grid.run, least, skewed=skewed)
        return replace(model, outliers=flags & (model.outliers | (drift < DRIFTING)[:, None]))

    def _resolved(self, problem: Problem, start: Fit) -> tuple[Problem, Fit]:
        """The problem on a grid that resolves the first guess."""
        pace = (problem.rate / problem.spread).max() * problem.grid.step
        while pace > MOST_TURN * problem.grid.parts and _room(problem):
            problem, start = self._halved(problem, start)
        return problem, start

    def _halved(self, problem: Problem, fit: Fit) -> tuple[Problem, Fit]:
        grid = problem.grid.again(self._runs, parts=2 * problem.grid.parts)
        return problem.on(grid), replace(fit, states=transfer(fit.states, problem.grid, grid))

    def _finer(self, best: Fit) -> tuple[Problem, Fit] | None:
        """The fit on a finer grid, if that changes it: quadrature error can look like a term."""
        problem = self.problem
        if not _room(problem):
            return None
        finer, fit = self._halved(problem, best)
        if problem.rigid:  # constants that the data leave free would drift, so they are held
            fit = refine(finer, replace(fit, support=()), steps=4, learn="nothing", tolerance=0.01)
            change = (readings(finer, fit) - readings(problem, best)) / best.noise[:, None]
            changed = (
                problem.sensors.weight * problem.sensors.used * change**2
            ).sum() > QUADRATURE_ERROR
        else:
            fit = refine(finer, fit, steps=4, learn="nothing", tolerance=0.1)
            std = np.linalg.norm(covariance_root(problem, best)[1], axis=0)
            moved = np.abs(fit.scaled - best.scaled)[best.free] > std
            changed = fit.score < best.score - RIVAL_MARGIN or (best.converged and moved.any())
        usable = changed and np.isfinite(fit.score)
        return (finer, replace(fit, support=best.support)) if usable else None


def score_on(inference: Inference, runs: Sequence[Run]) -> float:
    """The best model's score when it is fitted again with other inputs at the same times."""
    old = inference.problem.grid
    grid = replace(old.again(runs, parts=old.parts), y=old.y)
    fit = replace(inference.fits[0], states=transfer(inference.fits[0].states, old, grid))
    return refine(inference.problem.on(grid), fit, steps=8).score


def _screen(grid: Grid, spec: Specification) -> Array:
    """The samples that would spoil even the first smoothing."""
    outliers, in_time = (
        np.zeros(spec.noise.side.shape, dtype=bool),
        np.argsort(grid.node, kind="stable"),
    )
    if spec.noise.outliers:
        outliers[:, in_time] = [spikes(row[in_time]) for row in grid.y[: len(outliers)]]
    return outliers & (spec.noise.side == 0)


def _widen(problem: Problem, fit: Fit) -> tuple[Problem, Fit]:
    """Scale the priors to the whole rate. Smoothing hid the part that random forcing supplies."""
    old, factors = problem.unknowns, np.hypot(1, fit.slack) * (problem.candidates.direction != 0)
    unknowns = replace(old, sizes=old.sizes * factors.max(axis=1))
    return replace(problem, unknowns=unknowns), replace(fit, scaled=unknowns.carry(old, fit.scaled))


def _use_skew(search: Search, report: Callable[[], object]) -> tuple[Search, Array]:
    """Fit again with samples whose noise is unskewed, and say by what factor it shrank."""
    original, gain = search.problem, np.ones(len(search.best.noise))
    for _ in range(2):
        best, y = search.best, original.grid.y.copy()
        signal, noise, gain = readings(original, best), best.noise * gain, np.ones(len(gain))
        for j, used in enumerate(original.sensors.used):
            scale = np.sqrt(original.sensors.weight[j, used])
            residual = (y[j, used] - signal[j, used]) * scale
            if (sharper := unskew(residual)) is not residual:
                y[j, used], gain[j] = (
                    signal[j, used] + sharper / scale,
                    residual.std() / sharper.std(),
                )
        if (gain == 1).all() and search.problem is original:
            break
        search = Search(original.on(replace(original.grid, y=y)), report)
        search.climb(search.adopt(replace(best, noise=noise / gain)))
    return search, gain


def _never_moves(problem: Problem, fit: Fit) -> bool:
    """Whether the states move less than noise can fake.

    A term can still score well then, as x' = -x does by explaining why the level is zero.
    """
    sensors = problem.sensors
    weight = sensors.by_state(sensors.pooled[0] / fit.noise[:, None] ** 2, len(fit.states))
    moves = [
        fit.states[:, run] - fit.states[:, run].mean(axis=1)[:, None]
        for run in problem.grid.stretches
    ]
    return bool((weight * np.hstack(moves) ** 2).sum() < LEAST_MOTION)


def _check_work(nodes: int, spec: Specification) -> None:
    states, count = len(spec.candidates.known), len(spec.candidates)
    count = count if count <= MOST_JOINT else LISTED * states
    if nodes * states * count > MAX_WORK:
        raise ValueError(
            f"{nodes:,} times x {states} states x {count:,} candidates is past the limit of "
            f"{MAX_WORK:,}; lower the degree, list the terms, or average or thin the record"
        )


def _room(problem: Problem) -> bool:
    work = (
        2
        * len(problem.grid.t)
        * len(problem.spread)
        * (len(problem.shortlist or problem.unknowns) + problem.rigid * 20)
    )
    most = MOST_RIGID_PARTS if problem.rigid else MOST_PARTS
    return problem.grid.parts < most and work <= MAX_WORK / 4
