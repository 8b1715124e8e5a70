"""What has been told, so that a behaviour is spoken of again only if it gets worse or ends."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from rolloutdiff.analysis.live.notices import Notice
from rolloutdiff.analysis.verdict.story import MIN_HEADLINES
from rolloutdiff.schema import SEVERITIES, Severity


@dataclass
class Told:
    """One behaviour or finding, as it was last told."""

    id: str
    severity: Severity
    is_finding: bool
    falls: bool
    #: False while there has only been an early warning of it.
    spread: bool
    ended: bool
    wording: bool
    defining: list[str]
    #: Every feature that has defined it. Each scan may choose other ones.
    names: set[str]
    related: set[str]

    def likeness(self, notice: Notice) -> int:
        """2 if they share a defining feature, 1 if one's goes with the other, and else 0."""
        if (self.is_finding, self.falls) != (notice.kind == "finding", notice.direction == "fall"):
            return 0
        if self.id == notice.id or not self.names.isdisjoint(notice.defining):
            return 2
        return int(bool(self.names & {*notice.related} or self.related & {*notice.defining}))


@dataclass
class Ledger:
    entries: list[Told] = field(default_factory=list)

    def news(self, notices: Iterable[Notice]) -> list[Notice]:
        """Those that say something new, with their status. They count as told from now on."""
        ordered = sorted(notices, key=lambda n: (n.step or 0, -_rank(n.severity)))
        return [news for news in map(self._enter, ordered) if news]

    def find(self, notice: Notice) -> Told | None:
        best = max(self.entries, key=lambda told: told.likeness(notice), default=None)
        return best if best and best.likeness(notice) else None

    def _enter(self, notice: Notice) -> Notice | None:
        told = self.find(notice)
        if told is None:
            return self._add(notice)
        same = told.likeness(notice) == 2
        told.names |= {*notice.defining}
        told.related |= {*notice.related}
        worse = _rank(notice.severity) > _rank(told.severity)
        if notice.end_step is not None:
            # A mere companion's end is not the behaviour's.
            if not (worse or (same and not told.ended)):
                return None
            told.ended, news = True, replace(notice, status="ended")
        elif worse or (notice.kind == "alert" and not told.spread):
            told.ended, told.defining, news = (
                False,
                notice.defining,
                replace(notice, status="worse"),
            )
        elif told.ended and same and _is_back(notice):
            told.ended, news = False, replace(notice, status="back")
        else:
            return None
        told.spread |= notice.kind != "early_warning"
        told.severity = SEVERITIES[max(_rank(told.severity), _rank(notice.severity))]
        # The end of what was never alarming is not worth a message.
        if told.ended and told.severity == "info":
            return None
        return replace(news, id=told.id, severity=told.severity)

    def _add(self, notice: Notice) -> Notice | None:
        """A scan has only so many headlines of wording, and a whole watch has no more."""
        if notice.wording and sum(told.wording for told in self.entries) >= MIN_HEADLINES:
            return None
        self.entries.append(
            Told(
                id=notice.id or "",
                severity=notice.severity or "info",
                is_finding=notice.kind == "finding",
                falls=notice.direction == "fall",
                spread=notice.kind != "early_warning",
                ended=notice.end_step is not None,
                wording=notice.wording,
                defining=notice.defining,
                names={*notice.defining},
                related={*notice.related},
            )
        )
        return replace(notice, status="new")


def _is_back(notice: Notice) -> bool:
    return notice.kind in ("alert", "finding") and notice.lasting and notice.severity != "info"


def _rank(severity: Severity | None) -> int:
    return SEVERITIES.index(severity or "info")
