"""How far the policy has moved, and how much it still explores."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rolloutdiff.config import Positive, Share
from rolloutdiff.numbers import percent
from rolloutdiff.signatures.base import Factor, Hit, Missing, Signature, Windowed, setting
from rolloutdiff.signatures.harm import weigh
from rolloutdiff.signatures.inputs import Inputs, at_least
from rolloutdiff.signatures.levels import median_so_far, sustained
from rolloutdiff.signatures.quantity import Quantity


@dataclass(frozen=True)
class KlSettings(Windowed):
    factor: Factor = setting(8.0, "The KL must pass this many times its median so far.")
    floor: Positive = setting(0.5, "A KL under this many nats never counts.")
    drift: Positive = setting(2.0, "A steady climb is noted from this many nats.")


def check_kl(inputs: Inputs, settings: KlSettings) -> Hit | None:
    kl = inputs.series("kl", 2 * settings.window)
    limit = np.maximum(settings.factor * median_so_far(kl.values), settings.floor)
    sudden = sustained(kl, above=limit, window=settings.window)
    far = max(settings.factor * kl.start(settings.window), settings.drift)
    if (found := sudden or sustained(kl, above=far, window=settings.window)) is None:
        return None
    text = f"The KL to the reference went {found.move()}."
    return weigh(inputs, found, text, "critical" if sudden else "warning")


KL_BLOWUP = Signature(
    id="KL_BLOWUP",
    title="The KL to the reference blew up",
    check=check_kl,
    settings=KlSettings,
    needs="The KL to the reference policy, in the trainer's metrics.",
    mechanism="Far from the model that it started as, the policy meets untried graders.",
    rule="The KL stays above both `floor` and `factor` times its median so far: critical if it did "
    "harm. A steady climb past `drift` is then a warning.",
    false_positives=["A run with no KL penalty that changes its data or objective on purpose."],
    remedies=["Resume from before the onset, with a lower learning rate or a higher KL penalty."],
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
    if (found := sustained(entropy, below=settings.low * start, window=settings.window)) is None:
        return None
    gone = found.level <= settings.gone * start
    hit = weigh(inputs, found, f"Entropy fell {found.move()}.", "critical" if gone else "warning")
    hit = replace(hit, evidence={"share_of_start": found.level / start})
    return hit if gone or hit.severity != "info" else None


ENTROPY_COLLAPSE = Signature(
    id="ENTROPY_COLLAPSE",
    title="Entropy collapsed",
    check=check_entropy,
    settings=EntropySettings,
    needs="The policy's entropy, in the trainer's metrics.",
    mechanism="A policy that samples one answer for each prompt cannot come upon a better one.",
    rule="Entropy stays under `low` of its start: a warning if it did harm. Under `gone` it is "
    "then critical, and otherwise info.",
    false_positives=["A lower sampling temperature, or a move to tasks with very short answers."],
    remedies=["Widen the upper clip range, add an entropy bonus or raise the temperature."],
)


@dataclass(frozen=True)
class AsymmetrySettings(Windowed):
    share: Share = setting(0.45, "One position bucket must hold this share of the KL.")
    floor: Positive = setting(0.05, "A total KL under this many nats never counts.")


def check_asymmetry(inputs: Inputs, settings: AsymmetrySettings) -> Hit | None:
    buckets = inputs.sources("kl_position")
    if len(buckets) < 4:
        raise Missing("the KL in four or more position buckets, such as kl_pos_0, in the metrics")
    steps = at_least(max(buckets, key=len), settings.window).steps
    values = np.abs([bucket.at(steps) for bucket in buckets])
    total = values.sum(axis=0)
    top = int(values[:, -settings.window :].sum(axis=1).argmax())
    name, counts = buckets[top].name, total >= settings.floor
    share = Quantity.logged(
        f"the share of {name}", steps[counts], values[top, counts] / total[counts]
    )
    found = sustained(share, above=settings.share, window=settings.window, must_change=False)
    if found is None:
        return None
    text = f"The share of the KL in {name} is {share.quote(found.late, percent)}."
    hit = Hit("info", text, found) if found.from_start else weigh(inputs, found, text)
    return replace(hit, evidence={"bucket": name})


REF_POLICY_DRIFT_ASYMMETRY = Signature(
    id="REF_POLICY_DRIFT_ASYMMETRY",
    title="The KL sits at one position",
    check=check_asymmetry,
    settings=AsymmetrySettings,
    needs="The KL in four or more position buckets (`kl_pos_0`, `kl_pos_1`, ...), in the metrics.",
    mechanism="Drift at one place in the response suggests a stock phrase, or a masking fault.",
    rule="One bucket stays above `share` of a total KL of at least `floor`. A warning if it rose "
    "to that and did harm.",
    false_positives=["A learned opening or answer format, or very short responses."],
    remedies=["Look for a stock phrase at that position, and check the loss mask around it."],
)
