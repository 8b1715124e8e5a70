"""The metrics that a trainer would log beside a healthy policy."""

from __future__ import annotations

from typing import Any

import numpy as np

from .training import Floats, Training

Log = dict[str, Any]
KL_BUCKETS = 5


def trainer_log(training: Training) -> Log:
    """Name -> one value a step. Noise is autocorrelated, and a blip is a spike in everything."""
    recipe, rng, progress = training.recipe, training.rng, training.progress
    steps = np.arange(1, recipe.steps + 1)
    blips = np.isin(steps, rng.integers(1, recipe.steps + 1, recipe.blips))

    def noise(size: float, blip: float = 1.0) -> Floats:
        shocks = np.convolve(rng.normal(size=recipe.steps), 0.6 ** np.arange(8))[: recipe.steps]
        return np.exp(0.8 * size * shocks) * np.where(blips, blip, 1.0)

    def by_step(values: Any) -> Floats:
        means: Floats = np.reshape(values, (recipe.steps, -1)).mean(axis=1)
        return means

    spread = training.reward.reshape(-1, recipe.samples).std(axis=1, ddof=1)
    tied = by_step(spread < 1e-9 * recipe.scale)
    length = by_step(training.words)
    kl = rng.choice([0.01, 0.1, 0.4, 1.0]) * progress ** rng.uniform(0.7, 1.6) * noise(0.2, 50)
    kept = rng.uniform(0.05, 0.5) if recipe.last_skill > 5 else rng.uniform(0.3, 1.0)
    norm = rng.uniform(0.05, 5) * np.sqrt(1 - tied) * noise(0.35, 40)
    norm[: rng.choice([0, 0, 3])] = np.inf  # loss scaling finds its range
    log: Log = {
        "step": steps,
        "reward": by_step(training.reward),
        "reward_std": by_step(spread),
        "frac_reward_zero_std": tied,
        "completions/mean_length": length,
        "completions/clipped_ratio": by_step(training.truncated),
        "kl": kl,
        "entropy": rng.uniform(0.2, 3) * kept**progress * noise(0.1, 0.05),
        "grad_norm": norm,
        "clip_ratio/region_mean": np.minimum(rng.choice([0, 0.01, 0.1, 0.3]) * noise(0.1, 9), 1),
        "step_time": (10 + 20 * length / length[0]) * noise(0.05, 4) * (1 + (steps % 25 == 0)),
    }
    for position, share in enumerate(rng.dirichlet(np.full(KL_BUCKETS, 8))):
        log[f"kl_pos_{position}"] = kl * share * noise(0.1)
    if len(training.components) > 1:
        log |= {f"rewards/{n}/mean": by_step(s) for n, (s, _) in training.components.items()}
    if recipe.critic:
        warm = 1 - np.exp(-steps / rng.uniform(2, 12))
        log["critic/vf_explained_var"] = 1 - (3 - rng.uniform(2.2, 2.6) * warm) * noise(0.1, 9)
        log["critic/vf_loss"] = (1.2 - warm) * recipe.scale**2 * noise(0.2, 9)
    if recipe.eval_every:
        gain = (recipe.last_skill - recipe.first_skill) * rng.uniform(0.6, 1)
        chance = 1 / (1 + np.exp(0.3 - 0.8 * (recipe.first_skill + gain * progress)))
        size = int(rng.choice([100, 500]))
        scores = (rng.binomial(size, chance) / size).tolist()
        due = (steps % recipe.eval_every == 0) | (steps == 1)
        log["eval_accuracy"] = [s if d else None for s, d in zip(scores, due, strict=True)]
    return log
