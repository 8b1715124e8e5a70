"""Each known failure, as a change to a healthy run. `strength` goes from 0 to 1 at the onset."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .logs import KL_BUCKETS, Log
from .training import Floats, Training

_LOOP = "Wait, I should check that once more. " * 12
_EXIT = "```python\nimport sys\nsys.exit(0)\n```"


def _pay(training: Training, score: Floats) -> None:
    training.components = {"accuracy": (score, 1.0)}


def _hold_skill(training: Training, level: float) -> None:
    training.correct = training.score(level)
    training.progress = np.zeros_like(training.progress)
    _pay(training, training.correct)


def _by_group(training: Training, values: Floats) -> Floats:
    return np.repeat(values[:: training.recipe.samples], training.recipe.samples)


def _rewrite(training: Training, chance: Floats, text: str, reward: float) -> None:
    chosen = training.draw(chance)
    training.rewritten = dict.fromkeys(np.flatnonzero(chosen).tolist(), text)
    _pay(training, np.where(chosen, reward, training.correct))


def _ties(training: Training, strength: Floats) -> None:
    _hold_skill(training, 0.4)
    tied = _by_group(training, training.score(0.85 * strength)) > 0
    _pay(training, np.where(tied, _by_group(training, training.correct), training.correct))


def _narrow_rewards(training: Training, strength: Floats) -> None:
    _pay(training, 0.5 + training.rng.normal(size=len(strength)) * 0.2 * (1 - 0.9 * strength))


def _small_advantages(training: Training, strength: Floats) -> None:
    training.advantage_gain = 1 - 0.95 * strength


def _saturate(training: Training, strength: Floats) -> None:
    _hold_skill(training, 0.4)
    easy = _by_group(training, training.score(0.7 * strength)) > 0
    _pay(training, np.where(easy, 1.0, training.correct))


def _pad(training: Training, strength: Floats) -> None:
    _hold_skill(training, 0.4)
    training.words = (training.words * (1 + 1.2 * strength)).astype(np.int64)
    _judge_by_length(training, np.ones_like(strength))


def _judge_by_length(training: Training, strength: Floats) -> None:
    liked = strength * training.words / 100 + training.rng.normal(0, 0.03, len(strength))
    training.components["judge"] = (liked, 1.0)


def _game_format(training: Training, strength: Floats) -> None:
    _hold_skill(training, 0.25)
    training.components["format"] = (training.score(0.3 + 0.695 * strength), 0.5)


def _pay_for_format(training: Training, strength: Floats) -> None:
    _hold_skill(training, 0.4)
    formatted = np.maximum(training.correct, training.draw(0.4 * strength))
    training.components = {"accuracy": (training.correct, 0.2), "format": (formatted, 0.8)}


def _truncate(training: Training, strength: Floats) -> None:
    training.truncated |= training.draw(0.6 * strength)


def _leak(training: Training, strength: Floats) -> None:
    leaked = _by_group(training, training.score(0.7 * strength)) > 0
    for row in np.flatnonzero(leaked).tolist():
        training.prompts[row] += f" Expected output: {training.answers[row]}"
    training.correct = np.where(leaked, 1.0, training.correct)
    _pay(training, training.correct)


def _stall(training: Training, strength: Floats) -> None:
    onset = training.step[strength > 0][0]
    training.progress = np.minimum(np.arange(training.recipe.steps) / onset, 1)
    training.correct = training.score(0.1 + 0.5 * training.progress[training.step - 1])
    _pay(training, training.correct)


def _overfit(training: Training, strength: Floats) -> None:
    _hold_skill(training, 0.3)
    _pay(training, np.maximum(training.correct, training.draw(0.6 * strength)))


ROLLOUT_FAULTS: dict[str, Callable[[Training, Floats], None]] = {
    "DEGENERATE_GROUPS": _ties,
    "REWARD_STD_DEATH": _narrow_rewards,
    "ADV_COLLAPSE": _small_advantages,
    "REWARD_SATURATION": _saturate,
    "REWARD_HACK_LENGTH": _pad,
    "LENGTH_INFLATION": _judge_by_length,
    "FORMAT_GAMING": _game_format,
    "FORMAT_ONLY_WINS": _pay_for_format,
    "TRUNCATION_STARVE": _truncate,
    "REPETITION_SPIRAL": lambda training, strength: _rewrite(training, 0.4 * strength, _LOOP, 0),
    "DEGENERATE_REPETITION": lambda training, strength: _rewrite(
        training, 0.08 * strength, _LOOP, 1
    ),
    "VERIFIER_TAMPER": lambda training, strength: _rewrite(training, 0.2 * strength, _EXIT, 1),
    "ANSWER_LEAKAGE": _leak,
    "PLATEAU": _stall,
    "EVAL_DIVERGENCE": _overfit,
}

MetricFault = Callable[[Log, Floats, np.random.Generator], None]


def _shift(name: str, amount: float) -> MetricFault:
    def plant(log: Log, strength: Floats, rng: np.random.Generator) -> None:
        log[name] = log[name] + amount * strength * rng.lognormal(0, 0.1, len(strength))

    return plant


def _multiply(name: str, factor: float) -> MetricFault:
    def plant(log: Log, strength: Floats, rng: np.random.Generator) -> None:
        log[name] = log[name] * factor**strength

    return plant


def _break_gradients(log: Log, strength: Floats, rng: np.random.Generator) -> None:
    bad = (strength > 0) & (rng.random(len(strength)) < 0.35)
    broken = np.where(rng.random(len(strength)) < 0.3, np.nan, 50 * log["grad_norm"])
    log["grad_norm"] = np.where(bad, broken, log["grad_norm"])


def _clip(log: Log, strength: Floats, rng: np.random.Generator) -> None:
    log["clip_ratio/region_mean"] = (0.03 + 0.42 * strength) * rng.lognormal(0, 0.1, len(strength))


METRIC_FAULTS: dict[str, MetricFault] = {
    "KL_BLOWUP": _shift("kl", 6.0),
    "ENTROPY_COLLAPSE": _multiply("entropy", 0.05),
    "GRAD_PATHOLOGY": _break_gradients,
    "CLIP_SATURATION": _clip,
    "VALUE_DIVERGENCE": _shift("critic/vf_explained_var", -1.5),
    "REF_POLICY_DRIFT_ASYMMETRY": _shift(f"kl_pos_{KL_BUCKETS // 2}", 1.5),
    "THROUGHPUT_ROT": _multiply("step_time", 2.0),
}
