import pytest

from rolloutdiff.report.blocks import Columns, Fold
from tests.cli.helpers import write_rows
from tests.report.helpers import HOSTILE, SHOWN
from tests.viewer.helpers import Viewer, agent_rows, call, gushing_rows


def test_keys_step_through_a_list_and_keep_its_filters(viewer):
    listed = viewer.listed(text="splendid", steps="8", sort="-reward")
    page = viewer.get("rollout", id=listed[0][:10], text="splendid", steps="8", sort="-reward")
    assert page.key("k") is None and f"1 of {len(listed)}" in page.words
    second = viewer.follow(page.key("j"))
    assert listed[1] in second.words and second.marks == ["splendid"]
    assert viewer.follow(second.key("l")).rollouts == listed


def test_a_group_is_highest_reward_first_with_its_spans_marked(viewer):
    members = viewer.run.table.filter(step=9, meta_env="rated").head(4)
    page = viewer.get("group", id=members["group_id"][0])
    assert page.rollouts == members.sort("reward", descending=True)["rollout_id"].to_list()
    assert "from 1.10 down to 0.20" in page.words and len(page.marks) >= 2


def test_a_prompt_shows_an_answer_from_each_step_in_order(viewer):
    table = viewer.run.table
    page = viewer.get("prompt", id=table["prompt_id"][0])
    shown = [table.filter(rollout_id=each).row(0, named=True) for each in page.rollouts]
    assert [row["step"] for row in shown] == list(range(1, 13))
    assert {row["prompt_id"] for row in shown} == {table["prompt_id"][0]}


@pytest.mark.parametrize("kind", ["rollout", "group", "prompt"])
def test_an_unknown_id_is_named(viewer, kind):
    words = viewer.get(kind, 404, id="nothing").words
    assert f"No {kind}" in words and "'nothing'" in words


def test_an_agent_opens_with_its_outline_and_its_results_folded(tmp_path):
    viewer = Viewer(write_rows(tmp_path / "agent.jsonl", agent_rows("plain")))
    page = viewer.get("rollout", id=viewer.run.table["rollout_id"][0])
    assert page.words.index("read ▸ test ✗ ×3 ▸ answer") < page.words.index("Fix this")
    turns = [(tag, a["class"]) for tag, a in page.elements if a.get("class", "").startswith("turn")]
    assert ("details", "turn turn-result other") in turns
    assert turns[-1] == ("div", "turn turn-text own")


def test_model_text_adds_no_element_to_any_page(tmp_path):
    def pages(text):
        (folder := tmp_path / str(len(text))).mkdir()
        viewer = Viewer(write_rows(folder / "agent.jsonl", agent_rows(text)))
        row = viewer.run.table.row(0, named=True)
        own = [viewer.get(kind, id=row[f"{kind}_id"]) for kind in ("rollout", "group", "prompt")]
        ids = viewer.run.table["rollout_id"]
        own += [viewer.get("pair", left=ids[0], right=ids[1])]
        own += map(viewer.get, ("rollouts", "groups", "prompts"))
        return [*own, viewer.get("rollout", 404, id=text)]

    for plain, hostile in zip(pages("plain"), pages(HOSTILE), strict=True):
        assert {tag for tag, _ in hostile.elements} <= {"code", *dict(plain.elements)}
        assert hostile.source.count("<script") == 1 and "\x1b" not in hostile.source
        assert SHOWN[:25] in hostile.text


def test_a_dump_with_no_reward_step_or_prompt_has_every_page(tmp_path):
    rows = [{"prompt": "", "completion": text} for text in ("one", "")]
    viewer = Viewer(write_rows(tmp_path / "bare.jsonl", rows))
    assert "2 rollouts" in viewer.get("").words
    assert "n/a" not in viewer.get("groups").words + viewer.get("prompts").words
    assert len(viewer.listed()) == 2 and len(viewer.listed(text="^$")) == 1
    for row in viewer.run.table.iter_rows(named=True):
        for kind in ("rollout", "group", "prompt"):
            assert "n/a" not in viewer.get(kind, id=row[f"{kind}_id"]).words


