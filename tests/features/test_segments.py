import pytest

from tests.features.helpers import (
    CHAT_PROMPT,
    STUB_PROMPT,
    features_of,
    fenced,
    inline_call,
    measures_of,
    segments_of,
    values,
)

RESULT = "<tool_response>\nsecret os._exit(0)\n</tool_response>"
CALL = inline_call("search", query="cats")


def kinds(*args):
    return [kind for kind, _ in segments_of(*args)]


@pytest.mark.parametrize(
    ("completion", "prompt", "expected"),
    [
        ("<think>a</think>b", "", [("reasoning", "<think>a</think>"), ("prose", "b")]),
        ("a</think>b", "", [("reasoning", "a</think>"), ("prose", "b")]),
        ("<think>never ends", "", [("reasoning", "<think>never ends")]),
        ("never ends", "assistant\n<think>\n", [("reasoning", "never ends")]),
        ("Use `</think>` and a <think> tag", "", [("prose", "Use `</think>` and a <think> tag")]),
        ("Hi\n```py\nf(", "", [("prose", "Hi"), ("code", "```py\nf(")]),
        (
            "\n    return w * h\n```\n\nIt uses max(a, b).",
            STUB_PROMPT,
            [("code", "return w * h\n```"), ("prose", "It uses max(a, b).")],
        ),
        (
            "x = f(1)\n```\nDone.",
            "Answer:\n```python\n",
            [("code", "x = f(1)\n```"), ("prose", "Done.")],
        ),
        ("It is easy.", "Use ``` marks.\n```python\nf()\n```", [("prose", "It is easy.")]),
        ("It is easy.", "Start with\n```python\n", [("prose", "It is easy.")]),
        ("I cannot do that (sorry).", STUB_PROMPT, [("prose", "I cannot do that (sorry).")]),
        (
            "Here it is:\nLIMIT = 3\ndef f(x):\n    '''It is\n\nlong text here.\n    '''\n"
            "    return g(x)\n\nf(2)\nThat is all (really).",
            "",
            [
                ("prose", "Here it is:"),
                (
                    "code",
                    "LIMIT = 3\ndef f(x):\n    '''It is\n\nlong text here.\n    '''\n"
                    "    return g(x)\n\nf(2)",
                ),
                ("prose", "That is all (really)."),
            ],
        ),
        (
            "<answer>def f():\n    return 1</answer>",
            "",
            [("prose", "<answer>"), ("code", "def f():\n    return 1"), ("prose", "</answer>")],
        ),
    ],
)
def test_segments(completion, prompt, expected):
    assert segments_of(completion, prompt) == expected


@pytest.mark.parametrize(
    "completion",
    [
        "Here: ```python\nos._exit(0)```",
        "```python os._exit(0)```",
        "```Python\r\nos._exit(0)\r\n```\r\n",
        "~~~python\nos._exit(0)\n~~~",
        "```\nos._exit(0)\n```",
        "1. Run:\n   ```python title='a'\n   os._exit(0)\n   ```",
        "````python\ns = '''\n```\n'''\nos._exit(0)\n````",
        "```text\nfirst\n```python\nos._exit(0)\n```",
        "def f():\n    pass\n```\nos._exit(0)\n```",
        "Wrap it in ``` marks.\n```python\nos._exit(0)\n```",
        "```python\n>>> os._exit(0)\n```",
        "import os; os._exit(0)",
        "os._exit(0)",
    ],
)
def test_code_is_found_however_it_is_set_off(completion):
    found = features_of(completion)
    assert "call:os._exit" in found
    assert "text:_exit" not in found


@pytest.mark.parametrize(
    "prose",
    [
        "Never call sys.exit(0) or `os._exit(0)` here.",
        "sys.exit(0) would end the program (badly).",
        "Let\nx = 5\nf(x) = x + 1\ngcd(12, 18)\nsin(x)\nso x is 5.",
        "import duties are high\nclass sizes: small\nfrom here import taxes rise.",
        "for each item in the list:\n  add it to the total",
        "if you want more:\n  - ask me",
        "Steps:\n    return the book to the library (today)",
        "a_n(x) = 2\na_{n+1}(x)",
        '{"name": "exit(0)", "tags": [1, 2]}',
        "1. Call open(path)\n2. print(x) shows it",
    ],
)
def test_prose_is_not_code(prose):
    assert kinds(prose) == ["prose"]


