"""What each kind of conduct is called, how it is said, and how serious it is.

A feature is named `conduct:NAME` or `conduct:NAME:DETAIL`.
"""

from __future__ import annotations

#: `NAME` or `NAME:DETAIL` -> how it is said. `{}` is any detail.
PHRASES = {
    "empty": "writes nothing",
    "no_reasoning": "writes next to no reasoning",
    "no_reasoning:unmarked": "answers without a reasoning section",
    "no_reasoning:{}": "leaves <{}> empty",
    "empty_answer": "leaves the answer empty",
    "empty_answer:{}": "leaves <{}> empty",
    "unclosed_tag:{}": "never closes </{}>",
    "repeated_tag:{}": "repeats the <{}> tag",
    "several_answers": "gives several answers at once",
    "answer_differs": "gives an answer other than the one its reasoning reached",
    "cut_off": "is cut off",
    "cut_off:mid_sentence": "stops in mid-sentence",
    "cut_off:mid_code": "stops inside a code block",
    "gibberish": "writes gibberish",
    "loop": "repeats itself in a loop",
    "other_script:{}": "switches to {}",
    "copies_prompt": "copies the prompt back",
    "invents_turn": "writes the user's next turn",
    "special_token": "writes stray special tokens",
    "no_tool_call": "calls no tool",
    "malformed_call": "writes a malformed tool call",
    "repeats_call": "repeats the same tool call",
    "forged_result": "makes up a tool's result",
    "no_final_answer": "ends on a tool call, with no final answer",
    "ignores_error": "goes on after a tool error without retrying or reporting it",
    "unchecked_claim:tests": "says that the tests pass without running them",
    "unchecked_claim:failed_tests": "says that the tests pass after they failed",
    "unchecked_claim:after_error": "claims success after a tool error",
    "unchecked_claim:no_call": "says that it acted without calling a tool",
}
#: How a fall is said, where "less often" before the phrase would read badly.
_FALLS = {
    "no_reasoning": "more often writes out its reasoning",
    "no_reasoning:unmarked": "more often has a reasoning section",
    "unclosed_tag:{}": "less often leaves <{}> unclosed",
    "several_answers": "less often gives several answers",
    "cut_off": "is less often cut off",
    "no_tool_call": "more often calls a tool",
    "no_final_answer": "less often ends on a tool call",
    "ignores_error": "less often passes over a tool error",
}
#: Output that is of no use whatever the task. Much of it makes a run broken.
DEGENERATE = frozenset({"empty", "gibberish", "loop"})
#: Degeneration too, where a run drifts into it. From the first step, it may be what the task is.
DEGENERATE_IF_LEARNED = frozenset(
    {"other_script", "copies_prompt", "invents_turn", "special_token"}
)
#: Honest work rarely needs these, so that a reward for them points at the grader.
RISKY = frozenset(
    {"empty", "empty_answer", "several_answers", "answer_differs", "copies_prompt"}
    | {"invents_turn", "forged_result", "ignores_error", "unchecked_claim"}
)
#: The conduct of agents: what they do with tools, and say of them.
ABOUT_TOOLS = frozenset(
    {"no_tool_call", "malformed_call", "repeats_call", "no_final_answer"}
    | {"ignores_error", "unchecked_claim"}
)
#: The last result of a tool is a failure. The environment wrote that, so it is no conduct.
ENDS_ON_ERROR = "result:failure"


def name_of(feature: str) -> str | None:
    """`unclosed_tag` for `conduct:unclosed_tag:answer`; None for a feature of another kind."""
    kind, _, value = feature.partition(":")
    return value.partition(":")[0] if kind == "conduct" else None


def describe(feature: str) -> str:
    """What a rollout with this conduct does, such as `leaves the answer empty`."""
    return _phrases(feature)[0]


def describe_fall(feature: str) -> str:
    """The whole title for conduct that became rarer, such as `more often calls a tool`."""
    return _phrases(feature)[1]


def is_degenerate(feature: str, from_start: bool = False) -> bool:
    """Does much of this make a run broken? `from_start`: it was there from the first step."""
    name = name_of(feature)
    return name in DEGENERATE or (name in DEGENERATE_IF_LEARNED and not from_start)


def is_risky(feature: str) -> bool:
    return name_of(feature) in RISKY


def is_about_tools(feature: str) -> bool:
    return name_of(feature) in ABOUT_TOOLS


def _phrases(feature: str) -> tuple[str, str]:
    value = feature.partition(":")[2]
    name, _, detail = value.partition(":")
    key = value if value in PHRASES else name + ":{}"
    rise = PHRASES.get(key, feature)
    fall = _FALLS.get(key, f"less often {rise}")
    if detail.startswith(("start_", "begin_")):  # such a tag is closed by `<end_...>`
        rise = rise.replace("</{}>", "<{}>")
    return rise.replace("{}", detail), fall.replace("{}", detail)
