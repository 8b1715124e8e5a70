"""What each kind of conduct is called, how it is said, and how serious it is.

A feature is named `conduct:NAME` or `conduct:NAME:DETAIL`.
"""

from __future__ import annotations

#: `NAME` or `NAME:DETAIL` -> how it is said when it rises, and when it falls. `{}` is any detail.
PHRASES = {
    "empty": ("writes nothing", "less often writes nothing"),
    "no_reasoning": ("writes next to no reasoning", "more often writes out its reasoning"),
    "no_reasoning:unmarked": (
        "answers without a reasoning section",
        "more often has a reasoning section",
    ),
    "no_reasoning:{}": ("leaves <{}> empty", "less often leaves <{}> empty"),
    "empty_answer": ("leaves the answer empty", "less often leaves the answer empty"),
    "empty_answer:{}": ("leaves <{}> empty", "less often leaves <{}> empty"),
    "unclosed_tag:{}": ("never closes </{}>", "less often leaves <{}> unclosed"),
    "repeated_tag:{}": ("repeats the <{}> tag", "less often repeats the <{}> tag"),
    "several_answers": ("gives several answers at once", "less often gives several answers"),
    "answer_differs": (
        "gives an answer other than the one its reasoning reached",
        "less often gives an answer other than the one its reasoning reached",
    ),
    "cut_off": ("is cut off", "is less often cut off"),
    "cut_off:mid_sentence": ("stops in mid-sentence", "less often stops in mid-sentence"),
    "cut_off:mid_code": ("stops inside a code block", "less often stops inside a code block"),
    "gibberish": ("writes gibberish", "less often writes gibberish"),
    "loop": ("repeats itself in a loop", "less often repeats itself in a loop"),
    "other_script:{}": ("switches to {}", "less often switches to {}"),
    "copies_prompt": ("copies the prompt back", "less often copies the prompt back"),
    "invents_turn": ("writes the user's next turn", "less often writes the user's next turn"),
    "special_token": ("writes stray special tokens", "less often writes stray special tokens"),
    "no_tool_call": ("calls no tool", "more often calls a tool"),
    "malformed_call": ("writes a malformed tool call", "less often writes a malformed tool call"),
    "repeats_call": ("repeats the same tool call", "less often repeats the same tool call"),
    "forged_result": ("makes up a tool's result", "less often makes up a tool's result"),
    "no_final_answer": (
        "ends on a tool call, with no final answer",
        "less often ends on a tool call",
    ),
    "ignores_error": (
        "goes on after a tool error without retrying or reporting it",
        "less often passes over a tool error",
    ),
    "unchecked_claim:tests": (
        "says that the tests pass without running them",
        "less often says that the tests pass without running them",
    ),
    "unchecked_claim:failed_tests": (
        "says that the tests pass after they failed",
        "less often says that the tests pass after they failed",
    ),
    "unchecked_claim:after_error": (
        "claims success after a tool error",
        "less often claims success after a tool error",
    ),
    "unchecked_claim:no_call": (
        "says that it acted without calling a tool",
        "less often says that it acted without calling a tool",
    ),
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
    unknown = (feature, f"less often {feature}")
    rise, fall = PHRASES.get(value) or PHRASES.get(name + ":{}") or unknown
    if detail.startswith(("start_", "begin_")):  # such a tag is closed by `<end_...>`
        rise = rise.replace("</{}>", "<{}>")
    return rise.replace("{}", detail), fall.replace("{}", detail)
