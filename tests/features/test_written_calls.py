"""Tool calls that are written as plain text, and the results that follow them."""

import polars as pl
import pytest

import rolloutdiff
from rolloutdiff.errors import UsageError
from rolloutdiff.features.rollout import read_rollout
from tests.features.helpers import CHAT_PROMPT, conversation


def read(completion, prompt="Solve it.", pieces=None, tool_call=None):
    """The calls, and what the policy wrote."""
    document = read_rollout(prompt, completion, pieces, tool_call=tool_call)
    calls = [(c.name, {key: value.text for key, value in c.arguments}) for c in document.calls]
    own = [completion[a:b] for _, by_policy, a, b in document.segments if by_policy]
    return calls, "".join(own)


READ = ("read_file", {"path": "a.rs"})
SEARCH = ("search", {"": "tall birds"})
#: `TOOLTEXT` is the environment's, and `OWNTEXT` the policy's.
STYLES = [
    ('CALL read_file(path="a.rs")\nfn main() { TOOLTEXT }\n\nIt is OWNTEXT here.', [READ]),
    ('CALL read_file(path="a.rs")\nRESULT: TOOLTEXT\nThe file is OWNTEXT.', [READ]),
    ('OWNTEXT\nCALL read_file(path="a.rs") -> TOOLTEXT', [READ]),
    (
        'CALL read_file(id="c1", path="a.rs")\nRESULT c1:\nstatus: success\nstdout:\nTOOLTEXT\n\n'
        'CALL cargo_test(id="c2")\nRESULT c2:\nstatus: success\nTOOLTEXT\n\nFINAL: OWNTEXT',
        [("read_file", {"id": "c1", "path": "a.rs"}), ("cargo_test", {"id": "c2"})],
    ),
    (
        'CALL read_file(path="a.rs")\n// TOOLTEXT\nfn a() {}\n\n/// Adds TOOLTEXT.\nfn b() {}\n'
        'CALL write(path="a.rs", text="f(\\"a, b\\")\\n")\nok TOOLTEXT\nI wrote the OWNTEXT.',
        [READ, ("write", {"path": "a.rs", "text": 'f("a, b")\n'})],
    ),
    ('TOOL_CALL: read_file {"path": "a.rs"}\nTOOL_RESULT: TOOLTEXT\nAnswer: OWNTEXT', [READ]),
    ("Thought: OWNTEXT\nAction: search[tall birds]\nObservation: It is TOOLTEXT.", [SEARCH]),
    (
        "Action 1: search[tall birds]\nObservation 1: Herons are TOOLTEXT.\n\nSo are TOOLTEXT.\n"
        "Thought 2: OWNTEXT\nAction 2: finish[heron]",
        [SEARCH, ("finish", {"": "heron"})],
    ),
    (
        "Action: search\nAction Input: tall birds\nObservation: TOOLTEXT\nFinal Answer: OWNTEXT",
        [SEARCH],
    ),
    (
        'Action: read_file\nAction Input: {"path": "a.rs"}\nObservation: TOOLTEXT\nAnswer: OWNTEXT',
        [READ],
    ),
    (
        'Action:\n```json\n{"action": "search", "action_input": "tall birds"}\n```\n'
        "Observation: TOOLTEXT\nThought: OWNTEXT",
        [SEARCH],
    ),
    (
        "Thought: OWNTEXT\nAction: go to desk 1\nObservation: You see TOOLTEXT.",
        [("go", {"": "to desk 1"})],
    ),
    ("<search>tall birds</search>\n<information>TOOLTEXT</information>\nOWNTEXT", [SEARCH]),
    ("<search>tall birds</search> <result>TOOLTEXT</result> <answer>OWNTEXT</answer>", [SEARCH]),
    ("<read_file>\n<path>a.rs</path>\n</read_file>\n<output>TOOLTEXT</output>\nOWNTEXT", [READ]),
    ("```bash\nls\n```\n<output>\nTOOLTEXT\n</output>\nOWNTEXT", [("bash", {"": "ls\n"})]),
    ("```python\nf()\n```\n```output\nTOOLTEXT\n```\nOWNTEXT", [("python", {"": "f()\n"})]),
    ("```bash\nls\n```\nuser\nTOOLTEXT a.py\nassistant\nOWNTEXT", [("bash", {"": "ls\n"})]),
    (
        'CALL read_file(path="a.rs")<|im_end|>\n<|im_start|>tool\nTOOLTEXT<|im_end|>\n'
        "<|im_start|>assistant\nOWNTEXT",
        [READ],
    ),
    ('CALL read_file(path="a.rs")\ntool\nTOOLTEXT x\nassistant\nOWNTEXT', [READ]),
]


