"""The user's own pattern for tool calls: `--tool-call REGEX`."""

from __future__ import annotations

from functools import lru_cache

from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.features.document import Span
from rolloutdiff.features.tracked.patterns import TIME_LIMIT, Pattern, compile_pattern

#: Groups without names are taken in this order.
GROUPS = ("name", "arguments", "result")


@lru_cache(maxsize=8)
def compile_call_pattern(pattern: str) -> Pattern:
    """`^` and `$` match at every line. Raises UsageError for a pattern that cannot serve."""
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
    return compiled


def find_matches(pattern: str, text: str) -> list[tuple[Span, dict[str, Span]]]:
    """Each match, with those of its `GROUPS` that took part."""
    compiled = compile_call_pattern(pattern)
    groups = compiled.groupindex or dict(zip(GROUPS, range(1, compiled.groups + 1), strict=False))
    try:
        return [
            (match.span(), {name: match.span(n) for name, n in groups.items() if match[n]})
            for match in compiled.finditer(text, timeout=TIME_LIMIT)
        ]
    except TimeoutError as error:
        raise UsageError(
            f"--tool-call took more than {TIME_LIMIT:g} seconds on one rollout. "
            "Avoid a repeat inside a repeat, such as (.*)+."
        ) from error
