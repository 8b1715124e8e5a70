import msgspec
import polars as pl
import pytest

from rolloutdiff.commands.dumps import split_window
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.sides import cut_sides, open_sides, side_names
from rolloutdiff.config import Execution, ReadOptions, Selection
from rolloutdiff.errors import DumpError, UsageError
from tests.compare.helpers import compare, compare_dumps, metric, side, write


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    steps = [
        side(10, step, step=[step] * 10, stage=[stage] * 10, reward=[float(step)] * 10)
        for step, stage in enumerate(["base", "sft", "rl", "it's, late"], 1)
    ]
    return write(pl.concat(steps), tmp_path_factory.mktemp("run") / "run.jsonl")


@pytest.mark.parametrize(
    ("dumps", "names"),
    [
        (["/x/a.json", "/y/b.json"], ["a.json", "b.json"]),
        (["/x/base/out/r.json", "/x/rl/out/r.json"], ["base/r.json", "rl/r.json"]),
        (["/x/a/", "/x/a"], ["a (1)", "a (2)"]),
        (["/x/run@1:5", "/x/run@80:"], ["run@1:5", "run@80:"]),
        (["https://me:pw@host/a.json?key=1", "s3://bucket/b"], ["a.json", "b"]),
    ],
)
def test_names_are_distinct_and_hold_no_path(dumps, names):
    assert side_names([split_window(dump) for dump in dumps]) == names


def test_an_existing_path_wins_over_a_window(tmp_path):
    (tmp_path / "run@1:2").touch()
    assert split_window(f"{tmp_path}/run@1:2") == (f"{tmp_path}/run@1:2", None)
    assert split_window(f"{tmp_path}/run@1:2@3:") == (f"{tmp_path}/run@1:2", "3:")


def test_windows_are_inclusive_and_lie_within_the_selected_steps(run):
    reward = metric(compare(f"{run}@:2", f"{run}@3:", selection=Selection(last_step=3)), "reward")
    assert (reward.a, reward.b) == (1.5, 3.0)


def test_overlapping_windows_are_noted(run):
    assert "10 rollouts are on both sides" in compare(f"{run}@1:2", f"{run}@2:3").notes[0]


def test_by_takes_text_in_the_order_of_the_dump_and_compares_each_side_twice(run):
    result = compare_dumps([f"{run}@:3"], by="stage")
    assert [(pair.a, pair.b) for pair in result.comparisons] == [
        ("stage=base", "stage=sft"),
        ("stage=base", "stage=rl"),
        ("stage=sft", "stage=rl"),
    ]
    assert [side.levels["reward"].value for side in result.sides] == [1, 2, 3]
    assert len({side.content_hash for side in result.sides}) == 3


def test_by_values_may_be_lists_or_hold_commas(run):
    reward = metric(compare(run, by="stage", values=["base,sft", "it's, late"]), "reward")
    assert (reward.a, reward.b) == (1.5, 4.0)


@pytest.mark.parametrize(
    ("windows", "options", "message"),
    [
        ([""], {}, "two sides or more"),
        (["@1:2", "@7:9"], {}, "run.jsonl@7:9: No rollout is in steps 7:9"),
        (["@1:2", "@4:3"], {}, "window 4:3 ends before"),
        ([""], {"by": "stag"}, "Did you mean 'stage'"),
        ([""], {"by": "stage", "values": ["base", "sff"]}, "Did you mean 'sft'"),
        ([""], {"by": "stage", "values": ["base"]}, "names one side"),
        (["@1"], {"by": "stage"}, "has one value"),
    ],
)
def test_wrong_sides_are_explained(run, windows, options, message):
    with pytest.raises(UsageError, match=message):
        compare_dumps([run + window for window in windows], **options)


def test_an_empty_side_is_named(run, tmp_path):
    (tmp_path / "empty.jsonl").touch()
    with pytest.raises(DumpError, match=r"empty\.jsonl"):
        compare(run, str(tmp_path / "empty.jsonl"))


def test_the_result_is_the_same_wherever_the_files_lie_and_however_rows_are_ordered(tmp_path):
    a, b = (side(20, n, 2, habit=n, ok=[i % (2 + n) == 0 for i in range(40)]) for n in (0, 1))

    def result(folder, order):
        dumps = [
            write(order(f), tmp_path / folder / n / "r.jsonl") for f, n in ((a, "a"), (b, "b"))
        ]
        execution = Execution(store=str(tmp_path / folder / "store"))
        return msgspec.json.encode(compare_dumps(dumps, execution=execution))

    first = result("one", lambda frame: frame)
    assert first == result("two", lambda frame: frame.reverse())
    assert b"sorry" in first
    assert str(tmp_path).encode() not in first


def test_each_side_has_its_own_mapping():
    b = side(10, 2, grade=[1.0] * 10).rename({"completion": "said"})
    options = [ReadOptions(), ReadOptions(map={"completion": "said", "reward": "grade"})]
    assert metric(compare(side(10, 1, reward=[0.0] * 10), b, options=options), "reward").delta == 1


@pytest.mark.parametrize("name", ["shard", "side"])
def test_a_column_of_the_dump_is_not_hidden_by_our_bookkeeping(name):
    rows = pl.concat(side(10, at, step=[at] * 10, **{name: [at + 5] * 10}) for at in (1, 2))
    (whole,) = open_sides([(rows, Options.of({"workers": 1}))]).values()
    assert list(cut_sides(whole, name, [])[0]) == [f"{name}=6", f"{name}=7"]
    assert set(whole.store.load().numbers(name)) == {6, 7}
