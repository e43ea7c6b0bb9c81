"""Search among supports on one linearisation, where trying a model costs one small solve."""

from dataclasses import dataclass

import numpy as np

from eqfinder.arrays import Array
from eqfinder.ode.joint.fit import posterior_mode
from eqfinder.ode.joint.unknowns import Support, Unknowns

_WEAK = 1e-3  # prior precision while a coefficient's size is unknown
_BEAM = 60  # supports kept at each size
_MOST_GROWN = 7  # terms in an equation that is grown from nothing


@dataclass(frozen=True)
class Guess:
    """What the linearisation predicts for one support."""

    support: Support
    score: float
    misfit: float  # chi-square, up to a constant
    mode: Array
    root: Array


class Landscape:
    """The predicted score of every support, from a quadratic in the unknowns that are `offered`."""

    def __init__(
        self, unknowns: Unknowns, gram: Array, target: Array, offered: Array | None = None
    ) -> None:
        self.unknowns, self.gram, self.target = unknowns, gram, target
        self._offered = np.arange(len(unknowns)) if offered is None else offered
        self._optional = unknowns.optional[self._offered]
        self.tried: dict[Support, Guess] = {}
        self._moves: dict[Support, Array] = {}

    def guess(self, support: Support) -> Guess:
        """Score one support."""
        if support not in self.tried:
            free = self._places(support)
            gram, target = self.gram[free][:, free], self.target[free]
            start = np.full(len(free), 5.0)
            try:
                mode, root, score = posterior_mode(
                    self.unknowns, self._offered[free], gram, target, start
                )
            except np.linalg.LinAlgError:  # round-off has eaten the curvature
                mode, root, score = 0 * start, np.eye(len(free)), np.inf
            misfit = mode @ (gram @ mode - 2 * target)
            self.tried[support] = Guess(support, score + misfit / 2, misfit, mode, root)
        return self.tried[support]

    def neighbours(
        self, support: Support, count: int, *, resize: int | None = None
    ) -> list[tuple[float, Support]]:
        """The best supports one move away, with the change in score.

        `resize` allows only additions (1), removals (-1) or swaps (0).
        """
        if support not in self._moves:
            self._moves[support] = self._score_moves(support)
        change, unknowns = self._moves[support], len(self.target)
        if resize is not None:
            sizes = np.add.outer([-1] * len(support) + [0], [1] * unknowns + [0])
            change = np.where(sizes == resize, change, np.inf)
        found = []
        best = np.argpartition(change, min(count, change.size - 1), axis=None)[:count]
        for flat in best[np.argsort(change.flat[best])]:
            i, new = divmod(int(flat), unknowns + 1)
            if np.isfinite(change[i, new]):
                other = (
                    support[:i] + support[i + 1 :] + tuple(self._offered[new : new + 1].tolist())
                )
                found.append((float(change[i, new]), self.unknowns.support(other)))
        return found

    def _score_moves(self, support: Support) -> Array:
        """Rank-one updates for dropping the row's term and adding the column's; last is none."""
        here, free = self.guess(support), self._places(support)
        cost = self._costs(free)
        whitened = here.root @ self.gram[free]
        regression = here.root.T @ whitened  # of each term on those in the model
        variance = (here.root**2).sum(axis=0)
        gradient = self.target - here.mode @ self.gram[free]
        schur = np.maximum(self.gram.diagonal() - (whitened**2).sum(axis=0), 0)
        # Row i is the model without its term i; the last row keeps them all.
        drop = here.mode**2 / (2 * variance) + np.log(variance) / 2
        drop -= cost[free] + np.log1p(here.mode**2) + here.mode**2 / (1 + here.mode**2)
        drop = np.append(np.where(self._optional[free], drop, np.inf), 0)
        gradients = np.vstack([gradient + regression * (here.mode / variance)[:, None], gradient])
        schurs = np.vstack([schur + regression**2 / variance[:, None], schur])
        add = _addition(gradients, schurs) + cost
        add[:, free] = add[:, ~self._optional] = np.inf
        change = drop[:, None] + np.c_[add, np.zeros(len(drop))]
        change[-1, -1] = np.inf
        return change

    def descend(self, support: Support) -> Support:
        """Take the best single move until none helps."""
        while True:
            hopeful = (other for change, other in self.neighbours(support, 3) if change < 1)
            limit = self.guess(support).score - 1e-6
            better = next((other for other in hopeful if self.guess(other).score < limit), None)
            if better is None:
                return support
            support = better

    def eliminate(self, support: Support) -> Support:
        """Drop the weakest term again and again, and return the best support on the way."""
        here, free = self.guess(support), self._places(support)
        mode, covariance = here.mode.copy(), here.root.T @ here.root
        cost, optional = self._costs(free)[free], self._optional[free]
        dropped, changes = [], [0.0]
        while optional.any():
            variance = np.maximum(covariance.diagonal(), 1e-300)
            change = mode**2 / (2 * variance) + np.log(variance) / 2 - cost - np.log1p(mode**2)
            i = int(np.argmin(np.where(optional, change, np.inf)))
            column = covariance[i] / variance[i]
            mode -= column * mode[i]
            covariance -= np.outer(column, covariance[i])
            optional[i] = False
            dropped.append(i)
            changes.append(changes[-1] + change[i])
        return self.unknowns.support(
            np.delete(self._offered[free], dropped[: int(np.argmin(changes))]).tolist()
        )

    def regrow(self, support: Support, state: int) -> list[Support]:
        """Empty one equation and grow it again by beam search; two of each size, best first."""
        pool = np.intersect1d(self.unknowns.candidates.pool(state), self._offered)
        rest = self.unknowns.support(set(support) - set(pool.tolist()))
        base, free, pool = self.guess(rest), self._places(rest), self._offered.searchsorted(pool)
        whitened = base.root @ self.gram[free][:, pool]
        gram = self.gram[pool][:, pool] - whitened.T @ whitened
        gradient = (self.target[pool] - base.mode @ self.gram[free][:, pool])[None]
        schur, cost = gram.diagonal()[None], self._costs(free)[pool]
        members, factors = np.zeros((1, 0), dtype=int), np.zeros((1, 0, len(pool)))
        score, keys = np.zeros(1), np.sqrt(np.arange(2, len(pool) + 2) + np.pi)
        found = []
        for _ in range(min(len(support) - len(rest) + 1, len(pool), _MOST_GROWN)):
            schur = np.maximum(schur, 0) + _WEAK
            grown = score[:, None] - gradient**2 / (2 * schur) + np.log(schur + 1) / 2 + cost
            np.put_along_axis(grown, members, np.inf, axis=1)
            order = np.argsort(grown, axis=None)[: 3 * _BEAM]
            parent, new = np.divmod(order[np.isfinite(grown.flat[order])], len(pool))
            members = np.sort(np.c_[members[parent], new], axis=1)
            # The same set is reached in several orders; a sum of irrationals tells sets apart.
            distinct = np.sort(np.unique(keys[members].sum(axis=1), return_index=True)[1])[:_BEAM]
            parent, new, members = parent[distinct], new[distinct], members[distinct]
            pivot = np.sqrt(schur[parent, new])[:, None]
            row = gram[new] - np.einsum("bs,bsp->bp", factors[parent, :, new], factors[parent])
            row /= pivot
            gradient = gradient[parent] - row * gradient[parent, new][:, None] / pivot
            schur, score = schur[parent] - row**2 - _WEAK, grown[parent, new]
            factors = np.concatenate([factors[parent], row[:, None]], axis=1)
            found += [(s, m) for s, m in zip(score[:2], members[:2], strict=True)]
        found.sort(key=lambda pair: pair[0])
        return [
            self.unknowns.support([*rest, *self._offered[pool[chosen]].tolist()])
            for _, chosen in found
        ]

    def explore(self, support: Support) -> Support:
        """Descend, regrowing each equation in turn until none changes."""
        best = self.descend(support)
        states, state, unchanged = len(self.unknowns.candidates.known), 0, 0
        while unchanged < states:
            options = sorted(
                self.regrow(best, state)[:3], key=lambda other: self.guess(other).score
            )
            others = [self.descend(other) for other in options[:2]]
            winner = min([best, *others], key=lambda other: self.guess(other).score)
            unchanged = unchanged + 1 if winner == best else 1
            best, state = winner, (state + 1) % states
        return best

    def best_by_size(self, support: Support) -> list[Guess]:
        """The best support of each size, from the smallest to two more than `support`."""
        for direction, steps in ((-1, len(support)), (1, 2)):
            here = support
            for _ in range(steps):
                moves = self.neighbours(here, 1, resize=direction)
                if not moves:
                    break
                here = moves[0][1]
                for change, other in self.neighbours(here, 1, resize=0):
                    if change < 0 and self.guess(other).score < self.guess(here).score:
                        here = other
                self.guess(here)
        size = self.unknowns.size  # the constants inside terms do not count
        best = {size(support): self.guess(support)}
        for guess in sorted(self.tried.values(), key=lambda guess: guess.score):
            best.setdefault(size(guess.support), guess)
        return [best[count] for count in sorted(best) if count <= size(support) + 2]

    def _places(self, support: Support) -> Array:
        return self._offered.searchsorted(np.array(support, dtype=int))

    def _costs(self, free: Array) -> Array:
        cost = self.unknowns.candidates.marginal_costs(self.unknowns.split(self._offered[free])[0])
        return self.unknowns.pad(cost, 0)[self._offered] + np.log(np.pi / 2) / 2


def _addition(gradient: Array, schur: Array) -> Array:
    """The change in score from one more term, apart from its prior cost.

    `schur` is the Schur complement: the part of its precision that the other terms leave.
    """
    size = gradient / (schur + 0.1)
    precision = schur + 2 / (1 + size**2)
    size = gradient / precision
    return size * (schur * size / 2 - gradient) + np.log(precision) / 2 + np.log1p(size**2)
