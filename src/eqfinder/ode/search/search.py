"""Choose which models to fit.

A linearisation ranks thousands of supports cheaply but is right only near its own model. So it
proposes, and a full fit decides.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.linalg import LinAlgError

from eqfinder.arrays import Array
from eqfinder.ode.joint.fit import FAR_MARGIN, Fit, faint_slack, linearise, refine, settle, tilt
from eqfinder.ode.joint.forcing import is_forced
from eqfinder.ode.joint.linearisation import Linearisation
from eqfinder.ode.joint.problem import Problem
from eqfinder.ode.joint.unknowns import Support
from eqfinder.ode.search.moves import Landscape
from eqfinder.ode.search.proposals import Equation

RIVAL_MARGIN = 7.0  # nats behind the best within which a model still counts as a rival
RIVALS = 10
LOOSE = 0.3  # a slack at which the data, more than the model, place the states
TIGHT = 0.03  # one at which a missing term shows
NEAR_MARGIN = 2.0  # nats by which a linearisation commonly errs
INTRICATE, USUAL_LIST = 14.0, 30  # nats that an ordinary equation costs, among that many candidates
SMALL_MOVE = 0.1  # of a spread, within which a linearisation places the states well
LONG = 10_000  # nodes; on more, the slight bias of a loose fit would pass for further terms
MOST_JOINT = 500  # candidates; of more, each equation gets a shortlist
SHORTLIST = 8  # proposals whose terms make up that list
SWEEPS = 4  # of screening, over all equations
FITTED = 4  # proposals of one screen that get a full fit
FEW_STATES = 2  # up to which every equation is screened, since one curve tells few forms apart
SIMPLICITY = 5.0  # nats a term by which a vague landscape is tilted towards simple forms


class Search:
    """Every model fitted so far on one problem."""

    def __init__(self, problem: Problem, report: Callable[[], object] = lambda: None) -> None:
        self.problem = problem
        self.fits: dict[Support, Fit] = {}
        self._report = report
        self._screened: set[tuple[Support, bytes]] = set()
        self._latest: tuple[Landscape, Linearisation, Array] | None = None  # views are large
        self._attempts: Counter[Support] = Counter()
        self._climbed: dict[tuple[Support, float], Landscape] = {}

    @property
    def best(self) -> Fit:
        return min(self.fits.values(), key=lambda fit: fit.score)

    def run_all(self, starts: Iterable[Fit]) -> None:
        """Search from each of several first guesses, made before any search added unknowns."""
        unknowns = self.problem.unknowns
        for start in starts:
            self.run(replace(start, scaled=self.problem.unknowns.carry(unknowns, start.scaled)))

    def run(self, start: Fit) -> None:
        """Search from first estimates of the states, one library size after another."""
        candidates = self.problem.candidates
        degree, plain = candidates.degree, ~candidates.is_form
        if len(candidates) > MOST_JOINT and self.problem.shortlist is None:
            self._shortlist(start)
        elif self.problem.shortlist is None:
            started = self.problem.unknowns
            for top in sorted({max(d, min(2, degree.max())) for d in degree} or {0}):
                unknowns = self.problem.unknowns
                allowed = unknowns.support(np.flatnonzero(plain & (degree <= top)).tolist())
                with suppress(LinAlgError):
                    self._thin_out(
                        replace(start, scaled=unknowns.carry(started, start.scaled)), allowed
                    )
                if self.fits and self._is_plain(self.best):
                    break
                self._screen_all(1)
        if not self.fits or not np.isfinite(self.best.score):
            unknowns = self.problem.unknowns
            self.adopt(replace(start, support=unknowns.support(), scaled=np.zeros(len(unknowns))))
        for _ in range(4):
            self._screen_all(SWEEPS)
            if self.problem.shortlist and self._is_plain(self.best):
                break
            before = self.best.score
            with suppress(LinAlgError):
                self._rebuild_equations(self.best)
            if self.best.score > before - 1:
                break

    def adopt(self, fit: Fit, limit: float = np.inf) -> Fit:
        """Fit a model from a first guess, and return the best fit known for its support."""
        self._report()
        self._attempts[fit.support] += 1
        fit = settle(self.problem, fit, limit)
        if fit.support not in self.fits or fit.score < self.fits[fit.support].score:
            self.fits[fit.support] = fit
        return self.fits[fit.support]

    def finish(self) -> Landscape:
        """Fit the best model's close rivals, and return the landscape around it."""
        self.climb(self.best)
        self._screen_all(SWEEPS)
        self.climb(self.best)
        while True:
            parent = self.climb(self.best)
            landscape = self._climbed[parent.support, parent.score]
            self._propose(parent, landscape, RIVALS, RIVAL_MARGIN)
            self._allow_forcing(parent)
            if self.best is parent:
                return landscape

    def climb(self, parent: Fit) -> Fit:
        """Move to a better model that the linearisation suggests, until there is none."""
        while (parent.support, parent.score) not in self._climbed:
            landscape = self._climbed[parent.support, parent.score] = self._landscape(parent)
            landscape.explore(parent.support)
            found = self._propose(parent, landscape, 3, NEAR_MARGIN)
            parent = min([parent, *found], key=lambda fit: fit.score)
        return parent

    def _propose(self, parent: Fit, landscape: Landscape, count: int, margin: float) -> list[Fit]:
        for support in {landscape.descend(parent.support), parent.support}:
            for change, other in landscape.neighbours(support, count):
                if change < margin:
                    landscape.guess(other)
        shift = parent.score - landscape.guess(parent.support).score
        found: list[Fit] = []
        for guess in sorted(landscape.tried.values(), key=lambda guess: guess.score):
            predicted, known = guess.score + shift, self.fits.get(guess.support)
            if predicted > parent.score + margin or len(found) == count:
                break
            # A fit can stick in a poor optimum, so one that should have done better gets a retry.
            stuck = known is not None and predicted < known.score - NEAR_MARGIN
            if known is None or (stuck and self._attempts[guess.support] < 2):
                limit = parent.score + RIVAL_MARGIN
                found.append(self._try(parent, landscape, guess.support, limit))
            if found and found[-1].score < parent.score - RIVAL_MARGIN:
                break
        return found

    def _is_plain(self, fit: Fit, direction: Array | None = None) -> bool:
        """Whether one equation, or each, fits with no slack and no term that bends.

        A law that the terms at hand only approximate needs one or the other.
        """
        problem, candidates = self.problem, self.problem.candidates
        equations = np.ones(len(fit.slack), dtype=bool) if direction is None else direction != 0
        own = problem.unknowns.split(fit.free)[0]
        own = own[candidates.direction[own][:, equations].any(axis=1) & ~candidates.kept[own]]
        if len(fit.slack) <= FEW_STATES or not fit.converged or not len(own):
            return False
        cheap = not self._is_intricate(own, equations.sum())
        return (
            cheap
            and candidates.is_multilinear(own)
            and not problem.strained(fit.slack)[equations].any()
        )

    def _is_intricate(self, chosen: Array, equations: int = 1) -> bool:
        """Whether terms cost so much, for the length of their list, that they may be stand-ins."""
        candidates = self.problem.candidates
        length = max(np.log(len(candidates) / len(candidates.known) + 1) / np.log(USUAL_LIST), 1)
        return bool(candidates.cost(chosen) > INTRICATE * length * equations)

    def _directions(self) -> Array:
        """The equations that can be screened: those that are offered all the polynomials."""
        candidates = self.problem.candidates
        return np.unique(candidates.direction[~candidates.kept], axis=0)[::-1]

    def _shortlist(self, start: Fit) -> None:
        """Choose among very many candidates, one equation at a time on the smoothed states."""
        unknowns = self.problem.unknowns
        chosen: dict[int, float] = {}
        listed: set[int] = set()
        bare = replace(start, support=unknowns.support())
        for direction in self._directions():
            self._report()
            equation = Equation(self.problem, bare, direction, joint=False)
            ranked = [equation.plain_terms(one) for _, one in equation.proposals()[:SHORTLIST]]
            chosen |= ranked[0]
            listed = listed.union(
                *ranked, self.problem.candidates.plain(int(np.argmax(direction != 0)))
            )
        self.problem = replace(self.problem, shortlist=frozenset(listed))
        scaled = start.scaled.copy()
        scaled[list(chosen)] = list(chosen.values())
        guess = replace(start, support=unknowns.support(chosen), scaled=scaled)
        for slack in (LOOSE, TIGHT):
            guess = refine(self.problem, self._slackened(guess, slack), steps=1, learn="nothing")
        with suppress(LinAlgError):
            landscape = self._landscape(guess)
            self._start_from(guess, landscape, [landscape.explore(guess.support)])

    def _screen_all(self, sweeps: int) -> None:
        """Offer each equation the standard forms, and any candidates beyond its shortlist."""
        if not self.fits or not (self.problem.arguments or self.problem.shortlist):
            return
        for _ in range(sweeps):
            before = self.best.score
            for direction in self._directions():
                best = self.best
                key = best.support, direction.tobytes()
                if (
                    np.isfinite(best.score)
                    and key not in self._screened
                    and not self._is_plain(best, direction)
                ):
                    self._screened.add(key)
                    with suppress(LinAlgError):
                        self._screen(best, direction)
            if self.best.score > before - 1:
                break

    def _screen(self, best: Fit, direction: Array) -> None:
        self._report()
        views, strained = [best], self.problem.strained(best.slack) & (direction != 0)
        faint = np.maximum(faint_slack(self.problem, best), self.problem.least_slack)
        if (strained & (best.slack > 2 * faint)).any() and not is_forced(self.problem, best):
            # Slack hides most of what the right form would gain, unless it is random forcing.
            views.insert(
                0, replace(best, slack=np.where(strained, faint, best.slack), imposed=True)
            )
        equations = [Equation(self.problem, view, direction) for view in views]
        for equation in equations:
            limit, ranked = self.best.score + RIVAL_MARGIN, equation.proposals()
            hopeful = [(change, one) for change, one in ranked if change < RIVAL_MARGIN]
            # The screen errs most where a model is far off, and then favours too many terms.
            smaller = {len(one.entries): one for _, one in reversed(hopeful)}
            chosen = [one for _, one in hopeful[:FITTED]]
            chosen += [
                smaller[size] for size in sorted(smaller)[::-1] if size < len(chosen[0].entries)
            ][:2]
            for proposal in chosen:
                problem, guess = equation.guess(self.problem, proposal)
                self._grow(problem)
                if guess.support not in self.fits or self._worth_retrying(self.fits[guess.support]):
                    self.adopt(replace(guess, slack=best.slack), self.best.score + RIVAL_MARGIN)
            if self.best.score < limit - 3 * RIVAL_MARGIN:
                break
        self.climb(self.best)

    def _grow(self, problem: Problem) -> None:
        """Go on with a problem that has further unknowns."""
        old, new, self.problem = self.problem.unknowns, problem.unknowns, problem
        if len(new) > len(old):
            moved = [(new.carry_support(old, fit.support), fit) for fit in self.fits.values()]
            self.fits = {
                s: replace(f, support=s, scaled=new.carry(old, f.scaled)) for s, f in moved
            }
            self._attempts = Counter(
                {new.carry_support(old, s): k for s, k in self._attempts.items()}
            )
            self._screened = {(new.carry_support(old, s), key) for s, key in self._screened}
            self._climbed = {}

    def _allow_forcing(self, best: Fit) -> None:
        """Try the model that faint random forcing would make do with: a term may only mimic it."""
        with suppress(LinAlgError):
            forced = self._slackened(best, np.maximum(best.slack, faint_slack(self.problem, best)))
            landscape = self._landscape(forced, best.free)
            for change, support in landscape.neighbours(best.support, 2, resize=-1):
                if change < NEAR_MARGIN:
                    self._try(forced, landscape, support, best.score + RIVAL_MARGIN)

    def _thin_out(self, start: Fit, allowed: Support) -> None:
        """Fit every allowed term at once with less and less slack, and prune on the way."""
        dense = replace(start, support=allowed)
        for rungs in ((1.0, LOOSE), (0.1, TIGHT)):
            for slack in rungs:
                dense = refine(
                    self.problem, self._slackened(dense, slack), steps=2, learn="nothing"
                )
            landscape = self._landscape(dense, weight=min(1, LONG / len(self.problem.grid.t)))
            self._start_from(
                dense, landscape, [landscape.explore(landscape.eliminate(dense.support))]
            )
            if self._is_plain(self.best):
                break

    def _rebuild_equations(self, best: Fit) -> None:
        """Let the states off the best model, and try other forms of each equation.

        A wrong equation can bend the states until no single move helps, above all where a state
        hides below the noise between spikes.
        """
        problem = self.problem
        loose = refine(problem, self._slackened(best, LOOSE), steps=1, learn="nothing")
        landscape = self._landscape(loose)
        limit = landscape.guess(best.support).score + 2 * RIVAL_MARGIN
        for state, strained in enumerate(problem.strained(best.slack)):
            own = np.intersect1d(problem.candidates.pool(state), best.free)
            intricate = self._is_intricate(own)
            suspect = strained or intricate or not best.converged
            options = [
                support
                for support in landscape.regrow(best.support, state)
                if landscape.guess(support).score < limit + RIVAL_MARGIN * suspect
                and (suspect or len(set(best.support) - set(support)) > 1)
            ]
            options.sort(key=lambda other: landscape.guess(other).score + SIMPLICITY * len(other))
            self._start_from(loose, landscape, options[: 8 if suspect else 4])
            if suspect:
                relaxing = set(best.support) - set(own.tolist()) | problem.candidates.plain(state)
                small = self._try(loose, landscape, problem.unknowns.support(relaxing), np.inf)
                self._grow_from_relaxation(small)

    def _grow_from_relaxation(self, small: Fit) -> None:
        """Add terms to x' = a + b x, held tight so that slack cannot hide their gain.

        A state that relaxes within a few steps is out of sight from any slower model.
        """
        tight = refine(self.problem, self._slackened(small, TIGHT), steps=2, learn="nothing")
        landscape = self._landscape(tight)
        additions = landscape.neighbours(small.support, 3, resize=1)
        self._start_from(tight, landscape, [support for _, support in additions])

    def _start_from(self, parent: Fit, landscape: Landscape, supports: Iterable[Support]) -> None:
        limit = self.best.score + FAR_MARGIN if self.fits else np.inf
        fresh = [s for s in supports if s not in self.fits or self._worth_retrying(self.fits[s])]
        found = [self._try(parent, landscape, support, limit) for support in fresh]
        for fit in sorted(found, key=lambda fit: fit.score)[:3]:
            if fit.score < limit:
                self.climb(fit)

    def _worth_retrying(self, fit: Fit) -> bool:
        """Whether another start might find a better optimum for this support."""
        if self.problem.has_guesses:
            return self._attempts[fit.support] < 8
        suspect = not fit.converged or self.problem.strained(fit.slack).any()
        return bool(suspect) and self._attempts[fit.support] < 2

    def _slackened(self, fit: Fit, slack: float | Array) -> Fit:
        least = self.problem.least_slack
        slacks = np.where(self.problem.exact, least, np.maximum(slack, least))
        return replace(fit, slack=slacks, imposed=True)

    def _landscape(self, fit: Fit, free: Array | None = None, weight: float = 1) -> Landscape:
        """The landscape around a fit, in the unknowns `free` or in all on offer."""
        self._report()
        problem = self.problem
        if free is None:
            plain = problem.shortlist or np.flatnonzero(~problem.candidates.is_form).tolist()
            free = np.array(problem.unknowns.support([*plain, *fit.support]), dtype=int)
        self._latest = None  # on a long record, two would not fit in memory
        view = linearise(problem, fit, free)
        target = view.target - tilt(problem, fit, view)
        landscape = Landscape(problem.unknowns, weight * view.gram, weight * target, free)
        self._latest = landscape, view, free
        return landscape

    def _try(self, parent: Fit, landscape: Landscape, support: Support, limit: float) -> Fit:
        scaled = np.zeros(len(parent.scaled))
        scaled[list(support)] = landscape.guess(support).mode
        states = parent.states
        if self._latest and self._latest[0] is landscape:
            move = self._latest[1].follow(scaled[self._latest[2]])[0]
            states = states + move * (np.abs(move.T) < SMALL_MOVE * self.problem.spread).all()
        return self.adopt(replace(parent, support=support, scaled=scaled, states=states), limit)
