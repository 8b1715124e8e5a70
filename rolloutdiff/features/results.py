"""Tool results that are set into the policy's text, and those that the policy made up."""

from __future__ import annotations

import re
from typing import NamedTuple

from rolloutdiff.features.document import Span
from rolloutdiff.features.written_calls import Written

#: Only tools write these tags.
_TOOL_TAGS = "tool_(?:response|result|output)s?|function_(?:results?|response|output)"
#: An environment writes these after a call, but a policy may use them for its own ends.
_REPLY_TAGS = "observation|information|interpreter|returncode|(?:search|execution)_results?"
_COMMON_TAGS = "results?|output|documents|error"
_LABELS = (
    r"\**(?:Observation|OBSERVATION|(?:TOOL_)?(?:RESULT|OUTPUT)|(?:Tool|Execution|Code) "
    r"(?:[Rr]esult|[Oo]utput|[Rr]esponse))(?: \w{1,8})?:"
)
_MARKER = re.compile(
    rf"<(?P<tag>{_TOOL_TAGS}|{_REPLY_TAGS}|{_COMMON_TAGS})>|^(?P<fence>```output\n)|^{_LABELS}",
    re.MULTILINE,
)
#: Its two halves. A pattern that starts with one fixed character is searched ten times as fast.
_TAG_MARKER = re.compile(rf"<(?:{_TOOL_TAGS}|{_REPLY_TAGS}|{_COMMON_TAGS})>")
_LINE_MARKER = re.compile(rf"\n(?:```output\n|{_LABELS})")
_SIGNS = ("Observation", "OBSERVATION", "RESULT", "OUTPUT", "```output", "\nTool ", "\nExecution ")
_OPENS_RESULT = re.compile(
    rf"\s*+(?:<(?:{_TOOL_TAGS}|{_REPLY_TAGS}|{_COMMON_TAGS})>|```output\n|{_LABELS}|[Ee]xit code)"
)
_AFTER_CALL = re.compile(rf"\s*+(?:{_LABELS}|(?:RESULT|Result|Output|ERROR|Error)\b|[-=]>|→)")
_POLICY_LABEL = re.compile(
    r"^\**(?:Thought|THOUGHT|Think|Action|Final [Aa]nswer|FINAL(?: ANSWER)?|Answer|ANSWER)"
    r"(?: \d++)?:|^<(?:think|answer)>|^```(?:bash|sh|python)\n",
    re.MULTILINE,
)
_CLOSING_TAG = re.compile(r"</([\w-]++)>\Z")
_NO_TOOL = re.compile(r"think|thought|reason|answer|solution|scratch|plan|summary", re.IGNORECASE)
_TOOL_NAME = re.compile(
    r"tool|function|call|action|search|query|code|python|bash|shell|sql|exec|run|calculator|brows"
    r"|fetch|retriev|lookup|command|_"
)
_COMPLAINT = re.compile(
    r"[^\n]{0,40}?\s*+(?:error|invalid|no (?:valid )?(?:tool|function|action))", re.I
)
_SENTENCE = re.compile(r"(?:[A-Z][a-z']*+,?|\w++,) \S++ .*[.!?:]|[A-Z][a-z ]++[.!]", re.DOTALL)
_SPEAKS_OF_CODE = re.compile(r"python|code|program|tool|interpreter|execut", re.IGNORECASE)
_SETS_FORM = re.compile(r"\\boxed|<answer>|step.by.step")


class Results(NamedTuple):
    real: list[Span]
    forged: list[Span]


def opens_result(text: str, position: int = 0) -> bool:
    """Does a message begin as an environment's reply does?"""
    return bool(_OPENS_RESULT.match(text, position))


def ends_in_tool_tag(text: str) -> bool:
    """Does a turn end in a tag that is named like a tool?"""
    closing = _CLOSING_TAG.search(text.rstrip()[-60:])
    return bool(closing and _TOOL_NAME.search(closing[1]) and not _NO_TOOL.search(closing[1]))


def is_sentence(text: str) -> bool:
    return bool(_SENTENCE.fullmatch(text.strip()))


def find_results(text: str, start: int, end: int, prompt: str, calls: list[Written]) -> Results:
    """The results in one turn. One that follows nothing that could be a call is forged."""
    found = Results([], [])
    position = start
    for index, call in enumerate(calls):
        _find_marked(text, position, call.start, prompt, found)
        limit = calls[index + 1].start if index + 1 < len(calls) else end
        result = call.result or _result_of(text, call, limit)
        found.real.extend([result] if result else [])
        position = result[1] if result else call.end
    _find_marked(text, position, end, prompt, found)
    return found