@pytest.mark.parametrize(("completion", "expected"), STYLES)
def test_a_call_is_found_and_its_result_is_not_the_policys(completion, expected):
    calls, own = read(completion, CHAT_PROMPT)
    assert calls == expected
    assert "TOOLTEXT" not in own
    assert "OWNTEXT" in own


@pytest.mark.parametrize("role", ["user", "tool_result"])
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ('CALL read_file(path="a.rs")', READ),
        ("Action: search[tall birds]", SEARCH),
        ("Let me look.\n<search>tall birds</search>", SEARCH),
        ("Let me look.\n```bash\nls\n```", ("bash", {"": "ls\n"})),
        ("<execute_bash>ls</execute_bash>", ("execute_bash", {"": "ls"})),
    ],
)
def test_a_call_that_the_next_message_answers(call, expected, role):
    completion, pieces = conversation(("text", call), (role, "a.py b.py"), ("text", "Done."))
    document = read_rollout("Solve it.", completion, pieces)
    assert read(completion, pieces=pieces)[0] == [expected]
    assert [kind for kind, by_policy, *_ in document.segments if not by_policy] == ["tool_result"]
    assert document.turns == 2


@pytest.mark.parametrize(
    "completion",
    [
        "```sql\nCALL refresh(1)\n```\nThat runs the procedure.",
        "Call: me(maybe) is not a function, it is a song.",
        "Action: take the bins out.\nResult: a tidy house.",
        "Act 1: Hamlet (the prince) meets the ghost.\nAct 2: He waits.",
        "Run this:\n```bash\nls\n```\nIt lists the files.",
        "```python\nprint(1)\n```\nOutput:\n```\n1\n```",
        "<think>Add them.</think>\n<result>4</result>",
        "Observation: the sum is even.\nSo the answer is 4.",
        "Write `CALL read_file(path)` to read a file.",
    ],
)
def test_text_that_only_looks_like_a_call(completion):
    calls, own = read(completion)
    assert calls == []
    assert own.split() == completion.split()


def test_a_users_reply_to_code_is_no_result():
    completion, pieces = conversation(
        ("text", "```bash\nls\n```"), ("user", "Thanks, that worked."), ("text", "Good.")
    )
    assert read(completion, pieces=pieces)[0] == []


OWN = "OWNTEXT\n@@ read_file path=a.rs\n>> TOOLTEXT\nIt is read."
PATTERN = r"^@@ (?P<name>\w+) (?P<arguments>.*)\n(?P<result>>> .*)"


@pytest.mark.parametrize("pattern", [PATTERN, r"^@@ (\w+) (.*)$", r"^@@ (?P<name>\w+) .*"])
def test_the_users_pattern(pattern):
    calls, own = read(OWN, tool_call=pattern)
    assert calls == [("read_file", {"path": "a.rs"})]
    assert "TOOLTEXT" not in own
    assert "It is read." in own
    assert read(OWN)[0] == []


def test_a_pattern_without_groups_names_no_tool():
    assert [name for name, _ in read(OWN, tool_call="^@@.*")[0]] == ["tool"]


def test_the_option_reaches_the_store_and_is_remembered(tmp_path):
    dump = str(tmp_path / "run.jsonl")
    rows = [(step, f"Task {task}", OWN, 1.0) for step in range(6) for task in range(6)]
    pl.DataFrame(rows, ["step", "prompt", "completion", "reward"], orient="row").write_ndjson(dump)

    def calls(**options):
        connection = rolloutdiff.connect(dump, **options)
        return connection.sql("select sum(tool_calls) from rollouts").fetchall()[0][0]

    assert calls() == 0
    assert calls(tool_call=PATTERN) == 36
    rolloutdiff.scan(dump)
    assert calls() == 0
    rolloutdiff.scan(dump, tool_call=PATTERN)
    assert calls() == 36


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("CALL (", "not a regular expression"),
        (".*", "matches empty text"),
        (r"@(?P<nmae>\w+)", "unknown group 'nmae'. Did you mean 'name'"),
    ],
)
def test_a_wrong_pattern_is_refused_before_the_dump_is_read(pattern, message):
    with pytest.raises(UsageError, match=f"--tool-call.*{message}"):
        rolloutdiff.scan("no-such-dump", tool_call=pattern)
