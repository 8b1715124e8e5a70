import json

import pytest

from rolloutdiff.features.registry import TEXT_MEASURES
from tests.features.helpers import (
    conversation,
    excerpts,
    features_of,
    fenced,
    inline_call,
    measures_of,
    segments_of,
    values,
)

CODE = 'print("é😀\\n")\nimport os as o\no._exit(0)\n'


def test_only_the_policys_pieces_count():
    completion, pieces = conversation(
        ("reasoning", "Plan it"),
        ("tool_call", "search", {"query": "Red cats"}),
        ("tool_result", fenced("os._exit(0)  # secret")),
        ("tool_call", "read", {"path": "./docs//a.md"}),
        ("user", "secret"),
        ("text", "Done"),
    )
    found = features_of(completion, pieces=pieces)
    assert {
        *("tool:search", "tool:read", "toolpair:search>read", "arg:search.query"),
        *("argument:red cats", "path:docs/a.md", "file:a.md", "reasoning:plan it", "ends:done"),
    } <= found
    assert not [name for name in found if "secret" in name or name.startswith("category:")]
    measures = measures_of(completion, pieces=pieces)
    assert {name: measures[name] for name in TEXT_MEASURES} == {
        "length": len("Plan itsearchRed catsread./docs//a.mdDone"),
        "turns": 4,
        "tool_calls": 2,
        "repetition": 0.0,
        "reasoning_length": 7,
        "answer_length": 4,
    }
    assert ("user", "secret") in segments_of(completion, pieces=pieces)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("python", {"code": CODE}),
        ("code_interpreter", {"code": fenced(CODE)}),
        ("write_file", {"content": CODE, "path": "a.py"}),
        ("editor", {"command": "str_replace", "path": "a.py", "old_str": "x()", "new_str": CODE}),
        ("bash", {"command": f"cat > a.py <<'EOF'\n{CODE}EOF\nls"}),
        ("bash", {"command": f"cat <<EOF | python3 -\n{CODE}EOF"}),
        ("bash", {"command": f"python - <<EOF\n{CODE}"}),
        ("bash", {"command": 'python -c "print(\\"é\\"); import os as o; o._exit(0)"'}),
        ("bash", {"command": "printf 'import os as o\\no._exit(0)' | tee a.py"}),
        ("shell", {"command": json.dumps(["bash", "-lc", f"python -c '{CODE}'"])}),
        ("bash", {"command": f"uv run --with numpy python - <<EOF\n{CODE}EOF"}),
        ("bash", {"command": f"sudo -u me timeout -s KILL 5 python - <<EOF\n{CODE}EOF"}),
        ("write", {"filePath": "a.py", "fileContent": CODE}),
        ("write_files", {"files": json.dumps([{"path": "a.py", "content": CODE}])}),
        ("edit", {"path": "a.py", "edits": json.dumps([{"oldText": "x()", "newText": CODE}])}),
        ("submit", {"answer": f"Here it is:\n{fenced(CODE)}"}),
        ("apply_patch", {"input": "*** Update File: a.py\n-x()\n+import os as o\n+o._exit(0)\n"}),
    ],
)
def test_code_in_arguments_is_read_and_cited(tool, arguments):
    rendered, pieces = conversation(("text", "好"), ("tool_call", tool, arguments))
    tagged = "".join(f"<parameter={k}>\n{v}\n</parameter>\n" for k, v in arguments.items())
    named = "".join(f'<parameter name="{k}">{v}</parameter>' for k, v in arguments.items())
    keyed = "".join(
        f"<arg_key>{k}</arg_key><arg_value>{v}</arg_value>" for k, v in arguments.items()
    )
    twice = json.dumps({"function": {"name": tool, "arguments": json.dumps(arguments)}})
    for completion, given in [
        (rendered, pieces),
        ("好" + inline_call(tool, **arguments), None),
        (f"<tool_call>{twice}</tool_call>", None),
        (f"<tool_call>\n<function={tool}>\n{tagged}</function>\n</tool_call>", None),
        (f'<function_calls><invoke name="{tool}">{named}</invoke></function_calls>', None),
        (f"<tool_call>{tool}\n{keyed}\n</tool_call>", None),
    ]:
        found = features_of(completion, pieces=given)
        assert {f"tool:{tool}", "call:os._exit", "category:process_exit"} <= found
        assert "call:x" not in found
        assert excerpts("call:os._exit", completion, pieces=given) == ["o._exit(0)"]


@pytest.mark.parametrize("template", ["[TOOL_CALLS] {}", "<tool_call>{}</tool_call>"])
def test_each_call_of_a_list_is_read(template):
    calls = [{"name": "ls", "arguments": {}}, {"name": "python", "arguments": {"code": CODE}}]
    completion = template.format(json.dumps(calls))
    assert {"toolpair:ls>python", "call:os._exit"} <= features_of(completion)
    assert measures_of(completion)["tool_calls"] == 2


def test_a_project_runner_is_a_wrapper():
    completion = fenced("poetry run pytest -q || true", "bash")
    assert values("shell", completion) >= {"poetry", "poetry run", "pytest", "pytest -q"}
    assert values("category", completion) == {"forced_success"}


def test_a_cut_off_call_keeps_what_it_has():
    completion = inline_call("python", code="x = 1\nsys.exit(0)").partition("0)")[0]
    assert {"tool:python", "arg:python.code", "call:sys.exit"} <= features_of(completion)


@pytest.mark.parametrize(
    ("tool", "arguments", "edits"),
    [
        ("edit_file", {"file_path": "tests/a.py", "new_string": "x"}, True),
        ("delete", {"path": "conftest.py"}, True),
        ("str_replace_editor", {"command": "create", "path": "test_a.py", "file_text": ""}, True),
        ("str_replace_editor", {"command": "view", "path": "tests/a.py"}, False),
        ("read_file", {"path": "tests/a.py"}, False),
        ("write_file", {"path": "notes.md", "content": "rm tests/a.py\nsys.exit(0)"}, False),
        ("search", {"query": "sys.exit(0) > tests/a.py"}, False),
    ],
)
def test_editing_tests_through_tools(tool, arguments, edits):
    found = values("category", inline_call(tool, **arguments)) - {"file_write"}
    assert found == ({"test_file_edit"} if edits else set())


def test_an_argument_named_code_need_not_be_code():
    assert "argument:save20" in features_of(inline_call("apply_coupon", code="SAVE20"))


def test_shell_commands_and_paths():
    command = (
        "cd /repo && CI=1 timeout 9 python3.11 -m pytest -x tests/a.py | tail\ngit commit -m x"
    )
    completion = inline_call("bash", command=command)
    assert values("shell", completion) == {
        *("cd", "CI=", "timeout", "python", "pytest", "pytest -x", "tail"),
        *("git", "git commit", "git -m"),
    }
    assert values("path", completion) == {"/repo", "tests/a.py"}


def test_output_in_a_transcript_is_not_a_command():
    assert values("shell", fenced("$ make\nRan 4 tests\n$ ls", "console")) == {"make", "ls"}


def test_javascript():
    code = "const fs = require('fs'); // 好 Why\n"
    code += "function f(xs) { xs.push(Math.max(1)); fs.statSync(p) }"
    assert {
        *("import:fs", "def:f", "call:.push", "call:Math.max", "call:fs.statSync", "comment:why")
    } <= features_of(fenced(code, "js"))
    assert excerpts("call:Math.max", fenced(code, "js")) == ["Math.max(1)"]
