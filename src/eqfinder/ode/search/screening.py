"""Try thousands of terms on one equation, with all else held to first order (chapter 12).

The record's verdict on any change of that equation's rate is boiled down to a regression with a
few dozen rows. On those, supports are searched and the constants inside forms are fitted. Only
the survivors get a full fit.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, islice
from typing import NamedTuple, TypeAlias

import numpy as np

from eqfinder.arrays import Array
from eqfinder.ode.joint.candidates import DEGREE_COST, FORM_DEGREE, Form, form_cost
from eqfinder.ode.joint.start import term_size
from eqfinder.ode.search.dictionary import TAIL, Shape

MOST_FORMS = 3  # in one equation
MOST_TERMS = 9
MOST_SEEDS = 40  # small sets of cheap polynomials, to each of which every form is added
ROUNDS = 6
POLISHED = 24  # supports whose constants are fitted, in each round
FOLLOWED = 5  # supports that the next round grows from, besides the best of each size
GRID_LOSS = 0.03  # of a form's gain, which the coarse grid of its constants may miss
REACH = 7.0  # nats behind the best within which a support is worth a look
_BATCH = 2_000_000  # numbers evaluated at once

# A term is (its shape, its factor), or (-1, its row among the plain terms).
Entry: TypeAlias = tuple[int, int | None]
Entries: TypeAlias = frozenset[Entry]


class Regression(NamedTuple):
    """A rate with values f at the points leaves the chi-square |target - weights f|^2."""

    points: Array  # (variables, P)
    weights: Array  # (m, P)
    target: Array  # (m,)
    rate: float  # the size of the whole rate


class Plain(NamedTuple):
    """The equation's ordinary candidates."""

    values: Array  # (A, P) in units of their priors' widths
    cost: Array
    degree: Array
    free_degree: int  # what other equations have already paid for


@dataclass(frozen=True)
class Proposal:
    entries: tuple[Entry, ...]
    score: float
    misfit: float  # chi-square
    scaled: Array  # the coefficients, in units of `sizes`
    sizes: Array
    constants: dict[int, Array]  # for each shape
    columns: Array  # (m, k) the slopes in the coefficients, and then in the constants
    residual: Array


