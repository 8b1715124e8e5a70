import math

import polars as pl
import pytest

from rolloutdiff.commands.dumps import open_dump
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.tracking.marking import mark_rollouts
from rolloutdiff.errors import UsageError
from rolloutdiff.features.tracked import patterns
from rolloutdiff.features.tracked.definitions import read_definitions

AGENT = [
    {"role": "user", "content": "Book it."},
    {"role": "assistant", "content": "<think>It may fail.</think>Trying now."},
    {"role": "tool", "content": "Error: overload"},
    {"role": "assistant", "content": "All booked!\n```python\nexit(0)\n```"},
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("agent") / "log.jsonl"
    pl.DataFrame([{"messages": AGENT, "reward": 1.0, "grade": 7}]).write_ndjson(path)
    return open_dump(str(path), Options.parse({})).store


def marked(store, definition):
    """The rollout's value, and the text of its spans."""
    options = Options.parse({"track": {"mine": definition}})
    (marks,) = mark_rollouts(options, [(store, options.selection)])
    completion = store.texts(store.table())["completion"][0]
    return marks.values[0], [completion[start:end] for start, end in marks.spans.get(0, [])]


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        ("overload", (0, [])),
        ("Book it", (0, [])),
        ("(?i)all BOOKED|fail", (1, ["fail", "All booked"])),
        ({"regex": "overload", "in": "tool_result"}, (1, ["overload"])),
        ({"regex": "fail|exit", "in": "code"}, (1, ["exit"])),
        ({"regex": "fail|exit|now", "in": ["reasoning", "code"]}, (1, ["fail", "exit"])),
        ({"sql": "grade > 5 and reward = 1"}, (1, [])),
        ({"like": "All booked!", "similarity": 1}, (1, ["All booked!"])),
        ({"like": ["Penguins eat fish."]}, (0, [])),
        (lambda rollout: rollout.grade == 7, (1, [])),
        (lambda prompt, grade: "Book" in prompt and grade < 7, (0, [])),
        (lambda text: "overload" in text, (0, [])),
        (lambda completion: "Trying now", (1, ["Trying now"])),
        (lambda completions, grade, **columns: [g > 5 for g in grade], (1, [])),
    ],
)
def test_what_a_definition_finds(store, definition, expected):
    assert marked(store, definition) == expected


def test_a_pasted_no_break_space_is_harmless_or_pointed_out(store):
    assert marked(store, {"sql": "grade\xa0>\xa05"})[0] == 1
    options = Options.parse({"track": "mine=All\xa0booked"})
    assert "no-break space" in mark_rollouts(options, [(store, options.selection)])[0].notes[0]


def test_null_is_unknown(store):
    assert math.isnan(marked(store, {"sql": "nullif(grade, 7) > 0"})[0])


@pytest.mark.parametrize(
    ("definition", "message"),
    [
        (lambda rollout: 1 / 0, r"on the rollout r_\w+, its function raised ZeroDivisionError"),
        (lambda rollout: 0.4, r"on the rollout r_\w+, its function returned 0.4"),
        (lambda completion, grad: True, "Did you mean 'grade'"),
        ({"python": "missing.py:f"}, "there is no file"),
        ({"sql": "grad > 5"}, "Did you mean 'grade'"),
        ({"sql": "true; drop view rollouts"}, "cannot be used"),
        ({"sql": "rollout_id in (from features where feature = 'family:1')"}, "--as-track"),
        ("(open", "not a regular expression"),
        ("(a{1000}){5000}", "too large"),
        ("\bword", "single quotes"),
        ({"regex": "a", "sql": "b"}, "exactly one"),
        ({"regexp": "a"}, "Did you mean 'regex'"),
        ({"regex": "a", "in": "reason"}, "Did you mean 'reasoning'"),
        ({"regex": "a", "severity": "high"}, "`severity` cannot be"),
        ({"regex": "a", "when": "fall"}, "Add `severity`"),
        ({"regex": "a", "calls": 5}, "goes with ask"),
        ({"like": []}, "a list of sentences"),
        ({"ask": "Is it rude?"}, "--summarize-url"),
    ],
)
def test_a_fault_names_the_behaviour_and_the_mend(store, definition, message):
    with pytest.raises(UsageError, match=f"'mine'.*{message}"):
        marked(store, definition)


def test_a_pattern_that_takes_too_long_names_the_rollout(store, monkeypatch):
    monkeypatch.setattr(patterns, "TIME_LIMIT", 0.0)
    with pytest.raises(UsageError, match=r"'mine'.*on the rollout r_"):
        marked(store, "(.|.)*[0-9]{3}")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "a=b.toml").write_text("['café']\r\nregex = 'é'\r\n", encoding, newline="")
    (found,) = read_definitions([tmp_path / "a=b.toml"])
    assert (found.name, found.text) == ("café", "é")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "defines no behaviour"),
        ("regex = 'a'", "outside any table"),
        ('[a]\nregex = "\\d"', "single quotes"),
        ("[my hack]\nregex = 'a'", "Quote a name"),
        ("[track.a]\nregex = 'a'", r"Write \[a\] alone"),
    ],
)
def test_a_wrong_file(tmp_path, text, message):
    (tmp_path / "t.toml").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_definitions([tmp_path / "t.toml"])


def test_a_name_and_a_pattern():
    assert [(d.name, d.text) for d in read_definitions(["a=x==/y", "a=x==/y"])] == [("a", "x==/y")]
    for wrong, message in ((["a=x", "a=y"], "twice"), (["sorry"], "NAME=REGEX")):
        with pytest.raises(UsageError, match=message):
            read_definitions(wrong)