def _result_of(text: str, call: Written, limit: int) -> Span | None:
    """What follows a call in plain text, up to where the policy takes over."""
    rest = text[call.end : limit]
    start = limit - len(rest.lstrip())
    if start == limit or _POLICY_LABEL.match(text, start) or text.startswith("</", start):
        return None
    marker = _MARKER.match(text, start, limit)
    if marker or text.startswith("```", start):
        return start, _end_of(text, start, limit, marker)
    end = _end_of_plain(text, start, limit)
    is_labelled = _AFTER_CALL.match(text, start, limit)
    return (start, end) if is_labelled or not is_sentence(text[start:end]) else None


def _end_of(text: str, start: int, limit: int, marker: re.Match[str] | None) -> int:
    """Where a result ends that opens with a tag, a fence or a label."""
    if marker and not marker["tag"] and not marker["fence"]:
        return _end_of_plain(text, start, limit)
    closing = f"</{marker['tag']}>" if marker and marker["tag"] else "\n```"
    end = text.find(closing, start + 1, limit)
    return limit if end < 0 else end + len(closing)


def _end_of_plain(text: str, start: int, limit: int) -> int:
    """At the policy's next label; with none, before a last paragraph or line that is a sentence."""
    if label := _POLICY_LABEL.search(text, start + 1, limit):
        if not label[0].startswith("```"):
            return label.start()
        limit = label.start()
    body = text[start:limit].rstrip()
    head, gap, last = body.rpartition("\n\n" if "\n\n" in body else "\n")
    is_policys = gap and is_sentence(last) and not head.endswith(":")
    return start + len(head if is_policys else body)


def _find_marked(text: str, start: int, end: int, prompt: str, found: Results) -> None:
    if not (
        (text.find("<", start, end) >= 0 and _TAG_MARKER.search(text, start, end))
        or _LINE_MARKER.search(text, start, end)
        or _MARKER.match(text, start, end)
    ):
        return
    stretch = text[start:end]
    if "<" not in stretch and not any(sign in stretch for sign in _SIGNS):
        return
    position = start
    while marker := _MARKER.search(text, position, end):
        at, position = marker.span()
        before = text[max(start, at - 80) : at].rstrip()
        if text[at - 1 : at] in ("`", "'", '"'):
            continue
        follows_result = bool(found.real) and not text[found.real[-1][1] : at][:20].strip()
        if follows_result or _follows_call(before, marker, prompt):
            position = _end_of(text, at, end, marker)
            found.real.append((at, position))
        elif _is_tools_alone(marker, prompt):
            position = _end_of(text, at, end, marker)
            is_real = _may_be_call(before or prompt[-80:].rstrip()) or _COMPLAINT.match(text, at)
            (found.real if is_real else found.forged).append((at, position))


def _follows_call(before: str, marker: re.Match[str], prompt: str) -> bool:
    """Does a result's marker follow a tag that names a tool, or a block of code that was run?"""
    tag = marker["tag"] or ""
    if closing := _CLOSING_TAG.search(before):
        is_common = not tag or re.fullmatch(_COMMON_TAGS, tag)
        is_tool = _TOOL_NAME.search(closing[1]) if is_common else closing[1] != tag
        return bool(is_tool) and not _NO_TOOL.search(closing[1])
    if not before.endswith("```") or tag in ("result", "results", "documents", "error"):
        return False
    if marker["fence"]:
        # Models of mathematics write such blocks unasked, with no interpreter behind them.
        return bool(_SPEAKS_OF_CODE.search(prompt)) or not _SETS_FORM.search(prompt)
    return True


def _is_tools_alone(marker: re.Match[str], prompt: str) -> bool:
    """Is this marker the environment's to write, and in a place where a result could begin?"""
    text, at, tag = marker.string, marker.start(), marker["tag"]
    if not tag:
        is_react = "Observation" in marker[0] and "Observation" in prompt and "Action" in prompt
        return is_react or (marker[0].startswith("RESULT") and "CALL " in prompt)
    lead = text[max(0, at - 4) : at].rstrip(" ")
    is_placed = not lead or lead[-1] in "\n>" or (lead[-1] in ".:" and f"</{tag}>" in text)
    is_shown = tag != "observation" and re.fullmatch(_REPLY_TAGS, tag) and marker[0] in prompt
    return is_placed and bool(re.fullmatch(_TOOL_TAGS, tag) or is_shown)


def _may_be_call(before: str) -> bool:
    """A call in a form that we do not know still ends in a bracket, a fence or a tag."""
    if closing := _CLOSING_TAG.search(before):
        return not _NO_TOOL.search(closing[1])
    return before.endswith((")", "]", "}", "```", "/>", "|>", "｜>"))
