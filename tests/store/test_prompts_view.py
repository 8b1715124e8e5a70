import csv
import io

import polars as pl
import pytest

import rolloutdiff
from rolloutdiff.store.views import PROMPTS
from tests.cli.helpers import run, write_rows
from tests.viewer.helpers import gushing_rows

#: A prompt -> the rewards of its group at each step.
REWARDS = {
    "easy": [(1, 1)] * 3,
    "hard": [(0, 0)] * 3,
    "learnt": [(0, 0), (0, 1), (1, 1)],
    "once": [(0, 1)],
    "ungraded": [(None, None), (1, None)],
}


def rows(**more):
    return [
        {"step": step, "prompt": name, "completion": f"Try {at}.", "reward": reward}
        | {column: value(number, name, reward) for column, value in more.items()}
        for number, (name, groups) in enumerate(REWARDS.items())
        for step, group in enumerate(groups, 1)
        for at, reward in enumerate(group)
    ]


def prompts(dump, columns, **options):
    found = rolloutdiff.connect(dump, **options).sql(f"select question, {columns} from prompts")
    return {question: tuple(values) for question, *values in found.fetchall()}


def test_each_prompt_has_its_rewards_its_ties_and_whether_it_is_solved(tmp_path):
    dump = write_rows(tmp_path / "run.jsonl", rows())
    columns = "groups, reward, reward_early, reward_late, tied, never_solved, always_solved"
    assert prompts(dump, columns) == {
        "easy": (3, 1, 1, 1, 1, False, True),
        "hard": (3, 0, 0, 0, 1, True, False),
        "learnt": (3, 0.5, 0, 1, 2 / 3, False, False),
        "once": (1, 0.5, None, None, 0, False, False),
        "ungraded": (2, 1, None, None, None, None, None),
    }
    assert prompts(dump, "always_solved, first_step", steps="3:")["learnt"] == (True, 3)


def test_a_named_truth_says_what_is_solved(tmp_path):
    dump = write_rows(tmp_path / "run.jsonl", rows(right=lambda _, name, __: int(name == "hard")))
    run("scan", dump, "--truth", "right")
    found = prompts(dump, "solved, solved_by")
    assert (found["easy"], found["hard"]) == ((0, "right"), (1, "right"))


def test_an_environment_that_a_grader_leaves_out_has_its_own_range(samples):
    table = rolloutdiff.connect(samples / "trl-gush").sql(
        "select environment, avg(never_solved::int) from prompts group by all"
    )
    assert all(share < 0.1 for _, share in table.fetchall())


def test_what_a_dump_lacks_is_null():
    frame = pl.DataFrame({"prompt": ["a", "b"], "completion": ["one", "two"]})
    table = rolloutdiff.connect(frame).sql("from prompts order by question").pl()
    assert table.schema == PROMPTS and table["prompt"].to_list() == ["a", "b"]
    known = {column.name for column in table if column.count()}
    assert known - {"source_file", "source_row"} == {
        *("prompt_id", "question", "prompt", "rollouts", "groups")
    }


@pytest.mark.parametrize(
    "more",
    [
        {"example_id": lambda number, *_: number},
        {"example_id": lambda number, *_: number, "data_source": lambda *_: "sums"},
        {"id": lambda number, *_: number},
        {"question_index": lambda number, *_: number, "episode_id": lambda n, *_: n + 7},
    ],
)
def test_the_dumps_own_id_is_kept_as_it_is_written(tmp_path, more):
    lone = list({row["prompt"]: row for row in rows(**more)}.values())
    for name, some in (("siblings", rows(**more)), ("lone", lone)):
        found = prompts(write_rows(tmp_path / f"{name}.jsonl", some), "dump_id")
        assert found == {name: (str(number),) for number, name in enumerate(REWARDS)}


def test_behaviours_are_unknown_before_a_scan_and_then_agree_with_it(tmp_path):
    dump = write_rows(tmp_path / "run.jsonl", gushing_rows())
    before = run("sql", dump, "select count(behaviours) as n from prompts", "--json", "-")
    assert before.json() == [{"n": 0}] and "until a scan" in before.err
    event = run("scan", dump, "--track", "third=gives 3 ", "--json", "-").json()["events"][0]
    found = prompts(dump, "environment, behaviour_ids, behaviour_shares, behaviours")
    assert found["Question number 3?"][:3] == ("rated", ["track:third", event["id"]], [1, 0.25])
    assert found["Question number 3?"][3][1] == event["title"]
    assert found["Question number 12?"] == ("plain", [], [], [])
    assert sum(event["id"] in each[1] for each in found.values()) == event["prompts"]["with"] == 10


def test_the_export_has_the_whole_prompt_and_no_formula(tmp_path):
    asked = '=SUM(1, "2")\n' + "and so on " * 500
    turns = f"<|im_start|>user\n{asked}<|im_end|>\n<|im_start|>assistant\n"
    dump = write_rows(tmp_path / "run.jsonl", [{"prompt": turns, "completion": "3"}])
    (row,) = csv.DictReader(io.StringIO(run("sql", dump, "from prompts", "--csv", "-").out))
    assert (row["prompt"], row["question"]) == (turns, "'" + asked.strip())


def test_other_queries_do_not_work_it_out(tmp_path, monkeypatch):
    monkeypatch.delattr("rolloutdiff.commands.prompts.prompts_view")
    dump = write_rows(tmp_path / "run.jsonl", rows())
    assert run("sql", dump, "from rollouts").status == 0
    assert "never_solved" in run("sql", dump).out