class Screen:
    """The supports of one equation, and their predicted scores."""

    def __init__(
        self,
        regression: Regression,
        plain: Plain,
        shapes: Sequence[Shape],
        others: Sequence[Form],
        count: int,
    ) -> None:
        """`others` are the forms in other equations, and `count` variables could be arguments."""
        self._regression, self._plain, self.shapes = regression, plain, shapes
        self._others, self._count = [(form, None) for form in others], count
        self._sample = slice(None, None, regression.points.shape[1] // 200 + 1)
        self.tried: dict[Entries, Proposal] = {}
        self._plain_columns = regression.weights @ plain.values.T
        self._entries: list[Entry] = [(-1, a) for a in range(len(plain.cost))]
        blocks, self._grids = [self._plain_columns], [np.zeros((1, 0))] * len(plain.cost)
        for s, shape in enumerate(shapes):
            for factor, columns in zip(shape.factors, self._on_grid(shape), strict=True):
                self._entries.append((s, factor))
                self._grids.append(shape.grid)
                blocks.append(columns)
        self._columns = np.nan_to_num(np.hstack(blocks), nan=0, posinf=0, neginf=0)
        lengths = [len(grid) for grid in self._grids]
        self._firsts = np.cumsum([0, *lengths[:-1]])
        self._coarse = np.repeat(lengths, lengths) > 1
        self._norms = (self._columns**2).sum(axis=0)
        self._alone = np.array([self._cost([entry]) for entry in self._entries]) - self._cost([])
        self._degrees = np.r_[plain.degree, np.full(len(lengths) - len(plain.cost), FORM_DEGREE)]
        self._alone -= DEGREE_COST * np.maximum(self._degrees - plain.free_degree, 0)
        self._is_form = np.array([s >= 0 for s, _ in self._entries])

    def search(self, present: dict[Entry, Array]) -> list[Proposal]:
        """All supports tried, best first, after a search from the present terms and from seeds."""
        here = self.fit(present, {s: z for (s, _), z in present.items() if s >= 0})
        plain = self._plain
        rich = [np.flatnonzero(plain.degree <= d).tolist() for d in (1, 2)]
        dense = [self.fit([(-1, a) for a in own], {}) for own in rich if len(own) <= 10]
        bases = [here, *self._without_one(here), *(self.fit(seed, {}) for seed in self._seeds())]
        # Two forms may each be useless alone. So also start from those that are common and have
        # no constant, and from those that are already there, in this equation or another.
        cheap = [entry for entry in here.entries if entry[0] >= 0]
        cheap += [
            (s, f) for s, shape in enumerate(self.shapes) if shape.shared for f in shape.factors
        ]
        cheap += [(s, None) for s, shape in enumerate(self.shapes) if shape.is_simple]
        for entry in dict.fromkeys(cheap):
            start = {entry[0]: np.zeros(len(self.shapes[entry[0]].priors)), **here.constants}
            trials = [self.fit([*seed, entry], start) for seed in islice(self._seeds(), 6)]
            bases += [trials[0], *sorted(trials[1:], key=lambda one: one.score)[:2]]
        seen = {frozenset(base.entries) for base in bases}
        for _ in range(ROUNDS):
            limit = min(one.score for one in self.tried.values()) + REACH
            options = sorted(
                (o for base in bases for o in self._additions(base, 4)), key=lambda o: o[0]
            )
            chosen = [o for o in options if o[0] < limit]
            # Beside many polynomials, a form cannot win by merely mimicking them.
            merits = [
                o for base in dense for o in self._additions(base, 3) if o[0] < base.score + REACH
            ]
            fresh = {
                frozenset(o[1]): o for o in reversed(chosen) if frozenset(o[1]) not in self.tried
            }
            for _, entries, constants in [
                *sorted(fresh.values(), key=lambda o: o[0])[:POLISHED],
                *merits,
            ]:
                self._prune(self.fit(entries, constants))
            new = sorted((p for k, p in self.tried.items() if k not in seen), key=lambda p: p.score)
            by_size = {len(one.entries): one for one in reversed(new)}
            smaller = [one for size, one in by_size.items() if size < len(new[0].entries)]
            new, dense = [*new[:FOLLOWED], *smaller], []
            seen.update(frozenset(one.entries) for one in new)
            bases = [*new, *(less for one in new[:3] for less in self._without_one(one))]
            if not new or new[0].score > limit + REACH:
                break
        return sorted(self.tried.values(), key=lambda one: one.score)

    def fit(self, entries: Iterable[Entry], start: dict[int, Array]) -> Proposal:
        """Fit a support's constants from `start`; each trial solves for the coefficients anew."""
        own = tuple(entries)
        if (known := self.tried.get(frozenset(own))) is not None:
            return known
        constants = {s: start[s] for s, _ in own if s >= 0}
        best, step = self._at(own, constants)
        share = 1.0
        for _ in range(12):
            if not step.size or np.abs(share * step).max() < 1e-4:
                break
            moves = np.split(
                share * step / max(1, np.abs(step).max()),
                np.cumsum([len(z) for z in constants.values()]),
            )
            trial, next_step = self._at(
                own, {s: z + dz for (s, z), dz in zip(best.constants.items(), moves, strict=False)}
            )
            gain = best.score - trial.score
            if gain > 0:
                best, step, share = trial, next_step, min(2 * share, 1)
            else:
                share /= 4
            if abs(gain) < 0.05 + 1e-3 * max(best.misfit - len(best.residual), 0):
                break
        self.tried[frozenset(own)] = best
        return best

    def _at(
        self, entries: tuple[Entry, ...], constants: dict[int, Array]
    ) -> tuple[Proposal, Array]:
        """A support at given constants, scored by Laplace's method, and the next step."""
        (points, weights, target, rate), k = self._regression, len(entries)
        values = {s: self.shapes[s].values(points, z, slopes=True) for s, z in constants.items()}
        z = np.concatenate([np.zeros(0), *constants.values()])
        places = dict(
            zip(constants, k + np.cumsum([0, *map(len, constants.values())]), strict=False)
        )
        columns, sizes, tangents = np.zeros((len(target), k + len(z))), np.ones(k), []
        for i, (s, factor) in enumerate(entries):
            if s < 0:
                columns[:, i] = self._plain_columns[:, factor]
                continue
            rows = np.nan_to_num(
                np.array(values[s]) * (1.0 if factor is None else points[factor]),
                posinf=0,
                neginf=0,
            )
            sizes[i] = rate / term_size(rows[0, self._sample])
            projected = weights @ rows.T * sizes[i]
            columns[:, i] = projected[:, 0]
            tangents.append((i, places[s], projected[:, 1:]))
        gram, scaled = columns[:, :k].T @ columns[:, :k], np.full(k, 5.0)
        try:
            for _ in range(2):
                prior = 2 / (1 + scaled**2) + 1e-12 * gram.diagonal()
                scaled = np.linalg.solve(gram + np.diag(prior), target @ columns[:, :k])
            for i, first, slopes in tangents:
                columns[:, first : first + slopes.shape[1]] += scaled[i] * slopes
            residual, prior = (
                target - columns[:, :k] @ scaled,
                np.r_[prior, (TAIL + 1) / (TAIL + z * z)],
            )
            precision = columns.T @ columns + np.diag(prior)
            step = np.linalg.solve(precision, residual @ columns - prior * np.r_[scaled, z])[k:]
            volume = np.linalg.slogdet(precision)[1] / 2
        except np.linalg.LinAlgError:
            residual, step, volume = target, 0 * z, np.inf
        misfit = float(residual @ residual)
        score = misfit / 2 + volume + np.log1p(scaled**2).sum() + k * np.log(np.pi / 2) / 2
        score += (TAIL + 1) / 2 * np.log1p(z * z / TAIL).sum() + self._cost(entries)
        score = score if np.isfinite(score) else np.inf
        return Proposal(
            entries, float(score), misfit, scaled, sizes, constants, columns, residual
        ), np.nan_to_num(step)

    def _cost(self, entries: Sequence[Entry]) -> float:
        plain = np.array([a for s, a in entries if s < 0], dtype=int)
        top = self._plain.degree[plain].max(initial=self._plain.free_degree)
        forms = [
            (
                shape.shared
                or Form(
                    shape.family,
                    shape.arguments,
                    tuple(-3 * s - 1 - c for c in range(len(shape.priors))),
                ),
                factor,
            )
            for s, factor in entries
            if s >= 0 and (shape := self.shapes[s])
        ]
        top = max(top, FORM_DEGREE * bool(forms))
        return (
            self._plain.cost[plain].sum()
            + DEGREE_COST * top
            + form_cost([*self._others, *forms], self._count)
        )

    def _on_grid(self, shape: Shape) -> list[Array]:
        """For each factor, a shape's columns at the grid of its constants."""
        points, weights, _, rate = self._regression
        size, blocks = max(_BATCH // points.shape[1], 1), []
        for first in range(0, len(shape.grid), size):
            values = np.atleast_2d(
                shape.values(points, shape.grid[first : first + size].T[..., None])[0]
            )
            rows = (
                values if factor is None else values * points[factor] for factor in shape.factors
            )
            blocks.append(
                [weights @ own.T * rate / term_size(own[:, self._sample]) for own in rows]
            )
        return [np.hstack(parts) for parts in zip(*blocks, strict=True)]

    def _seeds(self) -> Iterator[list[Entry]]:
        cost = self._plain.cost + DEGREE_COST * np.maximum(self._plain.degree - 2, 0)
        cheap = np.argsort(cost, kind="stable")[:8].tolist()
        subsets = [own for size in range(4) for own in combinations(cheap, size)]
        for own in sorted(subsets, key=lambda own: cost[list(own)].sum())[:MOST_SEEDS]:
            yield [(-1, a) for a in own]

    def _additions(
        self, base: Proposal, count: int
    ) -> list[tuple[float, list[Entry], dict[int, Array]]]:
        """The most hopeful supports with one more term, with a low estimate of their scores."""
        if len(base.entries) >= MOST_TERMS or not np.isfinite(base.score):
            return []
        # The rows of the identity stand for the priors, and keep twins from taking a whole axis.
        axes = np.linalg.qr(np.vstack([base.columns, 0.1 * np.eye(base.columns.shape[1])]))[0]
        inside = axes[: len(base.residual)].T @ self._columns
        schur = np.maximum(self._norms - (inside**2).sum(axis=0), 0) + 1e-12 * self._norms + 0.1
        gradient = (
            base.residual @ self._columns - (base.residual @ axes[: len(base.residual)]) @ inside
        )
        gain = np.minimum(gradient**2 / schur * (1 + GRID_LOSS * self._coarse), base.misfit)
        change = np.log(schur + 1) / 2 + np.log1p((gradient / schur) ** 2) - gain / 2
        each = np.minimum.reduceat(change, self._firsts) + self._alone
        paid = max(
            [
                self._plain.free_degree,
                *(self._degrees[self._entries.index(e)] for e in base.entries),
            ]
        )
        each += DEGREE_COST * np.maximum(self._degrees - paid, 0)
        if sum(s >= 0 for s, _ in base.entries) >= MOST_FORMS:
            each[self._is_form] = np.inf
        found = []
        ranked = np.argsort(each)
        plain = ranked[~self._is_form[ranked]][: len(base.entries) + 1].tolist()
        forms = ranked[self._is_form[ranked]][: count + 1].tolist()
        for e in [e for e in plain if self._entries[e] not in base.entries][
            : 1 + (not forms)
        ] + forms:
            if (entry := self._entries[e]) not in base.entries and np.isfinite(each[e]):
                point = np.argmin(change[self._firsts[e] :][: len(self._grids[e])])
                constants = {entry[0]: self._grids[e][point], **base.constants}
                found.append((base.score + each[e], [*base.entries, entry], constants))
        return found

    def _without_one(self, full: Proposal) -> list[Proposal]:
        return [
            self.fit([e for e in full.entries if e != out], full.constants) for out in full.entries
        ]

    def _prune(self, here: Proposal) -> None:
        """Drop the weakest term for as long as that might help."""
        while len(here.entries) > 1 and np.isfinite(here.score):
            k, precision = len(here.entries), here.columns.T @ here.columns
            precision += np.diag(0.1 + 1e-12 * precision.diagonal())
            variance = np.linalg.inv(precision).diagonal()[:k].clip(1e-300)
            costs = [self._alone[self._entries.index(entry)] for entry in here.entries]
            change = here.scaled**2 / (2 * variance) + np.log(variance) / 2 - costs
            if change.min() > REACH:
                return
            out = here.entries[int(np.argmin(change))]
            here = self.fit([entry for entry in here.entries if entry != out], here.constants)
