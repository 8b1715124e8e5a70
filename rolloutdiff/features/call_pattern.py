"""The user's own pattern for tool calls: `--tool-call REGEX`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.features.document import Span

#: Groups without names are taken in this order.
GROUPS = ("name", "arguments", "result")


@dataclass(frozen=True)
class CallPattern:
    compiled: Any
    #: One of `GROUPS` -> its number.
    groups: dict[str, int]
    #: Seconds for one search.
    time_limit: float

    def find(self, text: str) -> list[tuple[Span, dict[str, Span]]]:
        """Each match, with those of its groups that took part."""
        try:
            return [
                (match.span(), {k: match.span(n) for k, n in self.groups.items() if match[n]})
                for match in self.compiled.finditer(text, timeout=self.time_limit)
            ]
        except TimeoutError as error:
            raise UsageError(
                f"--tool-call took more than {self.time_limit:g} seconds on one rollout. "
                "Avoid a repeat inside a repeat, such as (.*)+."
            ) from error


@lru_cache(maxsize=8)
def compile_call_pattern(pattern: str) -> CallPattern:
    """`^` and `$` match at every line. Raises UsageError for a pattern that cannot serve."""
    from rolloutdiff.features.tracked.patterns import TIME_LIMIT, compile_pattern

    try:
        compile_pattern(pattern)
    except UsageError as error:
        raise UsageError(f"--tool-call: {error}") from error
    compiled = compile_pattern(f"(?m){pattern}")
    if compiled.fullmatch(""):
        raise UsageError(
            f"--tool-call {pattern!r} matches empty text. Give it something that every call has."
        )
    for name in compiled.groupindex.keys() - set(GROUPS):
        raise UsageError(f"--tool-call has an unknown group {name!r}. {suggest(name, GROUPS)}")
    by_order = dict(zip(GROUPS, range(1, compiled.groups + 1), strict=False))
    return CallPattern(compiled, dict(compiled.groupindex) or by_order, TIME_LIMIT)
