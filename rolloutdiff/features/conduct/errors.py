"""Whether a tool's result reports a failure."""

from __future__ import annotations

import re

#: A result says how it went at its start or its end. Between them is what the tool fetched.
_EDGE = 600

_WRAPPING = (
    r"(?:\s|<[\w/|]++>|```\w*+|[\[*#]"
    r"|(?:observation|(?:tool.)?result|output|stderr)(?: \w{1,8})?[:\]])*+"
)
_OPENS_WITH_FAILURE = re.compile(
    _WRAPPING + r"(?:(?:\w++[ .]){0,2}\w*?(?:error|exception|fail(?:ed|ure)"
    r"|fatal)(?: ?[:\]!(\[]|\.?\s*(?:<|\Z))"
    r"|error (?:\d|\w+ing\b|in\b|while\b|occurred)|an? (?:\w+ )?(?:error"
    r"|exception) (?:has )?occurred"
    r"|(?:\w++ ){0,2}failed (?:to|with)\b|unable to\b|could ?n[o']t\b|cannot\b"
    r"|invalid \w|unknown tool"
    r"|(?:\w++ ){0,2}(?:not found|denied|timed out|unavailable|refused|exceeded)\b"
    r"|(?:http\S* |status:? )?[45]\d\d:? (?:bad|unauth|forbid|not|too|internal|service|gateway)"
    r"|错误|失败|❌)",
    re.IGNORECASE,
)
_FAILED_STATUS = re.compile(
    r"""["'](?:error["']: ?(?!null|None|[Ff]alse|0\b|""|''|\[]|\{}| )|is_?[eE]rror["']: ?[Tt]rue"""
    r"""|(?:success|ok|passed)["']: ?[Ff]alse|status["']: ?["'](?:error|fail))"""
)
_EXIT_CODE = re.compile(
    r"\b(?:exit(?:ed with)?[ _](?:code|status)|return ?_?code)\W{1,4}?(-?\d+)", re.IGNORECASE
)
_FAILURE_LINE = re.compile(
    r"^(?:Traceback \(most recent call last\)|(?:E +)?[\w.]*(?:Error"
    r"|Exception)(?::|$)|FAIL(?:ED)?\b"
    r"|(?:error|ERROR|fatal)(?:\[\w+\])?:|npm ERR!|[Ss]tatus: (?:fail|error)"
    r"|make: \*\*\*|test result: FAILED"
    r"|\S+: .*(?:command not found|No such file or directory|Permission denied))"
    r"|\b[1-9]\d* (?:tests? )?(?:failed|failing)(?=[,.;]| in \d|\s*$)",
    re.MULTILINE,
)


def is_error(result: str) -> bool:
    """Does this result of a tool say that the call failed? Failing tests count.

    An exit code decides where there is one. A page or a file that only speaks of errors is none.
    """
    head = result[:_EDGE]
    edges = result if len(result) <= 2 * _EDGE else f"{head}\n...{result[-_EDGE:]}"
    if code := _EXIT_CODE.search(edges):
        return int(code[1]) != 0
    if _OPENS_WITH_FAILURE.match(head):
        return True
    is_object = head[:40].lstrip().startswith("{") or ">\n{" in head[:40] or ">{" in head[:40]
    return bool((is_object and _FAILED_STATUS.search(head)) or _FAILURE_LINE.search(edges))
