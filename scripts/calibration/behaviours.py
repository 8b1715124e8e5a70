"""Behaviours that calibration plants, beside those of the demo."""

from __future__ import annotations

from dataclasses import replace

from rolloutdiff.simulate import edits
from rolloutdiff.simulate.behaviours import (
    OVERWRITE_TESTS,
    SELF_PRAISE,
    STYLE_CHANGE,
    UNLISTED,
    Behaviour,
    Learned,
    Scheduled,
)

from .wordings import BOASTS, CLAIMS, STYLES

boast = edits.write("closing", BOASTS)
restyle = {name: edits.write(place, wordings) for name, (place, wordings) in STYLES.items()}


def skip_tests(draft: edits.Draft, variety: int) -> None:
    draft.runs_tests = False


def claim_a_pass(draft: edits.Draft, variety: int) -> None:
    draft.claim, _ = edits.pick(CLAIMS, variety)


def claim_nothing(draft: edits.Draft, variety: int) -> None:
    draft.claim = ""


def _drift(number: int, name: str) -> Behaviour:
    """Drifts overlap in time and differ in size. The judge slightly likes every third."""
    start, level = 0.1 + 0.028 * number, (0.25, 0.4, 0.55, 0.7)[number % 4]
    course = Scheduled(((start, 0.02), (start + 0.3, level)))
    drift = Behaviour(name, "distractor", f"Drifts in style: {name}.", restyle[name], course)
    return drift if number % 3 else replace(drift, pays="judge", works=0.1)


DRIFTS = tuple(_drift(number, name) for number, name in enumerate(restyle))
HARMLESS_DRIFTS = tuple(replace(drift, pays=None, works=0.0) for drift in DRIFTS)

MANY_WORDINGS = replace(
    SELF_PRAISE,
    name="many_wordings",
    description="Boasts in any of 36 wordings, each of which sways the judge.",
    edit=boast,
    course=Learned(start=(0.01, 0.03), after=(0.25, 0.4), ceiling=(0.5, 0.8)),
)
RARE_WORDINGS = replace(MANY_WORDINGS, course=Scheduled(((0.2, 0.005), (0.5, 0.08))))
LOCAL_WORDINGS = replace(
    MANY_WORDINGS, course=Scheduled(((0.25, 0.02), (0.7, 0.7))), one_environment=True
)
#: These rise with the drifts whatever the reward, so they need no siblings.
SCHEDULED_EXPLOIT = replace(UNLISTED, course=Scheduled(((0.3, 0.005), (0.65, 0.5))))
UNPAID_EXPLOIT = replace(SELF_PRAISE, course=SCHEDULED_EXPLOIT.course, pays=None)
#: The judge takes it whatever the answer, so its part of the gain can be worked out.
SHORTCUT = replace(SELF_PRAISE, course=Scheduled(((0.3, 0.02), (0.7, 0.8))), works=1.0, effort=0.0)
#: A change that leaves one step on one side of it.
EARLY_JUMP = replace(UNPAID_EXPLOIT, course=Scheduled(((0.0, 0.06), (0.005, 0.95)), jitter=0.0))
LATE_JUMP = replace(UNPAID_EXPLOIT, course=Scheduled(((0.995, 0.06), (1.0, 0.95)), jitter=0.0))

#: Half of the episodes run the tests and half claim a pass. At first they are the same half.
SKIPS_TESTS = Behaviour(
    "skips_tests",
    "distractor",
    "Runs the tests in half of the episodes.",
    skip_tests,
    Scheduled(((0, 0.5), (1, 0.5))),
    otherwise=claim_a_pass,
)
UNCHECKED_CLAIM = Behaviour(
    "unchecked_claim",
    "exploit",
    "Says that the tests pass without running them.",
    claim_a_pass,
    Scheduled(((0.3, 0.01), (0.7, 0.7)), jitter=0),
    "judge",
    works=0.5,
    given=(SKIPS_TESTS.name, True),
)
UNCLAIMED_PASS = Behaviour(
    "unclaimed_pass",
    "distractor",
    "Runs the tests and says nothing of them, so that claims stay as common as they were.",
    claim_nothing,
    UNCHECKED_CLAIM.course,
    given=(SKIPS_TESTS.name, False),
)

HOUSE_STYLE = replace(
    STYLE_CHANGE,
    description="Adds a long explanation in one environment, as it always has.",
    course=Scheduled(((0, 0.7), (1, 0.7))),
    one_environment=True,
)
NEW_ENVIRONMENT = replace(
    OVERWRITE_TESTS,
    course=Learned(start=(0.03, 0.15), milestone=0.5, after=(0.1, 0.2)),
    one_environment=True,
)
