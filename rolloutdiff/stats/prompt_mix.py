"""Two ways to tell a change in the policy from a change in the prompts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, sum_by
from rolloutdiff.stats.likelihood import deviance

RIDGE = 1.0
#: With this margin, prompts drawn alike have a marker word in about 1 case in 200.
MARKER_MARGIN = 8.0
#: A word in fewer prompts could not be a marker, and does not raise the bar for the others.
MIN_MARKED = 3


@dataclass(frozen=True)
class Paired:
    """The change within prompts that occur both before and after."""

    prompts: int
    #: Those among them that ever show the behaviour.
    carriers: int
    #: Their share of the groups compared.
    coverage: float
    #: Their mean value, before and after together.
    level: float
    change: float
    #: With each prompt as one observation, and with each group as one.
    error: float
    group_error: float
    #: Against shuffling each prompt's groups between before and after.
    z: float


def paired_contrast(values: Floats, prompt: Ints, after: Bools) -> Paired:
    """Each argument has an entry for each group, which is either before or `after`."""
    count = int(prompt.max()) + 1
    groups, later = sum_by(prompt, np.ones(len(prompt)), count), sum_by(prompt, after, count)
    weight = divide(later * (groups - later), groups)
    recurring = weight > 0
    total = sum_by(prompt, values, count)
    centred = values - divide(total, groups)[prompt]
    gain = sum_by(prompt, centred * after, count)[recurring]
    variance = weight * divide(sum_by(prompt, centred**2, count), groups - 1)
    prompts = int(recurring.sum())
    change = float(divide(gain.sum(), weight.sum(), np.nan))
    residual = ((gain - change * weight[recurring]) ** 2).sum() * divide(prompts, prompts - 1)
    return Paired(
        prompts=prompts,
        carriers=int((total[recurring] > 0).sum()),
        coverage=float(groups[recurring].sum() / len(prompt)),
        level=float(divide(total[recurring].sum(), groups[recurring].sum())),
        change=change,
        error=float(divide(np.sqrt(residual), weight.sum(), np.nan)),
        group_error=float(divide(np.sqrt(variance.sum()), weight.sum(), np.nan)),
        z=float(divide(gain.sum(), np.sqrt(variance.sum() + 1e-12))),
    )


def clustered_z(values: Floats, prompt: Ints, after: Bools) -> float:
    """The z of the raw change with each prompt as one observation: low if a few prompts hold it."""
    scores = np.bincount(prompt, (values - values.mean()) * (after - after.mean()))
    return float(divide(scores.sum(), np.sqrt((scores**2).sum())))


class PromptModel:
    """Predicts a value of each prompt from the other prompts, by ridge regression on their words.

    Leaving each prompt out of its own prediction is what makes the test honest: if prompts are
    drawn alike throughout, a prediction cannot know when its prompt was used.
    """

    def __init__(self, words: sparse.csr_array) -> None:
        """`words` has a row for each prompt, with a one for each word in it."""
        self.words, prompts = words, words.shape[0]
        seen = np.asarray(words.sum(axis=0))
        rarity = np.where(seen >= 2, np.log(prompts / np.maximum(seen, 1)), 0.0)
        # Words in many prompts make the sparse product slow, and are few enough to be dense.
        common = seen > prompts / 20
        dense = words[:, common].toarray() * rarity[common]
        rare = words[:, ~common] * rarity[~common]
        kernel = dense @ dense.T + (rare @ rare.T).toarray()
        norm = np.sqrt(np.maximum(np.diag(kernel), 1e-12))
        kernel /= np.outer(norm, norm)
        kernel -= kernel.mean(axis=0)
        kernel -= kernel.mean(axis=1, keepdims=True)
        inverse = np.linalg.inv(kernel + RIDGE * np.eye(prompts))
        self.smoother = -inverse / np.diag(inverse)[:, None]
        np.fill_diagonal(self.smoother, 0.0)
        self.squared, self.mirrored = self.smoother**2, self.smoother * self.smoother.T

    def has_marker(self, after: Floats) -> bool:
        """Whether one word marks out a period's prompts, which a model of all words can miss."""
        present = ~np.isnan(after)
        share, count = np.nan_to_num(after), self.words.T @ present
        gain = deviance(self.words.T @ share, count, share.sum(), present.sum())
        words = max(int(np.count_nonzero(count >= MIN_MARKED)), 1)
        return bool(gain.max() > 2 * np.log(words) + MARKER_MARGIN)

    def shift(self, values: Floats, after: Floats) -> tuple[float, float]:
        """How far the predicted value moves from before to after, and the z of that.

        `values` is each prompt's mean, and `after` the share of its groups that came after; both
        are NaN for a prompt outside the contrast. The variance is that of a bilinear form in
        independent prompts.
        """
        y, x = (np.nan_to_num(v - np.nanmean(v)) for v in (values, after))
        score = x @ self.smoother @ y
        variance = x**2 @ self.squared @ y**2 + (x * y) @ self.mirrored @ (x * y)
        return float(divide(score, x @ x)), float(divide(score, np.sqrt(variance + 1e-18)))
