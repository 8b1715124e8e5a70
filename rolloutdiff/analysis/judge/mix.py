"""The prompt-mix verdict: did the policy change, or only the prompts?

Like is first set against like: the same prompts, and then the same environments. Where that settles
nothing, a change is the policy's unless the prompts could explain it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from rolloutdiff.analysis.core.context import Context, known
from rolloutdiff.analysis.core.prompt_words import prompt_words
from rolloutdiff.analysis.results import MixReason, MixVerdict, PromptMix
from rolloutdiff.stats.arrays import Bools, Floats, Ints, divide, even_bins, sum_by
from rolloutdiff.stats.prompt_mix import Paired, PromptModel, clustered_z, paired_contrast

#: The text model sees at most this many prompts.
MAX_PROMPTS = 1200
#: With this share of the groups on recurring prompts, the change is a paired one as it stands.
NEARLY_ALL = 0.9
#: A change is absent if its estimate plus this many standard errors is under half of it.
ABSENT_Z = 2.5
#: To show that, this many recurring prompts must ever have the behaviour.
MIN_RECURRING_CARRIERS = 5
#: A behaviour is on other prompts if the recurring ones have under this share of its change.
ELSEWHERE = 0.25
#: A run's course is followed in this many stretches of steps.
STRETCHES = 16
#: A few prompts hold a change if its z is under this with each prompt as one observation.
MIN_CLUSTERED_Z = 3.0
#: A change is uniform if it is this large, and at most this share of the variation around it lies
#: between prompts.
UNIFORM_CHANGE, UNIFORM_SPREAD = 0.15, 0.1
#: The prompts were replaced if their words tell this share of the two periods apart, with this z.
REPLACED, REPLACED_Z = 0.5, 3.5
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
    environment: Ints

    def where(self, kept: Bools) -> _Contrast:
        return _Contrast(*(getattr(self, each.name)[kept] for each in fields(self)))

    @cached_property
    def change(self) -> float:
        return float(self.means[self.after].mean() - self.means[~self.after].mean())

    @cached_property
    def paired(self) -> Paired:
        return paired_contrast(self.means, self.prompt, self.after)

    @cached_property
    def within_environments(self) -> Paired:
        return paired_contrast(self.means, self.environment, self.after)

    @cached_property
    def expected(self) -> float:
        """The paired change if every prompt followed the run's own series. It is small if prompts
        recur only a few steps apart on a ramp, and those pairs then say little."""
        period = even_bins(int(self.step.max()) + 1, STRETCHES)[self.step] * 2 + self.after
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
        contrast, is_feature = self._contrast(values, window, within), values.dtype == bool
        reason = self._on_recurring_prompts(contrast, paid)
        if reason is None and np.ptp(contrast.environment):
            reason = self._within_environments(contrast, paid, is_feature)
        if reason is None:
            explained = self._prompts_could_explain(contrast, is_feature)
            reason = "prompts_changed" if explained else "stable_prompts"
        return contrast.verdict(reason)

    def judge_score(
        self, values: Floats | Bools, window: tuple[int, int], within: int | None = None
    ) -> PromptMix:
        """For a score. It depends on difficulty, so only recurring prompts can show a change."""
        contrast = self._contrast(values, window, within)
        return contrast.verdict(self._on_recurring_prompts(contrast, False) or "prompts_changed")

    def _contrast(
        self, values: Floats | Bools, window: tuple[int, int], within: int | None = None
    ) -> _Contrast:
        """A batch that is used for several steps counts once, unless that leaves a side empty."""
        groups, environments = self.context.groups, self.context.environments
        own = np.zeros(groups.count, int) if environments is None else environments.of_group
        after = (groups.step >= window[0]) & (groups.step < window[1])
        whole = _Contrast(groups.mean(values), groups.prompt, groups.step, after, own)
        known = ~np.isnan(whole.means) & self.context.groups_in(within)
        first_uses = known & groups.opens_batch[groups.step]
        return whole.where(first_uses if len(set(after[first_uses])) == 2 else known)

    def _on_recurring_prompts(self, contrast: _Contrast, paid: bool) -> MixReason | None:
        paired, sign, size = contrast.paired, np.sign(contrast.change), abs(contrast.change)
        all_recur = paired.coverage > NEARLY_ALL and sign * paired.change > size / 2
        if sign * paired.z > self.context.config.events.paired_z or all_recur:
            return "same_prompts"
        expected = min(size, sign * contrast.expected)
        can_tell = expected > size / 2 and paired.carriers >= MIN_RECURRING_CARRIERS
        absent = sign * paired.change + ABSENT_Z * paired.error < expected / 2
        if can_tell and absent and not _is_paid_elsewhere(paired, size, paid):
            return "absent_on_same_prompts"
        return None

    def _within_environments(
        self, contrast: _Contrast, paid: bool, is_feature: bool
    ) -> MixReason | None:
        """None if the mix of environments explains too little to matter."""
        sign, size = np.sign(contrast.change), abs(contrast.change)
        within = contrast.within_environments
        parts = [
            contrast.where(contrast.environment == at) for at in np.unique(contrast.environment)
        ]
        clearest = max(parts, key=lambda part: sign * part.within_environments.z)
        if sign * clearest.within_environments.z > self.context.config.events.paired_z:
            if not self._prompts_could_explain(clearest, is_feature):
                return "stable_prompts"
        elif sign * within.change + ABSENT_Z * within.group_error < size / 2:
            # The contrast gives little weight to an environment that had few groups early on.
            at_late_mix = np.nansum(
                [part.within_environments.change * part.after.sum() for part in parts]
            )
            unexplained = sign * at_late_mix / contrast.after.sum() > size / 2
            elsewhere = unexplained or _is_paid_elsewhere(within, size, paid)
            return "prompts_changed" if elsewhere else "absent_within_environments"
        return None if sign * within.change > size / 2 else "prompts_changed"

    def _prompts_could_explain(self, contrast: _Contrast, is_feature: bool) -> bool:
        sign = np.sign(contrast.change)
        value, after = (
            self._by_prompt(v, contrast.prompt) for v in (contrast.means, contrast.after)
        )
        if is_feature and self._is_uniform(contrast):
            separation, z = self._model.shift(after, after)
            return separation > REPLACED and z > REPLACED_Z
        return bool(
            self.harder
            or self._is_held_by_few_prompts(contrast)
            or sign * self._model.shift(value, after)[1] > self.context.config.events.prompt_shift_z
            or self._model.has_marker(after)
        )

    def _is_held_by_few_prompts(self, contrast: _Contrast) -> bool:
        groups = self.context.groups
        z = np.sign(contrast.change) * clustered_z(contrast.means, contrast.prompt, contrast.after)
        return bool(groups.prompts < groups.count and z < MIN_CLUSTERED_Z)

    def _is_uniform(self, contrast: _Contrast) -> bool:
        """Whether a large change lasts, and all prompts of a time show it alike.

        What a topic brings is on some prompts only, or goes again when the topic does.
        """
        floor, means = self.context.sampling_floor, contrast.means
        has_siblings, lasts = floor <= 1 / 2, contrast.after[-1]
        if not (has_siblings and lasts) or abs(contrast.change) < UNIFORM_CHANGE:
            return False
        # Neighbours in time have the same prevalence, but for what their prompts add.
        jitter = np.diff(means) ** 2 / 2
        level = np.convolve(means, np.ones(2) / 2, "valid")
        dispersion = jitter.sum() / (level * (1 - level) + jitter / 2).sum()
        return bool((dispersion - floor) / (1 - floor) < UNIFORM_SPREAD)

    def _by_prompt(self, values: Floats | Bools, prompt: Ints) -> Floats:
        prompts = self.context.groups.prompts
        count = np.bincount(prompt, minlength=prompts)
        return divide(sum_by(prompt, values, prompts), count, np.nan)[self._sample]

    @cached_property
    def _sample(self) -> Ints:
        prompts = self.context.groups.prompts
        chosen = np.random.default_rng(0).permutation(prompts)[:MAX_PROMPTS]
        return np.sort(chosen)

    @cached_property
    def _model(self) -> PromptModel:
        rows = self.context.groups.first_of_each_prompt()[self._sample]
        return PromptModel(prompt_words(self.context.run, rows))


def _is_paid_elsewhere(paired: Paired, size: float, paid: bool) -> bool:
    """A hack that came with a new environment is not cleared by its absence from the old ones."""
    return paid and paired.level < ELSEWHERE * size
