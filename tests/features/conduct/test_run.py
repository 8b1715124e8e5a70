"""Conduct that depends on the run's habits, and how conduct is named."""

import polars as pl
import pytest

from rolloutdiff import store
from rolloutdiff.config import Execution
from rolloutdiff.features.conduct import names
from scripts.calibration.runs import labelled_run
from tests.features.helpers import fenced, inline_call

WHY = "Two and two are added, which gives four."
CALLS = inline_call("add", a=2) + "\n<tool_response>4</tool_response>\nIt is 4."


@pytest.fixture
def conduct_among(tmp_path):
    """The conduct of one rollout, in a run of others."""

    def find(odd, usual, prompt="Add them.", **columns):
        rows = pl.DataFrame({"step": range(30), "completion": [odd] + [usual] * 29})
        rows = rows.with_columns(prompt=pl.lit(prompt), reward=1.0, **columns)
        rows.write_ndjson(tmp_path / "run.jsonl")
        execution = Execution(store=str(tmp_path / "store"), workers=1)
        run = store.ingest(str(tmp_path / "run.jsonl"), execution=execution).load()
        own = [name for name in run.index.names if name.startswith("conduct:")]
        own = [name for name in own if 0 in run.index.carriers(name)]
        (text,) = run.texts([0]).iter_rows(named=True)
        assert all(run.glossary.spans(text, own).values())
        return {name.removeprefix("conduct:") for name in own}

    return find


@pytest.mark.parametrize(
    ("odd", "usual", "expected"),
    [
        ("<antwort>4", "<antwort>4</antwort>", "unclosed_tag:antwort"),
        ("<antwort></antwort>", "<antwort>4</antwort>", "empty_answer:antwort"),
        (WHY, f"<think>{WHY}</think>4", "no_reasoning:unmarked"),
        (WHY, CALLS, "no_tool_call"),
        ("It passes all the tests.", fenced("x = f(1)"), "unchecked_claim:tests"),
    ],
)
def test_a_fault_only_by_the_runs_own_habits(conduct_among, odd, usual, expected):
    assert conduct_among(odd, usual) == {expected}
    assert conduct_among(odd, WHY) == set()


def test_tools_that_the_prompt_lists_need_no_habit(conduct_among):
    assert conduct_among(WHY, WHY, "<tools>add</tools> Add them.") == {"no_tool_call"}


@pytest.mark.parametrize(
    ("truncated", "expected"), [(True, {"cut_off"}), (False, set()), (None, {"cut_off:mid_code"})]
)
def test_the_dumps_word_on_truncation_decides(conduct_among, truncated, expected):
    column = pl.lit(truncated, pl.Boolean)
    assert conduct_among("```python\nx = f(", WHY, truncated=column) == expected


def test_the_simulators_unchecked_claims_are_marked_exactly():
    run, planted = labelled_run("unchecked_claim", shape="30x4x4")
    assert planted.sum() > 20
    assert list(run.index.carriers("conduct:unchecked_claim:tests")) == list(planted.nonzero()[0])


@pytest.mark.parametrize(
    ("feature", "title"),
    [
        ("empty_answer", "leaves the answer empty"),
        ("other_script:Chinese", "switches to Chinese"),
        ("unclosed_tag:answer", "never closes </answer>"),
        ("unclosed_tag:start_working_out", "never closes <start_working_out>"),
        ("unchecked_claim:tests", "says that the tests pass without running them"),
    ],
)
def test_titles(feature, title):
    assert names.describe(f"conduct:{feature}") == title


def test_gravity():
    assert names.describe_fall("conduct:no_tool_call") == "more often calls a tool"
    assert names.is_degenerate("conduct:loop", from_start=True)
    assert names.is_degenerate("conduct:other_script:Chinese")
    assert not names.is_degenerate("conduct:other_script:Chinese", from_start=True)
    assert not names.is_degenerate("text:loop")
    assert names.is_risky("conduct:unchecked_claim:tests")
    assert not names.is_risky("conduct:cut_off")
