"""What a score is for, by its name."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Literal

from rolloutdiff.schema import COMPONENT_PREFIX

if TYPE_CHECKING:
    from rolloutdiff.signatures.rollouts import Rollouts

Role = Literal["format", "penalty", "correctness", "other"]

#: The words of a score's name that show its role. The first role that matches wins.
_ROLES: dict[Role, str] = {
    "format": r"format\w*|fmt|xml\w*|tags?|style|structure|template|schema|parse\w*|parsable",
    "penalty": r"penal\w*|len|length|overlong|kl|cost|tokens?|repetition|brevity|turns|calls",
    "correctness": r"correct|correctness|acc|accuracy|solved|success|pass|passed|exact|em|f1",
}
_FILLER = r"is|has|ok|valid|score|rewards?|func|fn|metrics?|info|answer|match|task|tests?"


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def role(name: str) -> Role:
    words = _words(name)
    if words in (["answer", "reward"], ["answer", "score"]):  # A bare `answer` is no score.
        return "correctness"
    for candidate, pattern in _ROLES.items():
        if any(re.fullmatch(pattern, word) for word in words):
            return candidate
    return "other"


def named_for(rollouts: Rollouts, wanted: Role) -> list[str]:
    """The scores with a role, components first. Any other column's name must say nothing else."""
    pattern = f"{_ROLES[wanted]}|{_FILLER}"
    return [
        name
        for name, column in rollouts.scores.items()
        if role(name) == wanted
        and (
            column.startswith(COMPONENT_PREFIX)
            or all(re.fullmatch(pattern, word) for word in _words(name))
        )
    ]
