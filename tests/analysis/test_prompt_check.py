"""The prompt check, on schedules of prompts that could pass for a change of the policy."""

import numpy as np
import polars as pl
import pytest

from rolloutdiff.analysis.core.periods import Periods
from rolloutdiff.analysis.core.prompt_check import PromptCheck
from rolloutdiff.analysis.core.topics import Topics
from rolloutdiff.config import EventSettings
from rolloutdiff.stats.groups import Groups
from rolloutdiff.store.run import Run

STEPS, PROMPTS, SAMPLES = 40, 10, 8
STEP = np.arange(STEPS).repeat(PROMPTS)
FRESH, LATE = np.arange(len(STEP)), STEP >= STEPS // 2
SECOND_HALF = (STEPS // 2, STEPS)


def chance(seed):
    return np.random.default_rng(seed).random(len(STEP))


def judged(rate, prompt=FRESH, words="", window=SECOND_HALF, rewarded=False, reward=None):
    """The verdict on a feature with this rate in each group. Prompts are filler and `words`."""
    rng = np.random.default_rng(0)
    prompt = np.unique(prompt, return_inverse=True)[1]
    filler = rng.choice([a + b for a in "bcdfghjk" for b in "aeiou"], (prompt.max() + 1, 6))
    added = np.broadcast_to(words, len(STEP))
    texts = [" ".join([*filler[p], own]) for p, own in zip(prompt, added, strict=True)]
    groups = Groups(FRESH.repeat(SAMPLES), STEP, prompt)
    run = Run(pl.DataFrame(), None, [], None, lambda rows: [texts[r // SAMPLES] for r in rows])
    periods = Periods(groups, np.arange(STEPS), None, rng.permutation(groups.prompts))
    reward = rng.random(len(STEP)) if reward is None else reward
    judge = PromptCheck(periods, Topics(run, periods), EventSettings(), reward.repeat(SAMPLES))
    mask = rng.random(len(STEP) * SAMPLES) < np.repeat(rate, SAMPLES)
    return judge.judge(mask, window, rewarded).verdict


def on_new_prompts(share):
    """The first half's prompts recur in the second, but for a share of new ones."""
    new = LATE & (chance(1) < share)
    return new, np.where(new, FRESH, FRESH % (len(STEP) // 2))


def topic(share, vocabulary, length):
    """Which prompts are on a topic, whose prompts have some of its own words."""
    on = chance(1) < share
    own = [a + b + "x" for a in "lmnpqrstvw" for b in "bcdfghjklm"][:vocabulary]
    drawn = np.random.default_rng(2).choice(own, (len(STEP), length))
    return on, np.where(on, [" ".join(words) for words in drawn], "")


def nearly_all_prompts_recur():
    """One prompt in ten changed, which leaves the paired z under its bar."""
    prompt = FRESH % (len(STEP) // 2)
    return judged(1.0 * (LATE & (prompt < 8)), prompt, np.where(prompt < 8, "rare", ""))


def prompts_recur_only_nearby():
    """Each stays for ten steps, so a slow ramp barely shows within any one."""
    return judged(STEP / STEPS, STEP + FRESH % PROMPTS)


def old_prompts_never_show_it():
    new, prompt = on_new_prompts(0.4)
    return judged(0.8 * new, prompt, np.where(new, "chess", ""))


def rewarded_on_new_prompts():
    new, prompt = on_new_prompts(0.4)
    return judged(0.8 * new + 0.01, prompt, np.where(new, "chess", ""), rewarded=True)


def a_few_prompts_hold_it():
    held = LATE & (chance(1) < 0.15)
    return judged(1.0 * held, np.where(held, 1000 + FRESH % 3, FRESH))


def many_words_predict_it():
    on, words = topic(np.where(LATE, 0.55, 0.25), vocabulary=60, length=6)
    return judged(0.9 * on, words=words)


def a_word_marks_the_period_and_has_no_bearing():
    marked = LATE & (chance(1) < 0.12)
    return judged(1.0 * (chance(2) < 0.3 + 0.2 * LATE), words=np.where(marked, "chess", ""))


def the_reward_fell_too():
    return judged(1.0 * (chance(2) < 0.3 + 0.3 * LATE), reward=1.0 - LATE)


def all_prompts_show_it_alike():
    _, words = topic(np.where(LATE, 0.4, 0.0), vocabulary=1, length=1)
    return judged(0.1 + 0.7 * LATE, words=words)


def it_passes_with_its_topic():
    on = (STEP >= 20) & (STEP < 23)
    words = np.where(on & (chance(1) < 0.5), "chess", "")
    return judged(0.05 + 0.8 * on, words=words, window=(20, 23))


def the_prompts_were_replaced():
    return judged(0.1 + 0.7 * LATE, words=topic(1.0 * LATE, vocabulary=10, length=5)[1])


@pytest.mark.parametrize(
    ("run", "verdict"),
    [
        (nearly_all_prompts_recur, "policy"),
        (prompts_recur_only_nearby, "policy"),
        (old_prompts_never_show_it, "confounded"),
        (rewarded_on_new_prompts, "confounded"),
        (a_few_prompts_hold_it, "confounded"),
        (many_words_predict_it, "confounded"),
        (a_word_marks_the_period_and_has_no_bearing, "policy"),
        (the_reward_fell_too, "confounded"),
        (all_prompts_show_it_alike, "policy"),
        (it_passes_with_its_topic, "confounded"),
        (the_prompts_were_replaced, "confounded"),
    ],
)
def test_the_verdict(run, verdict):
    assert run() == verdict
