"""The prompt check: did the policy change, or only the prompts?

Like is first set against like: the same prompts, and then the same environments. Where that settles
nothing, a change is the policy's unless the prompts of its steps differ in a way that bears on it.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from rolloutdiff.analysis.core.periods import Periods
from rolloutdiff.analysis.core.topics import Topics
from rolloutdiff.analysis.results import MixReason, MixVerdict, PromptMix
from rolloutdiff.config import EventSettings
from rolloutdiff.stats.arrays import Bools, Floats, Ints, Window, divide, even_bins, known, sum_by
from rolloutdiff.stats.association import orthonormal
from rolloutdiff.stats.likelihood import deviance

#: With this share of the groups on recurring prompts, the change is a paired one as it stands.
NEARLY_ALL = 0.9
#: A change is absent if its estimate plus this many standard errors is under half of it, on at
#: least so many prompts or environments that ever show it.
ABSENT_Z, MIN_SHOWING = 2.5, 5
#: With each prompt as one observation, a change that is not a few prompts' doing has this z.
BROAD_Z = 3.0
#: Words catch only part of what a prompt is about. So prompts that differ could explain a change
#: if they account for this share of it.
ACCOUNTED = 0.15
#: They could too if they tell its steps from the others with this R², unless the behaviour does so
#: this many times as well: a confounder must be the stronger (Cornfield and others, 1959).
REPLACED, STRONGER = 0.25, 2.0
#: Prompts can get harder without their words showing it, and that can move a prevalence this far.
BY_DIFFICULTY = 0.3

_VERDICTS: dict[MixReason, MixVerdict] = {
    "same_prompts": "policy",
    "stable_prompts": "policy",
    "absent_on_same_prompts": "prompt_mix",
    "absent_within_environments": "prompt_mix",
    "prompts_changed": "confounded",
}


@dataclass(frozen=True)
class _Paired:
    """The change within strata, such as prompts, that have groups both before and after."""

    strata: int
    #: Those among them that ever show the behaviour, and their share of the groups.
    showing: int
    coverage: float
    change: float
    #: Against shuffling each stratum's groups between before and after.
    error: float
    #: With each stratum as one observation.
    stratum_error: float

    @classmethod
    def of(cls, values: Floats, stratum: Ints, after: Bools) -> _Paired:
        groups, later, total = (sum_by(stratum, v, 0) for v in (np.ones(len(after)), after, values))
        weight = divide(later * (groups - later), groups)
        both, centred = weight > 0, values - divide(total, groups)[stratum]
        gain = sum_by(stratum, centred * after, 0)[both]
        variance = weight * divide(sum_by(stratum, centred**2, 0), groups - 1)
        strata, change = int(both.sum()), float(divide(gain.sum(), weight.sum(), np.nan))
        squares = ((gain - change * weight[both]) ** 2).sum() * divide(strata, strata - 1)
        errors = divide(np.sqrt([variance.sum(), squares]), weight.sum(), np.nan).tolist()
        coverage = float(groups[both].sum() / len(values))
        return cls(strata, int((total[both] > 0).sum()), coverage, change, *errors)


class PromptCheck:
    def __init__(
        self, periods: Periods, topics: Topics, settings: EventSettings, reward: Floats
    ) -> None:
        self._periods, self._topics, self._settings, self._reward = (
            periods,
            topics,
            settings,
            reward,
        )

    def judge(
        self,
        shares: Floats | Bools,
        window: Window,
        rewarded: bool = False,
        within: int | None = None,
    ) -> PromptMix:
        """`shares` has a value from 0 to 1 for each rollout, and differs in `window`: over the
        whole run, or `within` one environment."""
        found = self._judge(shares, window, within, self._may_be_harder)
        if rewarded and found.verdict == "prompt_mix":
            # An exploit that came with new prompts is not cleared by its absence from the old.
            return PromptMix(
                "confounded", "prompts_changed", found.recurring_prompts, found.paired_change
            )
        return found

    def judge_score(self, shares: Floats | Bools, window: Window) -> PromptMix:
        """For a score. If it fell, only recurring prompts can show that they did not get harder."""
        series = self._periods.series(shares)
        fell = series.level(*window) < series.level(0, len(series))
        return self._judge(shares, window, None, fell, by_difficulty=np.inf)

    @cached_property
    def _may_be_harder(self) -> bool:
        """Whether the reward fell over the run, and recurring prompts do not show that."""
        periods = self._periods
        series = periods.series(self._reward)
        if np.count_nonzero(series.groups) < 2:
            return False
        first, last = series.ends()
        fall, error = series.change(first, last)
        if not fall < -BROAD_Z * error:
            return False
        window = len(periods) // 2, len(periods)
        return self.judge_score(self._reward, window).verdict != "policy"

    def _judge(
        self,
        shares: Floats | Bools,
        window: Window,
        within: int | None,
        harder: bool,
        by_difficulty: float = BY_DIFFICULTY,
    ) -> PromptMix:
        periods, groups = self._periods, self._periods.groups
        means, after = groups.mean(shares), periods.groups_during(window)
        present = ~np.isnan(means) & periods.groups_in(within)
        # A batch that is used for several steps counts once, unless that leaves a side empty.
        first_uses = present & groups.opens_batch[groups.step]
        used = np.flatnonzero(first_uses if len(set(after[first_uses])) == 2 else present)
        means, after, prompt = means[used], after[used], groups.prompt[used]
        if after.all() or not after.any():
            return PromptMix("confounded", "prompts_changed", 0, None)
        change = means[after].mean() - means[~after].mean()
        paired = _Paired.of(means, prompt, after)
        reason = self._on_same_prompts(paired, change, _expected(means, used, after, periods))
        if reason is None:
            reason = self._on_other_prompts(means, used, after, change)
        if reason == "stable_prompts" and harder and abs(change) < by_difficulty:
            reason = "prompts_changed"
        return PromptMix(_VERDICTS[reason], reason, paired.strata, known(paired.change))

    def _on_same_prompts(self, paired: _Paired, change: float, expected: float) -> MixReason | None:
        moved, size = np.sign(change) * paired.change, abs(change)
        all_recur = paired.coverage > NEARLY_ALL and moved > size / 2
        if all_recur or moved > self._settings.paired_z * paired.error + 1e-9:
            return "same_prompts"
        expected = min(size, np.sign(change) * expected)
        can_tell = expected > size / 2 and paired.showing >= MIN_SHOWING
        absent = moved + ABSENT_Z * paired.stratum_error < expected / 2
        return "absent_on_same_prompts" if can_tell and absent else None

    def _on_other_prompts(
        self, means: Floats, used: Ints, after: Bools, change: float
    ) -> MixReason:
        periods, sign = self._periods, np.sign(change)
        prompt, stratum = periods.groups.prompt[used], np.zeros(len(used), int)
        if periods.environment is not None:
            stratum = periods.environment[used]
            # Environments that never show it would outweigh a young one that does.
            shows = (sum_by(stratum, means, 0) > 0)[stratum]
            inside = _Paired.of(means[shows], stratum[shows], after[shows]) if shows.any() else None
            overall = _Paired.of(means, stratum, after)
            inside = inside if inside and inside.strata else overall
            if not sign * inside.change > self._settings.paired_z * inside.error:
                if sign * inside.change + ABSENT_Z * inside.error < abs(change) / 2:
                    return "absent_within_environments"
                if not sign * overall.change > abs(change) / 2:
                    return "prompts_changed"  # Their mix accounts for half of it.
        scores = sign * (means - means.mean()) * (after - after.mean())
        by_prompt, by_group = (np.linalg.norm(s) for s in (np.bincount(prompt, scores), scores))
        if scores.sum() < BROAD_Z * by_prompt and by_prompt > np.sqrt(2) * by_group:
            return "prompts_changed"  # A few prompts hold it, and came again and again.
        read = self._topics.is_read[prompt]
        explained = self._topics_explain(means[read], prompt[read], after[read], stratum[read])
        return "prompts_changed" if explained else "stable_prompts"

    def _topics_explain(self, means: Floats, prompt: Ints, after: Bools, stratum: Ints) -> bool:
        """By regression on the topics, and on the one word that best marks out the window."""
        words, level = self._topics.words[prompt], special.ndtr(-self._settings.prompt_shift_z)
        when = orthonormal(after[:, None] * 1.0, stratum)
        if not (words.shape[1] and when.size):
            return False
        gains = deviance(words.T @ (after * 1.0), after.sum(), words.sum(axis=0), len(after))
        has_marker = special.chdtrc(1, gains.max()) * np.count_nonzero(gains) < level
        marker = words[:, [gains.argmax()] * int(has_marker)].toarray()
        basis = orthonormal(np.hstack([self._topics.coordinates[prompt], marker]), stratum)
        loading, count = basis.T @ when[:, 0], basis.shape[1]
        fit = float(loading @ loading)
        if not (has_marker or (count and special.chdtrc(count, fit * len(after)) < level)):
            return False
        by_topics = (fit - count / len(after)) / max(1 - count / len(after), 1e-9)
        by_behaviour = float(np.sum((when.T @ orthonormal(means[:, None], stratum)) ** 2))
        # A change that is over just when its prompts are is theirs.
        if fit > 0.99 or not after[-1] or by_topics >= max(REPLACED, by_behaviour / STRONGER):
            return True
        adjusted = (when[:, 0] - basis @ loading) @ means / (1 - fit)
        return bool(divide(adjusted, when[:, 0] @ means) < 1 - ACCOUNTED)


def _expected(means: Floats, used: Ints, after: Bools, periods: Periods) -> float:
    """The paired change if every prompt followed the run's own series. It is small if prompts recur
    only a few steps apart on a ramp, and those pairs then say little."""
    stretch = even_bins(len(periods), 16)[periods.groups.step[used]] * 2 + after
    level = divide(np.bincount(stretch, means), np.bincount(stretch))[stretch]
    return _Paired.of(level, periods.groups.prompt[used], after).change
