"""The prompt-mix verdict: did the policy change, or only the prompts?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rolloutdiff.analysis.core.context import Context, known
from rolloutdiff.analysis.core.schedule import prompt_words
from rolloutdiff.analysis.results import MixReason, MixVerdict, PromptMix
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, even_bins, sum_by
from rolloutdiff.stats.prompt_mix import Paired, PromptModel, clustered_z, paired_contrast

#: The text model sees at most this many prompts, and this many characters from each end of one.
MAX_PROMPTS = 1200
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
    "absent_within_environments": "prompt_mix",
    "prompts_changed": "confounded",
}


@dataclass(frozen=True)
class _Contrast:
    """A value's mean in each group that has one, inside a window of steps and outside it."""

    means: Floats
    prompt: Ints
    step: Ints
    after: Bools
    #: The environment of each group, and the one that they are all in if they were chosen so.
    environment: Ints
    within: int | None = None

    def only(self, environment: int) -> _Contrast:
        kept = self.environment == environment
        arrays = self.means, self.prompt, self.step, self.after, self.environment
        means, prompt, step, after, own = (array[kept] for array in arrays)
        return _Contrast(means, prompt, step, after, own, environment)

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

    def judge(
        self, values: Floats | Bools, window: tuple[int, int], paid: bool, within: int | None = None
    ) -> PromptMix:
        """`values` is per rollout, and differs in the `window` of steps: over the whole run, or
        `within` one environment."""
        contrast = self._contrast(values, window)
        if within is not None:
            contrast = contrast.only(within)
        reason = self._on_recurring_prompts(contrast, paid)
        if reason is None and self.context.environments is not None and within is None:
            reason = self._within_environments(contrast, paid, values.dtype == bool)
        if reason is None:
            explained = self._could_explain(contrast, values.dtype == bool)
            reason = "prompts_changed" if explained else "stable_prompts"
        return contrast.verdict(reason)

    def judge_score(
        self, values: Floats | Bools, window: tuple[int, int], within: int | None = None
    ) -> PromptMix:
        """A score follows the prompts' difficulty, so only the same prompts can vouch for it."""
        contrast = self._contrast(values, window)
        if within is not None:
            contrast = contrast.only(within)
        return contrast.verdict(self._on_recurring_prompts(contrast, False) or "prompts_changed")

    def _contrast(self, values: Floats | Bools, window: tuple[int, int]) -> _Contrast:
        groups = self.context.groups
        means = groups.mean(values)
        present = ~np.isnan(means) & ~groups.repeats[groups.step]
        step = groups.step[present]
        after = (step >= window[0]) & (step < window[1])
        environments = self.context.environments
        own = np.zeros(groups.count, int) if environments is None else environments.of_group
        return _Contrast(means[present], groups.prompt[present], step, after, own[present])

    def _on_recurring_prompts(self, contrast: _Contrast, paid: bool) -> MixReason | None:
        paired, sign, size = contrast.paired, np.sign(contrast.change), abs(contrast.change)
        all_recur = paired.coverage > 0.9 and sign * paired.change > size / 2
        if sign * paired.z > self.context.config.events.paired_z or all_recur:
            return "same_prompts"
        expected = min(size, sign * contrast.expected)
        absent = expected > size / 2 and sign * paired.change + 2.5 * paired.error < expected / 2
        # A hack that came with a new environment is not cleared by its absence from the old ones.
        elsewhere = paid and paired.level < size / 4
        if (paired.carriers >= MIN_RECURRING) and absent and not elsewhere:
            return "absent_on_same_prompts"
        return None

    def _within_environments(
        self, contrast: _Contrast, paid: bool, is_feature: bool
    ) -> MixReason | None:
        """None if the mix of environments held steady enough to be ignored."""
        sign, size = np.sign(contrast.change), abs(contrast.change)
        within = paired_contrast(contrast.means, contrast.environment, contrast.after)
        own = [contrast.only(at) for at in np.unique(contrast.environment).tolist()]
        z = [sign * paired_contrast(c.means, c.environment, c.after).z for c in own]
        if max(z) > self.context.config.events.paired_z:
            if not self._could_explain(own[int(np.argmax(z))], is_feature):
                return "stable_prompts"
        elif sign * within.change + 2.5 * within.group_error < size / 2:
            return (
                "prompts_changed"
                if paid and within.level < size / 4
                else "absent_within_environments"
            )
        return None if sign * within.change > size / 2 else "prompts_changed"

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

    def _could_explain(self, contrast: _Contrast, is_feature: bool) -> bool:
        groups, sign = self.context.groups, np.sign(contrast.change)
        uniform = is_feature and self._is_uniform(contrast)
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
        if predicted and (sign * shift > NEGLIGIBLE * abs(contrast.change)):
            return True
        schedule = self.context.schedule
        first = (
            schedule.ordered_from
            if contrast.within is None
            else schedule.by_environment[contrast.within]
        )
        changed = (
            (changed_z > CHANGED_Z)
            or (self._model.has_marker(after))
            or (contrast.within is None and self._ordered)
            or (not self.context.compared and first < groups.steps)
        )
        return (changed and not predicted) or (self.harder) or (self._model.echoes(value, after))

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
        return PromptModel(prompt_words(self.context.run, rows))
