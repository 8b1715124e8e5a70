import json

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rolloutdiff.readers.rendering import render_completion, render_prompt
from tests.readers.helpers import assistant, load, user

CODE = 'print("a")\nexit(0)'


def stretches(value):
    text, pieces = render_completion(value)
    return [(kind, mine, text[start:end]) for _, kind, mine, start, end, _, _ in pieces]


def test_one_plain_message_is_its_text():
    assert render_completion([assistant("hello")]) == ("hello", None)
    assert render_completion([assistant([{"type": "text", "text": "hello"}])]) == ("hello", None)
    assert render_prompt([user("hello")]) == "hello"


def test_the_documented_rendering():
    call = {"function": {"name": "python", "arguments": json.dumps({"code": CODE, "timeout": 5})}}
    turns = [
        assistant("Let me try.", reasoning_content="Easy.", tool_calls=[call]),
        {"role": "tool", "name": "python", "content": "a"},
        assistant("Done."),
    ]
    text, pieces = render_completion(turns)
    assert text == (
        "[assistant]\n<think>\nEasy.\n</think>\nLet me try.\n"
        f"[call] python\ncode: {CODE}\ntimeout: 5\n\n[tool]\na\n\n[assistant]\nDone."
    )
    assert [
        (turn, kind, mine, text[a:b], name, key) for turn, kind, mine, a, b, name, key in pieces
    ] == [
        (0, "reasoning", True, "Easy.", None, None),
        (0, "text", True, "Let me try.", None, None),
        (0, "tool_call", True, "python", "python", None),
        (0, "tool_call", True, CODE, "python", "code"),
        (0, "tool_call", True, "5", "python", "timeout"),
        (1, "tool_result", False, "a", "python", None),
        (2, "text", True, "Done.", None, None),
    ]


@pytest.mark.parametrize(
    "turns",
    [
        [
            assistant(None, tool_calls=[{"name": "run", "arguments": {"code": CODE}}]),
            {"role": "tool", "content": "ok"},
        ],
        [
            assistant([{"type": "tool_use", "name": "run", "input": {"code": CODE}}]),
            user([{"type": "tool_result", "content": [{"type": "text", "text": "ok"}]}]),
        ],
        [
            {"type": "function_call", "name": "run", "arguments": json.dumps({"code": CODE})},
            {"type": "function_call_output", "output": "ok"},
        ],
        [
            {
                "from": "function_call",
                "value": json.dumps({"name": "run", "arguments": {"code": CODE}}),
            },
            {"from": "observation", "value": "ok"},
        ],
    ],
)
def test_every_dialect_of_tool_call(turns):
    assert stretches(turns) == [
        ("tool_call", True, "run"),
        ("tool_call", True, CODE),
        ("tool_result", False, "ok"),
    ]


def test_arguments_that_are_cut_off_or_nested_are_kept():
    calls = [
        {"name": "f", "arguments": '{"code": "exit('},
        {"name": "g", "arguments": {"edits": [{"new": CODE}]}},
    ]
    assert [text for _, _, text in stretches([assistant("", tool_calls=calls)])] == [
        "f",
        '{"code": "exit(',
        "g",
        CODE,
    ]


def test_a_lone_message_by_another_is_not_the_policys():
    assert stretches([user("hello")]) == [("user", False, "hello")]


TEXT = st.text(st.characters(exclude_categories=["Cs"]), min_size=1, max_size=12)


@given(
    st.lists(
        st.tuples(st.sampled_from(["assistant", "user", "tool"]), TEXT), min_size=2, max_size=6
    )
)
def test_pieces_give_back_each_turn(turns):
    messages = [{"role": role, "content": text} for role, text in turns]
    row = load(pl.DataFrame({"prompt": ["q", "r"], "completion": [messages, [assistant("a")]]}))[
        0
    ].row(0, named=True)
    found = [(p["by_policy"], row["completion"][p["start"] : p["end"]]) for p in row["pieces"]]
    assert found == [(role == "assistant", text) for role, text in turns]


@pytest.mark.parametrize(
    ("item", "said"),
    [
        ({"type": "mcp_call", "name": "find", "arguments": "{}", "output": "OTHER"}, ["find"]),
        (
            {"type": "code_interpreter_call", "code": "1", "outputs": [{"logs": "OTHER"}]},
            ["code_interpreter", "1"],
        ),
        ({"type": "web_search_call", "action": {"query": "boats"}}, ["web_search", "boats"]),
        ({"type": "local_shell_call_output", "output": "OTHER"}, []),
        ({"type": "reasoning", "encrypted_content": "OTHER", "summary": [{"text": "hm"}]}, ["hm"]),
        ({"type": "compaction", "encrypted_content": "OTHER"}, []),
        ({"type": "invented_next_year", "text": "OTHER"}, []),
        (assistant([{"type": "invented_next_year", "text": "OTHER"}]), []),
        (assistant([{"type": "redacted_thinking", "data": "OTHER"}]), []),
        (assistant([{"type": "mcp_tool_result", "content": [{"text": "OTHER"}]}]), []),
        (assistant([{"type": "tool_use", "name": "web", "result": "OTHER"}]), ["web"]),
        (assistant(None, refusal="No."), ["No."]),
        (
            {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {"x": 1}}}]},
            ["f", "1"],
        ),
    ],
)
def test_only_what_the_policy_wrote_is_its_own(item, said):
    completion, pieces = render_completion([assistant("Start."), item])
    own = [completion[start:end] for _, _, by_policy, start, end, _, _ in pieces if by_policy]
    assert list(filter(None, own)) == ["Start.", *said]
