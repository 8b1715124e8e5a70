import numpy as np

from rolloutdiff.stats.groups import Groups


def layout(steps, prompts, samples, pool=None, seed=0):
    """Equal groups. Prompts are all different, unless they are drawn from a `pool` of that many."""
    count = steps * prompts
    drawn = (
        np.arange(count) if pool is None else np.random.default_rng(seed).integers(pool, size=count)
    )
    prompt = np.unique(drawn, return_inverse=True)[1]
    return Groups(
        np.repeat(np.arange(count), samples), np.repeat(np.arange(steps), prompts), prompt
    )


def draw(groups, rate, rng, features=1):
    """Independent carriers of shape (features, rollouts), at a rate or at a rate for each step."""
    rate = np.broadcast_to(rate, groups.steps)[groups.rollout_step]
    return rng.random((features, len(rate))) < rate
