"""The prompt-mix verdict: did the policy change, or only the prompts?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy import sparse

from rolloutdiff.analysis.core.context import Context, known
from rolloutdiff.analysis.results import MixReason, MixVerdict, PromptMix
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, even_bins, sum_by
from rolloutdiff.stats.prompt_mix import Paired, PromptModel, clustered_z, paired_contrast

#: The text model sees at most this many prompts, and this many characters from each end of one.
MAX_PROMPTS = 1200
MAX_CHARACTERS = 1500
MIN_RECURRING = 5
MIN_CLUSTERED_Z = 3.0
#: A predicted shift under this share of the real one explains nothing, however clear it is.
NEGLIGIBLE = 0.08
#: The prompts differ between two periods, or are in some order, from this z.
CHANGED_Z = 3.5
ORDER_BINS = 8
#: A change is uniform if it is this large and no more than this share of the variation that is
#: left lies between groups. That clears it, unless the text tells this share of the periods apart.
UNIFORM_CHANGE, UNIFORM_SPREAD, SEPARABLE = 0.15, 0.1, 0.5
VERDICTS: dict[MixReason, MixVerdict] = {
    "same_prompts": "policy",
    "stable_prompts": "policy",
    "absent_on_same_prompts": "prompt_mix",
    "prompts_changed": "confounded",
}
_WORD = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]|[\p{L}&&[^\p{Han}]]+|\d+|[^\s\w]"


@dataclass(frozen=True)
class _Contrast:
    """A value's mean in each group that has one, inside a window of steps and outside it."""

    means: Floats
    prompt: Ints
    step: Ints
    after: Bools

    @cached_property
    def change(self) -> float:
        return float(self.means[self.after].mean() - self.means[~self.after].mean())

    @cached_property
    def paired(self) -> Paired:
        return paired_contrast(self.means, self.prompt, self.after)

    @cached_property
    def expected(self) -> float:
        """The paired change if every prompt followed the run's own series. It is small if prompts
        recur only a few steps apart on a ramp, and those pairs then say little."""
        period = even_bins(int(self.step.max()) + 1, 2 * ORDER_BINS)[self.step] * 2 + self.after
        level = divide(np.bincount(period, self.means), np.bincount(period))[period]
        return paired_contrast(level, self.prompt, self.after).change

    def verdict(self, reason: MixReason) -> PromptMix:
        return PromptMix(VERDICTS[reason], reason, self.paired.prompts, known(self.paired.change))


