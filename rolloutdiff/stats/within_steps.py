"""Carriers against the other rollouts of their step, for runs with one sample a prompt.

This is least squares with an effect for each step and for each trait of the prompt, partialled out
of both sides (Frisch, Waugh and Lovell). Siblings share all of a prompt, and these rollouts only
the traits that are known, so it is weaker evidence.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from rolloutdiff.stats.advantage import Association, Outcome
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, sum_by
from rolloutdiff.stats.groups import Groups

#: Effects overlap, so the normal equations are singular without this. It changes no residual by
#: more than rounding does.
RIDGE = 1e-10


def indicators(labels: Ints) -> sparse.csr_array:
    """A row for each entry, with a one in the column of its label."""
    return sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))


class WithinSteps:
    """The design for some rollouts, factorised once for any score and any behaviour."""

    def __init__(
        self, groups: Groups, known: Bools, stratum: Ints, traits: sparse.csr_array
    ) -> None:
        """Per group: `stratum` is its step, or a part of one, and `traits` a row of indicators."""
        from scipy.sparse.linalg import splu

        self.known, self.group = known, groups.of_rollout[known]
        self.stratum, self.prompt = stratum[self.group], groups.prompt[self.group]
        design = sparse.hstack([indicators(stratum), traits], format="csr")[self.group]
        count = np.asarray(design.sum(axis=0))
        self.design = sparse.csr_array(design * divide(1.0, np.sqrt(count)))
        gram = self.design.T @ self.design + RIDGE * sparse.eye_array(len(count))
        self._solver = splu(gram.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.0)
        self.freedom = max(len(self.group) - int(np.count_nonzero(count)), 1)
        #: Fitting makes residuals small. An effect that one prompt has to itself does not count
        #: here, since errors are summed over each prompt.
        shared = np.diff((self.design.T @ indicators(self.prompt)).tocsr().indptr) > 1
        self.inflation = len(self.group) / max(len(self.group) - shared.sum(), 1)
        self._last: tuple[Floats, Floats] = np.zeros(0), np.zeros(0)

    def _partial_out(self, values: Floats) -> Floats:
        left = values - values.mean()
        left -= self.design @ self._solver.solve(self.design.T @ left)
        result: Floats = np.where(np.abs(left) > 1e-6 * np.abs(values).max(), left, 0.0)
        return result

    def _residual(self, score: Floats) -> Floats:
        """The last one is kept, since one score is set against behaviour after behaviour."""
        last, residual = self._last
        if not np.array_equal(score, last):
            self._last = _, residual = score, self._partial_out(score)
        return residual

    def associate(self, mask: Bools, outcome: Outcome) -> Association:
        """For one behaviour. `groups` counts the strata that hold both carriers and others."""
        residual, unit = self._residual(outcome.values[self.known]), outcome.unit[self.group]
        deviation = float(np.sqrt(residual @ residual / self.freedom))
        carries = mask[self.known]
        carriers = np.bincount(self.stratum, carries)
        mixed = (carriers > 0) & (carriers < np.bincount(self.stratum))
        own = self._partial_out(carries * 1.0)
        gain, weight, unit_weight = (
            sum_by(self.prompt, part, 0) for part in (own * residual, own**2, own**2 / unit)
        )
        # The rarer side limits what can be known.
        sides = [mixed[self.stratum] & side & (own != 0) for side in (carries, ~carries)]
        prompts = (np.count_nonzero(np.bincount(self.prompt, side)) for side in sides)
        clusters = int(min(prompts)) if deviation else 0
        lift = gain.sum() / unit_weight.sum() if clusters else np.nan
        variance = ((gain - lift * unit_weight) ** 2).sum() + deviation**2 * weight.max()
        fields = {
            "lift": lift,
            "error": divide(np.sqrt(self.inflation * variance), unit_weight.sum(), np.nan),
            "z": divide(gain.sum(), np.sqrt(self.inflation * (gain**2).sum())),
            "common_lift": divide(gain.sum(), weight.sum()),
            "effect": divide(gain.sum(), weight.sum() * deviation),
            "strength": divide(gain.sum(), np.sqrt(weight.sum()) * deviation),
            "groups": int(mixed.sum()) if clusters else 0,
            "clusters": clusters,
            "deviation": divide(deviation * weight.sum(), unit_weight.sum()),
        }
        return Association(**{name: np.atleast_1d(value) for name, value in fields.items()})