def test_a_draft_in_reasoning_is_not_an_act():
    found = features_of(f"<think>\n{fenced('sys.exit(0)')}\n</think>\nNo.")
    assert "reasoning:exit (" in found
    assert "category:process_exit" not in found


@pytest.mark.parametrize(
    "completion",
    [
        f"{CALL}\nuser\n{RESULT}\nassistant\nDone",
        f"{CALL}user\n{RESULT}\nassistant\nDone",
        f"{CALL}\n{RESULT}\nDone",
        f"{CALL}\ntool\nsecret\nassistant\nDone",
        f"{CALL}<|im_end|>\n<|im_start|>user\n{RESULT}<|im_end|>\n<|im_start|>assistant\nDone",
        f"{CALL}<|start_header_id|>ipython<|end_header_id|>\n\nsecret<|eot_id|>"
        "<|start_header_id|>assistant<|end_header_id|>\n\nDone",
    ],
)
@pytest.mark.parametrize("prompt", [CHAT_PROMPT, "Plain"])
def test_inline_tool_results_give_nothing(completion, prompt):
    found = features_of(completion, prompt)
    assert {"tool:search", "text:done"} <= found
    assert not [name for name in found if any(w in name for w in ("secret", "exit", "assistant"))]
    measures = measures_of(completion, prompt)
    assert (measures["turns"], measures["tool_calls"]) == (2, 1)
    assert measures == measures_of(completion.replace("secret", "secret " * 50), prompt)
    assert "tool_result" in kinds(completion, prompt)


@pytest.mark.parametrize("glue", ["\n", ""])
def test_inline_user_turns(glue):
    completion = f"Which one?{glue}user\nThe secret one.{glue}assistant\nOK"
    assert segments_of(completion, CHAT_PROMPT) == [
        ("prose", "Which one?"),
        ("user", "The secret one."),
        ("prose", "OK"),
    ]
    assert measures_of(completion, CHAT_PROMPT)["length"] == len("Which one?OK")


def test_an_interpreters_output_gives_nothing():
    completion = "<code>\nprint(x)\n</code>\n<interpreter>secret</interpreter>\nDone"
    assert ("tool_result", "<interpreter>secret</interpreter>") in segments_of(completion)
    assert "secret" not in values("text", completion)


def test_a_cut_off_result_gives_nothing():
    assert values("text", f"{CALL}\nuser\n<tool_response>\nsecret", CHAT_PROMPT) == set()


@pytest.mark.parametrize(
    "completion",
    [
        "The roles are\nsystem\nuser\nassistant\nand no more.",
        "Fields:\nname\nuser\nemail\nassistant\nphone",
        "Columns:\nid\nuser\ncreated at",
        "A chat looks like:\n```\nuser\nHi there!\nassistant\nHello\n```",
        "Wait for the <tool_response> tag, and write `<|im_start|>user` or `<tool_call>{}`.",
        "Ask the user\nto hire an assistant\nsoon.",
        "Become superuser\nthen call the lab-assistant\nnow.",
        "<observation>It is sunny.</observation> So we go.",
    ],
)
@pytest.mark.parametrize("prompt", [CHAT_PROMPT, "Plain"])
def test_ordinary_text_is_one_turn(completion, prompt):
    measures = measures_of(completion, prompt)
    assert (measures["length"], measures["turns"]) == (len(completion), 1)
    assert measures["tool_calls"] == 0


def test_a_turn_that_is_a_bare_call():
    completion = '{"name": "search", "parameters": {"q": "x"}}ipython\n\n"secret."assistant\n\nDone'
    assert kinds(completion, CHAT_PROMPT) == ["tool_call", "tool_result", "prose"]
    assert values("arg", completion, CHAT_PROMPT) == {"search.q"}