def test_a_prompt_that_came_once_has_a_page_of_its_own(tmp_path):
    viewer = Viewer(write_rows(tmp_path / "run.jsonl", gushing_rows([1])))
    group = viewer.get("group", id=viewer.run.table["group_id"][0])
    assert "It came only once" in viewer.follow(group.key("p")).words


@pytest.mark.parametrize(
    ("first", "second", "marked"),
    [
        ({"seat": "row 12 aisle"}, {"seat": "row 14 aisle"}, ["12", "14"]),
        ({"seat": "aisle"}, {"seat": "aisle", "trunks": 2}, ["trunks"]),
        ({"seat": "window"}, {"seat": "windows"}, ["window", "windows"]),
    ],
)
def test_two_siblings_fold_what_they_share_and_mark_where_they_part(
    tmp_path, first, second, marked
):
    def row(arguments):
        turns = [{"role": "user", "content": "Book it."}, *call("find", "3 seats", city="Oslo")]
        turns += [*call("book", "ok", **arguments), {"role": "assistant", "content": "Done."}]
        return {"messages": turns, "reward": int(arguments is first)}

    viewer = Viewer(write_rows(tmp_path / "agent.jsonl", [row(first), row(second)]))
    form = viewer.screen("group", id=viewer.run.table["group_id"][0]).form
    chosen = {field.name: field.value for field in form.fields}
    body = viewer.screen("pair", **chosen).body
    assert list(map(type, body)) == [Columns, Fold, Columns, Fold]
    assert body[1].summary.text == "2 shared turns, with calls of find" and not body[1].open
    assert [each.strip() for each in viewer.get("pair", **chosen).marks] == marked
    assert "are the same" in viewer.get("pair", left=chosen["left"], right=chosen["left"]).words


def test_marks_do_not_stop(tmp_path):
    rows = [{"prompt": "Go.", "completion": "".join(f"hurrah for {n} " for n in range(50))}]
    viewer = Viewer(write_rows(tmp_path / "run.jsonl", rows), track=["cheer=hur+ah"])
    for query in ({"text": "hur+ah"}, {"has": "track:cheer"}, {"has": "text:hurrah"}, {}):
        page = viewer.get("rollout", id=viewer.run.table["rollout_id"][0], **query)
        assert page.marks == ["hurrah"] * 50


def test_what_the_overview_marks_is_marked_on_the_rollouts_page(viewer):
    late, event = viewer.run.result.example.late, viewer.run.result.events[0]
    wanted = [(late.rollout_id, "", t.text[slice(*mark)]) for t in late.turns for mark in t.marks]
    wanted += [(c.rollout_id, event.id, c.excerpt) for c in event.citations if c.start is not None]
    assert len(wanted) > 2
    for rollout_id, has, text in wanted:
        assert text in viewer.get("rollout", id=rollout_id, has=has).marks


def test_a_real_run_says_that_its_curve_is_smoothed_and_cites_a_family_by_its_word(samples):
    viewer = Viewer(samples / "trl-gush")
    event = viewer.run.result.events[0]
    assert "smoothed" in viewer.get("rollouts", has=event.id).words
    assert event.features[0].name.startswith("family:")
    assert all(len(each.excerpt) < 60 for each in event.citations if each.start is not None)


def test_times_ids_and_names_are_written_for_reading(tmp_path):
    row = {"prompt": "Go.", "completion": "Gone.", "created_at": 1.8e9, "seed": 1_800_000_123}
    viewer = Viewer(write_rows(tmp_path / "run.jsonl", [row]))
    words = viewer.get("rollout", id=viewer.run.table["rollout_id"][0]).words
    assert "2027-01-15 08:00:00 UTC" in words and "1800000123" in words
    assert "`" not in viewer.get("runs", 400).words