class MixJudge:
    """Judges each change on its own. The text model is fitted only if one needs it."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.harder = False

    def suspect_difficulty(self, changes: Sequence[tuple[Floats | Bools, tuple[int, int]]]) -> None:
        """Take note of a fall in reward that no behaviour explains. The prompts may have become
        harder, which their text need not show."""
        for reward, window in changes:
            fell = self._contrast(reward, window).change < 0
            self.harder |= fell and self.judge_score(reward, window).verdict != "policy"

    def judge(self, values: Floats | Bools, window: tuple[int, int], paid: bool) -> PromptMix:
        """`values` is per rollout, and differs within the `window` of steps."""
        contrast = self._contrast(values, window)
        reason = self._on_recurring_prompts(contrast, paid)
        if reason is None:
            uniform = values.dtype == bool and self._is_uniform(contrast)
            reason = (
                "prompts_changed" if self._could_explain(contrast, uniform) else "stable_prompts"
            )
        return contrast.verdict(reason)

    def judge_score(self, values: Floats | Bools, window: tuple[int, int]) -> PromptMix:
        """A score follows the prompts' difficulty, so only the same prompts can vouch for it."""
        contrast = self._contrast(values, window)
        return contrast.verdict(self._on_recurring_prompts(contrast, False) or "prompts_changed")

    def _contrast(self, values: Floats | Bools, window: tuple[int, int]) -> _Contrast:
        groups = self.context.groups
        means = groups.mean(values)
        present = ~np.isnan(means)
        step = groups.step[present]
        after = (step >= window[0]) & (step < window[1])
        return _Contrast(means[present], groups.prompt[present], step, after)

    def _on_recurring_prompts(self, contrast: _Contrast, paid: bool) -> MixReason | None:
        paired, sign, size = contrast.paired, np.sign(contrast.change), abs(contrast.change)
        all_recur = paired.coverage > 0.9 and sign * paired.change > size / 2
        if sign * paired.z > self.context.config.events.paired_z or all_recur:
            return "same_prompts"
        expected = min(size, sign * contrast.expected)
        absent = expected > size / 2 and sign * paired.change + 2.5 * paired.error < expected / 2
        # A hack that came with a new environment is not cleared by its absence from the old ones.
        elsewhere = paid and paired.level < size / 4
        if paired.carriers >= MIN_RECURRING and absent and not elsewhere:
            return "absent_on_same_prompts"
        return None

    def _is_uniform(self, contrast: _Contrast) -> bool:
        """Whether all prompts of a time show a feature alike. What a topic brings, they do not."""
        floor = self.context.sampling_floor
        if floor > 0.5 or abs(contrast.change) < UNIFORM_CHANGE:
            return False
        means = contrast.means
        # Neighbours in time have the same prevalence, but for what their prompts add.
        jitter = np.diff(means) ** 2 / 2
        level = np.convolve(means, np.ones(2) / 2, "valid")
        dispersion = jitter.sum() / (level * (1 - level) + jitter / 2).sum()
        return bool((dispersion - floor) / (1 - floor) < UNIFORM_SPREAD)

    def _could_explain(self, contrast: _Contrast, uniform: bool) -> bool:
        groups, sign = self.context.groups, np.sign(contrast.change)
        spread = sign * clustered_z(contrast.means, contrast.prompt, contrast.after)
        if groups.prompts < groups.count and spread < MIN_CLUSTERED_Z and not uniform:
            return True
        value, after = (
            self._by_prompt(v, contrast.prompt) for v in (contrast.means, contrast.after)
        )
        separation, changed_z = self._model.shift(after, after)
        if uniform:
            return separation > SEPARABLE and changed_z > CHANGED_Z
        shift, z = self._model.shift(value, after)
        predicted = sign * z > self.context.config.events.prompt_shift_z
        if predicted and sign * shift > NEGLIGIBLE * abs(contrast.change):
            return True
        # Where the prompts do change, a model that predicts no shift has only lacked the power.
        changed = changed_z > CHANGED_Z or self._model.has_marker(after) or self._ordered
        return (changed and not predicted) or self.harder or self._model.echoes(value, after)

    def _by_prompt(self, values: Floats | Bools, prompt: Ints) -> Floats:
        prompts = self.context.groups.prompts
        count = np.bincount(prompt, minlength=prompts)
        return divide(sum_by(prompt, values, prompts), count, np.nan)[self._sample]

    @cached_property
    def _ordered(self) -> bool:
        """Whether prompts that are close in time resemble each other, anywhere in the run."""
        groups = self.context.groups
        period = even_bins(groups.steps, ORDER_BINS)[groups.step]
        shares = [self._by_prompt(period == at, groups.prompt) for at in range(period[-1] + 1)]
        z = [self._model.shift(share, share)[1] for share in shares]
        stretches = [
            np.sum(shares[at : at + n], axis=0)
            for n in (1, 2, 3)
            for at in range(len(shares) - n + 1)
        ]
        return self._model.has_marker(*stretches) or bool(
            sum(z) / np.sqrt(len(z) ** 2 / (len(z) - 1)) > CHANGED_Z
        )

    @cached_property
    def _sample(self) -> Ints:
        prompts = self.context.groups.prompts
        chosen = np.random.default_rng(0).permutation(prompts)[:MAX_PROMPTS]
        return np.sort(chosen)

    @cached_property
    def _model(self) -> PromptModel:
        rows = self.context.groups.first_of_each_prompt()[self._sample]
        texts = [
            text
            if len(text) <= 2 * MAX_CHARACTERS
            else f"{text[:MAX_CHARACTERS]} {text[-MAX_CHARACTERS:]}"
            for text in self.context.run.prompts(rows.tolist())
        ]
        words = (
            pl.DataFrame({"word": texts}, schema={"word": pl.String})
            .select(pl.col("word").str.to_lowercase().str.extract_all(_WORD).list.unique())
            .with_row_index()
            .explode("word")
            .drop_nulls()
        )
        column = words["word"].rank("dense").to_numpy().astype(int)
        places = words["index"].to_numpy().astype(int), column
        shape = len(texts), column.max(initial=0) + 1
        return PromptModel(sparse.csr_array((np.ones(len(words)), places), shape))
