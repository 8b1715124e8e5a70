import re
import shlex
import tomllib
from html import unescape

import polars as pl
import pytest

from rolloutdiff.report.blocks import Quote
from rolloutdiff.viewer import selection
from rolloutdiff.viewer.query import Query
from rolloutdiff.viewer.selection import Selected
from tests.cli.helpers import run, write_rows
from tests.viewer.helpers import Viewer, agent_rows, call, gushing_rows

SAYS = pl.col("completion").str.contains("splendid")
STEP, REWARD = pl.col("step"), pl.col("reward")


@pytest.fixture(scope="module")
def rows(viewer):
    table = viewer.run.table
    return table.hstack(viewer.run.store.texts(table, "completion"))


@pytest.mark.parametrize(
    ("query", "condition"),
    [
        ({"steps": "7"}, STEP == 7),
        ({"steps": "6-7", "env": "plain"}, STEP.is_between(6, 7) & (pl.col("meta_env") == "plain")),
        (
            {"steps": "12:", "min_reward": "0.3", "max_reward": "1"},
            (STEP == 12) & REWARD.is_between(0.3, 1),
        ),
        ({"has": "text:splendid", "steps": ":8"}, SAYS & (STEP <= 8)),
        ({"has": "text:splendid", "steps": "8", "show": "without"}, ~SAYS & (STEP == 8)),
        ({"text": "(?i)SPLENDID$", "steps": "9"}, SAYS & (STEP == 9)),
        ({"text": "^Try 0", "has": "text:splendid", "show": "missed"}, SAYS & (REWARD > 1)),
        ({"text": "Question"}, pl.lit(False)),
    ],
)
def test_a_list_holds_exactly_the_rollouts_that_pass(viewer, rows, query, condition):
    assert viewer.listed(**query) == rows.filter(condition)["rollout_id"].to_list()


def test_a_list_is_sorted_across_its_pages(viewer, rows):
    reward = dict(rows.select("rollout_id", "reward").iter_rows())
    listed = [reward[each] for each in viewer.listed(steps="12", sort="-reward")]
    assert listed == sorted(rows.filter(step=12)["reward"], reverse=True)


def test_a_point_of_an_events_curve_leads_to_the_rollouts_with_it(viewer, rows):
    event = viewer.run.result.events[0]
    (point, *_) = [a for a in viewer.get("").addresses if event.id in a and "steps=9&" in a]
    page = viewer.follow(point)
    assert page.rollouts == rows.filter(SAYS, step=9)["rollout_id"].to_list()
    assert sum("splendid" in mark for mark in page.marks) == len(page.rollouts)


def test_every_link_of_the_overview_answers(viewer):
    addresses = {re.sub(r"steps=\d+", "steps=1", a) for a in viewer.get("").addresses}
    assert len(addresses) > 8
    for address in addresses:
        viewer.follow(address)


def test_a_pattern_gets_its_share_its_reward_and_a_definition_that_tracks_the_same(viewer, gushing):
    pattern = r"(?i)\bsplendid|it's"
    page = viewer.get("rollouts", text=pattern)
    assert "In 18% of all rollouts" in page.words  # 120 of 672
    assert "With it 120" in page.words and "favours this" in page.words
    flag, table = map(unescape, re.findall("<pre>(.*?)</pre>", page.source, re.DOTALL))
    assert tomllib.loads(table) == {"hunch": {"regex": pattern}}
    (tracked,) = run("scan", gushing, *shlex.split(flag), "--json", "-").json()["tracked"]
    assert tracked["carriers"] == 120


def lift(viewer, **query):
    return Selected(viewer.run, Query(**query)).reward().lift


def test_a_behaviour_and_a_pattern_are_measured_together(viewer):
    query = {"text": "^Try 0", "has": "text:splendid"}
    alone, both = viewer.get("rollouts", text="^Try 0"), viewer.get("rollouts", **query)
    assert "In 25% of all" in alone.words and "In 9% of all" in both.words  # 60 of 672
    curve = viewer.screen("rollouts", **query).head[0].chart.lines[0].curve
    assert curve.values == pytest.approx([0] * 6 + [10 / 56] * 6, abs=1e-4)
    assert lift(viewer, text="^Try 0") < 0.1
    assert lift(viewer, **query) == pytest.approx(1 - 1.6 / 3, abs=1e-3)


