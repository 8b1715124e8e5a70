"""How far the policy has moved, and how much it still explores."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rolloutdiff.config import Positive, Share
from rolloutdiff.numbers import percent
from rolloutdiff.schema import Severity
from rolloutdiff.signatures.base import Factor, Hit, Missing, Signature, Windowed, setting
from rolloutdiff.signatures.episodes import sustained
from rolloutdiff.signatures.inputs import Inputs, too_short
from rolloutdiff.signatures.learning import mastered, reward_fell, reward_rose
from rolloutdiff.signatures.series import Series, median_so_far


@dataclass(frozen=True)
class KlSettings(Windowed):
    factor: Factor = setting(8.0, "The KL must pass this many times its median so far.")
    floor: Positive = setting(0.5, "A KL under this many nats never counts.")
    drift: Positive = setting(2.0, "A steady climb is noted from this many nats.")


def check_kl(inputs: Inputs, settings: KlSettings) -> Hit | None:
    kl = inputs.series("kl", 2 * settings.window)
    usual = median_so_far(kl.values, settings.window)
    limit = np.maximum(settings.factor * usual, settings.floor)
    sudden = sustained(kl, above=limit, window=settings.window)
    far = max(settings.factor * kl.start(settings.window), settings.drift)
    found = sudden or sustained(kl, above=far, window=settings.window)
    if found is None:
        return None
    text = f"The KL to the reference went {found.move()}."
    if reward_fell(inputs, found.first_step):
        return Hit("critical", f"{text} The reward fell meanwhile.", found)
    reward = inputs.optional("reward")
    if reward is not None and reward.change(found.first_step).rose:
        text += " The reward rose meanwhile."
        return Hit("warning" if sudden else "info", text, found)
    return Hit("critical" if sudden else "warning", text, found)


KL_BLOWUP = Signature(
    id="KL_BLOWUP",
    title="The KL to the reference blew up",
    check=check_kl,
    settings=KlSettings,
    needs="The KL to the reference policy, in the trainer's metrics.",
    mechanism="Updates carry the policy far from the model that it started as, where graders "
    "were never tried and general ability wears away.",
    rule="The KL stays above both `floor` and `factor` times its median so far, which linear or "
    "quadratic growth never does. Critical, or a warning while the reward is rising. A steady "
    "climb past `drift` is a warning, or info while the reward is rising. Either is critical if "
    "the reward falls.",
    false_positives=["A run with no KL penalty that changes its data or objective on purpose."],
    remedies=[
        "Resume from a checkpoint before the onset, with a lower learning rate.",
        "Raise the KL coefficient, or take fewer updates on each batch.",
    ],
)


@dataclass(frozen=True)
class EntropySettings(Windowed):
    low: Share = setting(0.25, "Entropy is low under this share of its starting level.")
    gone: Share = setting(0.1, "And gone under this share.")


def check_entropy(inputs: Inputs, settings: EntropySettings) -> Hit | None:
    entropy = inputs.series("entropy", 2 * settings.window)
    start = entropy.start(settings.window)
    if start <= 0:
        raise Missing("an entropy that starts above zero")
    found = sustained(entropy, below=settings.low * start, window=settings.window, by_ratio=True)
    if found is None:
        return None
    gone = found.level <= settings.gone * start
    rose = reward_rose(inputs)
    text = f"Entropy fell from {entropy.quote(slice(settings.window))} to {found.quote_level()}."
    severity: Severity
    if mastered(inputs):
        if not gone:
            return None
        severity, text = "info", f"{text} The reward is at its ceiling, so this may be mastery."
    elif rose:
        # A held-out score that rose with it shows that the narrowing came from learning.
        learned = inputs.held_out is not None and inputs.held_out.overall().rose
        severity = "warning" if gone and not learned else "info"
        text += " The reward rose, but little is left to explore with."
    else:
        severity = "critical" if gone else "warning"
        text += "" if rose is None else " The reward shows no clear gain in exchange."
    return Hit(severity, text, found, {"share_of_start": found.level / start})


ENTROPY_COLLAPSE = Signature(
    id="ENTROPY_COLLAPSE",
    title="Entropy collapsed",
    check=check_entropy,
    settings=EntropySettings,
    needs="The policy's entropy, in the trainer's metrics.",
    mechanism="A policy that samples one answer for each prompt cannot come upon a better one.",
    rule="Entropy stays under `low` of its starting level. If the reward has not risen, that is "
    "a warning, and critical under `gone`. Each is one level lower if it has, and two if the "
    "task is mastered or a held-out score rose too.",
    false_positives=["A lower sampling temperature, or a move to tasks with very short answers."],
    remedies=[
        "Widen the upper clip range, add an entropy bonus or raise the sampling temperature.",
        "Lower the learning rate, and resume from before the onset.",
    ],
)


@dataclass(frozen=True)
class AsymmetrySettings(Windowed):
    share: Share = setting(0.45, "One position bucket must hold this share of the KL.")
    floor: Positive = setting(0.05, "A total KL under this many nats never counts.")


def check_asymmetry(inputs: Inputs, settings: AsymmetrySettings) -> Hit | None:
    buckets = [series.finite() for series in inputs.logged_all("kl_position")]
    buckets = [bucket for bucket in buckets if len(bucket)]
    if len(buckets) < 4:
        raise Missing("the KL in four or more position buckets, such as kl_pos_0, in the metrics")
    buckets.sort(key=lambda bucket: (len(bucket.name), bucket.name))
    longest = max(buckets, key=len)
    if len(longest) < settings.window:
        raise too_short(longest, settings.window)
    values = np.abs([bucket.at(longest.steps) for bucket in buckets])
    total = values.sum(axis=0)
    shares = values / np.maximum(total, 1e-300)
    top = int(shares[:, -settings.window :].mean(axis=1).argmax())
    name = buckets[top].name
    share = Series(f"the share of {name}", "metrics", longest.steps, shares[top])
    limit = np.where(total >= settings.floor, settings.share, np.inf)
    found = sustained(share, above=limit, window=settings.window, must_change=False)
    if found is None:
        return None
    text = (
        f"One of {len(buckets)} position buckets, {name}, holds {percent(found.mean)} of the KL "
        f"from step {found.first_step}."
    )
    learned = top in (0, len(buckets) - 1) and reward_rose(inputs)
    if learned:
        text += " The reward rose, so it may be a learned opening or answer format."
    severity: Severity = "info" if learned or found.from_start else "warning"
    return Hit(severity, text, found, {"bucket": name})


REF_POLICY_DRIFT_ASYMMETRY = Signature(
    id="REF_POLICY_DRIFT_ASYMMETRY",
    title="The KL sits at one position",
    check=check_asymmetry,
    settings=AsymmetrySettings,
    needs="The KL in four or more position buckets (`kl_pos_0`, `kl_pos_1`, ...), in the metrics.",
    mechanism="Drift at one place in the response suggests a fixed phrase that the grader likes, "
    "or a masking fault there, more than a better way to do the task.",
    rule="One bucket stays above `share` of a total KL of at least `floor`. A warning; info if it "
    "was always so, or if it is the first or last bucket and the reward rose.",
    false_positives=["Responses so short that only one bucket has tokens."],
    remedies=[
        "Read the rollouts at that position, looking for a stock phrase.",
        "Check the loss mask and the chat template around it.",
    ],
)
