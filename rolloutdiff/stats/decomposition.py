"""How much of a change in a score each of some columns accounts for (Oaxaca and Blinder, 1973).

A column's part is its slope among peers, times how far its mean moved.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide
from rolloutdiff.threads import in_threads

FOLDS = 5


@dataclass(frozen=True)
class Estimate:
    value: float
    error: float

    def __mul__(self, factor: float) -> Estimate:
        return Estimate(self.value * factor, self.error * abs(factor))


@dataclass(frozen=True)
class Decomposition:
    """Arrays have an entry for each column."""

    slopes: Floats
    moves: Floats
    #: Shape (clusters, columns): how much each cluster adds to each part, and (clusters,) to the
    #: whole change. Their sums of squares are variances.
    influence: Floats
    change_influence: Floats
    #: Shape (columns, columns): the slopes' covariance if errors are alike and independent. It is
    #: the floor, and is wide for a column in which hardly any peers differ.
    covariance: Floats

    @classmethod
    def of(
        cls,
        columns: Floats,
        score: Floats,
        residuals: tuple[Floats, Floats],
        contrast: Floats,
        cluster: Ints,
        scale: Floats,
    ) -> Decomposition:
        """`columns` has shape (rollouts, columns), and `residuals` are it and the score among
        peers.

        `contrast` weighs the late rollouts, less the early ones. Beforehand, each part is taken to
        lie within about its `scale` of zero, and each column to account for no more than the
        score's whole spread. That decides only where the peers say next to nothing.
        """
        x, y = residuals
        moves, noise = contrast @ columns, max(float(y @ y) / len(y), 1e-12)
        precision = np.maximum(np.abs(moves) / scale, divide(columns.std(axis=0), score.std()))
        penalty = np.diag(noise * precision**2 + 1e-9 * (1 + (x**2).sum(axis=0)))
        inverse = np.linalg.inv(x.T @ x + penalty)
        slopes = inverse @ (x.T @ y)
        left = y - x @ slopes
        summing = sparse.csr_array((np.ones(len(y)), (cluster, np.arange(len(y)))))

        def moved_by(values: Floats) -> Floats:
            centred = values.copy()
            for side in (contrast > 0, contrast < 0):
                centred[side] -= np.average(values[side], axis=0, weights=contrast[side])
            result: Floats = summing @ (centred.T * contrast).T
            return result

        influence = summing @ (x * left[:, None]) @ inverse * moves + moved_by(columns) * slopes
        return cls(slopes, moves, influence, moved_by(score), inverse * float(left @ left) / len(y))

    def part(self, chosen: Bools) -> Estimate:
        """What some columns account for together."""
        return Estimate(float(self.slopes[chosen] @ self.moves[chosen]), self._error(chosen, 0))

    def rest_error(self, chosen: Bools) -> float:
        """Of the change less what some columns account for."""
        return self._error(chosen, 1)

    def _error(self, chosen: Bools, of_change: int) -> float:
        total = self.influence[:, chosen].sum(axis=1) - of_change * self.change_influence
        moves = self.moves * chosen
        return float(np.sqrt(max(total @ total, moves @ self.covariance @ moves)))


def cross_fitted(features: sparse.csr_array, targets: Floats, fold: Ints) -> Floats:
    """Ridge predictions of each target, for every row from the rows of the other folds.

    `features` has a one for each (row, feature). They are weighed by TF-IDF.
    """
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.linear_model import Ridge

    weighted = TfidfTransformer().fit_transform(features)
    result = np.empty(targets.shape)

    def predict(held_out: Bools) -> None:
        ridge = Ridge(alpha=1.0, solver="sparse_cg", tol=1e-2)
        ridge.fit(weighted[~held_out], targets[~held_out])
        result[held_out] = ridge.predict(weighted[held_out])

    list(in_threads(predict, [fold == each for each in np.unique(fold)]))
    return result