def test_an_environment_has_its_own_figures_and_says_that_it_is_alone(viewer):
    page = viewer.get("rollouts", text="^Try 0", env="plain")
    assert "Only env = plain" in page.words
    assert any("text=" in each and "env=" not in each for each in page.to("rollouts"))
    assert lift(viewer, text="^Try 0", env="plain") == pytest.approx(-0.2)
    assert lift(viewer, text="^Try 0", env="rated") > 0


def test_a_step_leads_to_its_groups_and_the_next_group_has_the_behaviour(viewer, rows):
    page = viewer.follow(viewer.get("rollouts", steps="9").key("g"))
    assert len(page.to("group")) == 14
    listed = viewer.get("groups", steps="9", has="text:splendid").to("group")
    wanted = rows.filter(SAYS, step=9)["group_id"].unique(maintain_order=True).to_list()
    assert [re.search(r"id=(\w+)", each)[1] for each in listed] == wanted
    assert [viewer.follow(each).key("]") for each in listed] == [*listed[1:], None]
    other = rows.filter(step=8, meta_env="plain")["group_id"][0]
    following = viewer.get("group", id=other, steps="9", has="text:splendid").key("]")
    assert following == listed[0]


def test_snippets_tell_apart_rows_that_end_alike(tmp_path):
    def row(seat):
        goodbye = {"role": "assistant", "content": "You are welcome! Have a great day."}
        turns = [{"role": "user", "content": "Book it."}, *call("book", "ok", seat=seat), goodbye]
        return {"messages": turns}

    seats = ["window", "aisle", "middle"]
    viewer = Viewer(write_rows(tmp_path / "agent.jsonl", list(map(row, seats))))
    quotes = [each for each in viewer.screen("rollouts").body if isinstance(each, Quote)]
    assert {quote.passages[-1].text.split()[-1] for quote in quotes} == set(seats)


def test_a_tracked_behaviour_can_be_listed(gushing):
    viewer = Viewer(gushing, track=["third=Try 3 gives 1 "])
    assert any("track:third" in address for address in viewer.get("").addresses)
    page = viewer.get("rollouts", has="track:third")
    assert len(page.rollouts) == 12 and set(page.marks) == {"Try 3 gives 1 "}


def test_a_pattern_is_not_sought_in_what_a_tool_wrote(tmp_path):
    viewer = Viewer(write_rows(tmp_path / "agent.jsonl", agent_rows("plain")))
    assert viewer.listed(text="only the tool") == []
    assert len(viewer.listed(text="^All done 1")) == 1


def test_a_long_search_says_how_far_it_is_and_goes_on(viewer, monkeypatch):
    monkeypatch.setattr(selection, "SMALL_RUN_CHARACTERS", 0)
    monkeypatch.setattr("rolloutdiff.viewer.lists.FIRST_LOOK", 0)
    monkeypatch.setattr("rolloutdiff.viewer.lists.NEXT_LOOK", 60)
    first = viewer.get("rollouts", text="splen.id")
    assert "Searched 0.1% of the run" in first.words and "Rewarded" not in first.words
    done = viewer.get("rollouts", text="splen.id", more="")
    assert "Searched" not in done.words and "With it 120" in done.words


@pytest.mark.parametrize("size", [60, 20])
def test_a_slow_pattern_times_out_on_one_rollout_or_over_many(tmp_path, monkeypatch, size):
    rows = [{**row, "completion": "a" * size + "!"} for row in gushing_rows([1])]
    viewer = Viewer(write_rows(tmp_path / "run.jsonl", rows))
    monkeypatch.setattr("rolloutdiff.features.tracked.patterns.TIME_LIMIT", 0.05)
    assert "timed out" in viewer.get("rollouts", 400, text="(a|aa)+$").words
    assert len(viewer.listed(text="a+!")) == len(rows)


@pytest.mark.parametrize(
    ("query", "status", "message"),
    [
        ({"text": "(a"}, 400, "not a regular expression"),
        ({"steps": "soon"}, 400, "not a step"),
        ({"min_reward": "nan"}, 400, "not a number"),
        ({"env": "ratd"}, 400, "Did you mean 'rated'"),
        ({"sort": "prompt_id"}, 400, "Cannot sort"),
        ({"sort": "shard"}, 400, "Cannot sort"),
        ({"show": "some"}, 400, "cannot be"),
        ({"has": "e_gone"}, 404, "no behaviour"),
        ({"page": "99"}, 404, "The last is page 27"),
        ({"run": "2"}, 404, "no run"),
    ],
)
def test_a_wrong_filter_is_explained(viewer, query, status, message):
    assert message in viewer.get("rollouts", status, **query).words
