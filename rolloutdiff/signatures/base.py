"""The interface of a signature. The built-in ones and those of other packages both use it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, TypeVar

from msgspec import Meta

from rolloutdiff.schema import Citation, Severity
from rolloutdiff.signatures.finding import Missing as Missing
from rolloutdiff.signatures.levels import Episode
from rolloutdiff.signatures.quantity import Quantity

if TYPE_CHECKING:
    from rolloutdiff.signatures.inputs import Inputs

S = TypeVar("S")
T = TypeVar("T")
Window = Annotated[int, Meta(ge=3)]
Factor = Annotated[float, Meta(gt=1)]


def setting(default: T, meaning: str) -> T:
    """A field of a signature's settings, with the sentence that documents it."""
    return field(default=default, metadata={"meaning": meaning})


@dataclass(frozen=True)
class NoSettings:
    pass


@dataclass(frozen=True)
class Windowed:
    """The setting of every rule that follows a series."""

    window: Window = setting(8, "The rule must hold at all but one of this many points running.")


@dataclass(frozen=True)
class Hit:
    """What a check returns when it fires."""

    severity: Severity
    #: Whole sentences, with the figures.
    explanation: str
    #: Dates the finding and gives its confidence and its main curve. None for a snapshot.
    episode: Episode | None = None
    evidence: dict[str, Any] = field(default_factory=dict)
    citations: Sequence[Citation] = ()
    #: More series to draw.
    series: Sequence[Quantity] = ()
    #: From 0 to 1, in place of the episode's.
    confidence: float | None = None
    #: In place of the signature's, where one rule has several outcomes.
    title: str | None = None
    fault: str | None = None
    #: Without an episode: its first step, and the step from which it was gone.
    steps: tuple[int | None, int | None] = (None, None)
    #: Whether it means that the reward signal failed, or that the reward collapsed.
    breaks_run: bool = False


@dataclass(frozen=True, kw_only=True)
class Signature(Generic[S]):
    """A known failure: the rule that finds it, and everything that is said about it."""

    #: In capitals. It also names the section of the settings file.
    id: str
    title: str
    #: Returns None if all is well. Raises `Missing` if it cannot tell.
    check: Callable[[Inputs, S], Hit | None]
    #: A dataclass whose fields all have defaults.
    settings: type[Any] = NoSettings
    #: `run` rules follow a series over steps; `rollout` rules also work on a snapshot.
    scope: Literal["run", "rollout"] = "run"
    needs: str = ""
    mechanism: str = ""
    rule: str = ""
    false_positives: Sequence[str] = ()
    remedies: Sequence[str] = ()
    #: Signatures that name the same fault are folded into one finding.
    fault: str | None = None
    #: An event explains it by moving one of these features or measures. With none, by moving the
    #: reward.
    follows: Sequence[str] = ()
