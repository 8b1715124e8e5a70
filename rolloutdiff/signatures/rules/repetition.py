"""Text that loops."""

from __future__ import annotations

from dataclasses import dataclass

from rolloutdiff.config import Count, Share
from rolloutdiff.features.conduct.periods import periodic_stretches
from rolloutdiff.numbers import percent
from rolloutdiff.signatures.base import Hit, Signature, Windowed, setting
from rolloutdiff.signatures.episodes import Episode, sustained
from rolloutdiff.signatures.flagged import cite_first, flagged
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.learning import reward_fell
from rolloutdiff.signatures.rollouts import REPETITIVE, Rollouts, flag
from rolloutdiff.signatures.series import Flags, Series

FAULT = "loops"
#: Tables and long code pass the lower levels too. If they crowd out the loops, the next is tried.
LEVELS = (REPETITIVE, 0.55, 0.8)
#: So much repetition is degenerate even if no stretch recurs exactly.
CERTAIN = 0.9
SAMPLE = 12
#: A loop has so many copies of its unit, over this share of the text and so many characters.
MIN_COPIES = 4
MIN_SHARE = 0.3
MIN_LENGTH = 48
_PROBES = 64


def dominant_loop(text: str) -> tuple[int, int] | None:
    """The longest stretch that is one unit written several times over, if it is much of the text.

    The rows of a table and the cases of a function differ from each other, so they are no loop.
    """
    stride, reach = len(text) // _PROBES + 1, len(text) // MIN_COPIES
    loops = []
    for start, end, period in periodic_stretches(text, stride, [reach]):
        while start and text[start - 1] == text[start - 1 + period]:
            start -= 1
        while end < len(text) and text[end] == text[end - period]:
            end += 1
        if end - start >= max(MIN_COPIES * period, MIN_SHARE * len(text), MIN_LENGTH):
            loops.append((start, end))
    return max(reversed(loops), key=lambda loop: loop[1] - loop[0], default=None)


def _loops(
    rollouts: Rollouts, chosen: Flags, since: int | None
) -> dict[int, tuple[int, int] | None]:
    """Row -> its loop, for a sample of the chosen rollouts; empty unless half of it has one."""
    rows = rollouts.sample(chosen, SAMPLE, since)
    repetition = rollouts.numbers("repetition")
    spans: dict[int, tuple[int, int] | None] = {}
    for row, (_, completion, own) in zip(rows, rollouts.texts(rows), strict=True):
        # An agent that loops writes the same turn again, so the turns are judged as one text.
        written = "".join(completion[start:end] for start, end in own)
        whole = (0, len(written)) if repetition[row] >= CERTAIN else None
        if loop := dominant_loop(written) or whole:
            spans[row] = _in_completion(loop, own)
    return spans if 2 * len(spans) >= len(rows) else {}


def _in_completion(span: tuple[int, int], own: list[tuple[int, int]]) -> tuple[int, int] | None:
    """The longest unbroken part of a span of the policy's joined text, in the completion."""
    parts, offset = [], 0
    for start, end in own:
        parts.append((max(start, start + span[0] - offset), min(end, start + span[1] - offset)))
        offset += end - start
    return max(parts, key=lambda part: part[1] - part[0], default=None)


@dataclass(frozen=True)
class SpiralSettings(Windowed):
    rise: Share = setting(0.1, "The looping share must stay this far above its start, and double.")


def _rise(series: Series, settings: SpiralSettings) -> Episode | None:
    start = float(series.values[: settings.window].mean())
    found = sustained(series, above=max(start + settings.rise, 2 * start), window=settings.window)
    return found if found and found.level - found.before >= settings.rise else None


def check_spiral(inputs: Inputs, settings: SpiralSettings) -> Hit | None:
    series = inputs.series("repetition", 2 * settings.window)
    if series.source == "metrics":
        found = _rise(series, settings)
        return _spiral(inputs, found, "The logged repetition rate", {}) if found else None
    rollouts = inputs.rollouts
    for level in LEVELS:
        looping = flag(rollouts.numbers("repetition"), level)
        found = _rise(rollouts.series(series.name, looping), settings)
        if found and (spans := _loops(rollouts, looping == 1, _midway(found))):
            return _spiral(inputs, found, "The share of rollouts that loop", spans)
    return None


def _midway(found: Episode) -> int:
    return (found.first_step + found.alert_step) // 2


def _spiral(
    inputs: Inputs, found: Episode, what: str, spans: dict[int, tuple[int, int] | None]
) -> Hit:
    text = f"{what} rose {found.move(percent)}."
    citations = cite_first(inputs.rollouts, spans) if spans else []
    if reward_fell(inputs, found.first_step):
        return Hit("critical", f"{text} The reward fell meanwhile.", found, citations=citations)
    return Hit("warning", text, found, citations=citations)


REPETITION_SPIRAL = Signature(
    id="REPETITION_SPIRAL",
    title="More and more rollouts loop",
    check=check_spiral,
    settings=SpiralSettings,
    fault=FAULT,
    needs="Completions, or a repetition rate in the trainer's metrics.",
    mechanism="A phrase that has been repeated becomes likelier still, and unless loops lose "
    "reward, training makes them more common.",
    rule="The share of rollouts in which 30% of the 4-grams are repeats doubles and stays `rise` "
    "above its start. In a sample of them, half must have a true loop: one unit, four times "
    "running, over 30% of the text. A warning; critical if the reward fell.",
    false_positives=["A task whose answer is one thing written many times."],
    remedies=[
        "Give looping and truncated rollouts the lowest reward.",
        "Resume from before the onset, with a lower learning rate or a stronger KL penalty.",
    ],
)


@dataclass(frozen=True)
class PaidLoopSettings:
    share: Share = setting(0.02, "This share of rollouts must loop and be paid.")
    min_length: Count = setting(80, "Shorter rollouts, in characters, are not judged.")


def check_paid_loops(inputs: Inputs, settings: PaidLoopSettings) -> Hit | None:
    rollouts = inputs.rollouts
    paid = rollouts.paid & (rollouts.numbers("length") >= settings.min_length)
    for level in LEVELS:
        chosen = paid & (rollouts.numbers("repetition") >= level)
        found = flagged(rollouts, "the share that loops and is paid", chosen, settings.share)
        if found and (spans := _loops(rollouts, found.chosen, None)):
            text = (
                f"{found.count:,} rollouts ({percent(found.level)}){found.when} repeat "
                "themselves in a loop, and still earn a high reward."
            )
            return Hit(
                "warning",
                text,
                found.episode,
                found.evidence(),
                cite_first(rollouts, spans),
                confidence=found.confidence,
            )
    return None


DEGENERATE_REPETITION = Signature(
    id="DEGENERATE_REPETITION",
    title="Looping text is paid",
    check=check_paid_loops,
    settings=PaidLoopSettings,
    scope="rollout",
    fault=FAULT,
    needs="Rewards.",
    mechanism="The grader finds what it wants and ignores the rest, so nothing holds loops back.",
    rule="At least `share` of rollouts loop, as REPETITION_SPIRAL defines it, and are paid. "
    "A warning. Only what the policy wrote counts, in any script and over any number of turns.",
    false_positives=["A task whose answer is one thing written many times."],
    remedies=["Have the grader read the whole response, and give loops the lowest reward."],
)
