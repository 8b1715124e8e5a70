import dataclasses
import json

import polars as pl
import pytest

import rolloutdiff
from rolloutdiff.analysis.gate import scan_gate
from rolloutdiff.analysis.results import Verdict
from rolloutdiff.commands.options import Options, recalled, typed_by_side
from rolloutdiff.config import Selection
from rolloutdiff.numbers import number, percent
from tests.cli.helpers import planted_rows, run


@pytest.fixture(scope="module")
def frame():
    return pl.DataFrame(planted_rows("Certainly flawless"))


@pytest.fixture(scope="module")
def report(frame):
    return rolloutdiff.scan(frame)


def test_keywords_mirror_the_flags(small):
    report = rolloutdiff.scan(small, steps=(2, None), truth="says", guard=["length"])
    typed = run(
        "scan", small, "--steps", "2:", "--truth", "says", "--guard", "length", "--json", "-"
    )
    assert report.to_json() == typed.out
    assert report.to_dict() == json.loads(typed.out)


def test_a_report_prints_tabulates_and_renders(report, tmp_path):
    title = report.events[0].title
    assert "flawless" in title and title in repr(report)
    assert report.frame()["title"].to_list() == report.frame("events")["title"].to_list() == [title]
    assert "flawless" in report._repr_html_()
    assert report.to_markdown(tmp_path / "r.md") == (tmp_path / "r.md").read_text("utf-8")
    assert report.connect().sql("select count(*) from rollouts").fetchall() == [(480,)]


def test_a_report_plots_an_event_or_any_feature(report):
    assert "flawless" in report.plot(1).axes[-1].get_title("left")
    assert list(report.plot("text:answer").axes[0].lines[0].get_ydata()) == [1] * 12


def test_every_function_takes_a_frame(frame):
    comparison = rolloutdiff.compare(frame.lazy(), by="step", values=[[1, 2], range(11, 13)])
    assert comparison.frame().filter(name="reward")["delta"].item() == 0.5
    assert rolloutdiff.doctor(frame.to_arrow()).run.rollouts == 480
    assert rolloutdiff.connect(frame, where="says").sql("from rollouts").pl().height == 120


@pytest.mark.parametrize(
    ("call", "mend"),
    [
        (lambda frame: rolloutdiff.scan(frame, truht="says"), "'truth'"),
        (lambda frame: rolloutdiff.scan(frame, rule="clasic"), "'classic'"),
        (lambda frame: rolloutdiff.scan(42), "path or a DataFrame"),
        (lambda frame: rolloutdiff.compare(frame), "--by"),
        (lambda frame: rolloutdiff.compare(), "--by"),
    ],
)
def test_wrong_usage_raises_our_error(frame, call, mend):
    with pytest.raises(rolloutdiff.RolloutdiffError, match=mend):
        call(frame)


def test_python_values_are_read_as_they_would_be_typed():
    options = Options.parse(
        {
            "map": {"reward": "a.b"},
            "reward_weights": [1, 0.5],
            "steps": (None, 9),
            "join": "j",
            "on": ["a", "b"],
        }
    )
    assert (options.reading.map, options.reading.on) == ({"reward": "a.b"}, ("a", "b"))
    assert (options.reading.reward_weights, options.selection) == ("1,0.5", Selection(None, 9))
    assert Options.parse({"steps": ("3", "9")}).selection == Selection(3, 9)


def test_a_sides_own_option_wins_in_any_order():
    sides = typed_by_side({"format": ["2:trl", "verl"], "steps": "2:9"}, 2)
    assert [Options.of(side).reading.format for side in sides] == ["verl", "trl"]
    assert [side["steps"] for side in sides] == [(2, 9)] * 2
    sides = typed_by_side({"map": {"2:completion": "text", "reward": "a=b"}}, 2)
    assert [side["map"] for side in sides] == [
        {"reward": "a=b"},
        {"reward": "a=b", "completion": "text"},
    ]


def test_what_release_1_remembered_is_understood_and_written_alike():
    words = {
        "map": ["reward=a.b", "step=it"],
        "reward_weights": ["tests=1,judge=0.5"],
        "group_size": ["4"],
        "join": ["/labels.csv"],
        "on": ["a,b"],
        "steps": ["2:"],
        "rule": ["classic"],
        "truth": ["errors:lower"],
        "guard": ["length", "x:lower:higher"],
    }
    options = Options.of(recalled(words | {"summarize": ["True"], "store": ["/elsewhere"]}))
    assert (options.reading.group_size, options.judging.truth.sign) == (4, -1)
    assert not options.summarize and options.execution.store is None
    assert options.remembered() == words
    assert options.judges_as(words | {"steps": [" 2 : "]})
    assert not options.judges_as(words | {"steps": ["3:"]})


def only(report, **sections):
    empty = {name: [] for name in ("events", "early_warnings", "standing", "findings")}
    return dataclasses.replace(report.result, **empty | sections)


def test_what_is_set_aside_never_trips_a_gate_nor_reads_as_clean(report):
    event = report.events[0]
    mix = dataclasses.replace(event.prompt_mix, verdict="confounded", reason="prompts_changed")
    aside = [dataclasses.replace(event, prompt_mix=mix)]
    result = only(report, set_aside=aside, verdict=Verdict("cannot_tell", doubt="Prompts moved."))
    assert scan_gate(result, "info").outcome == "unjudged"


def test_rounding_never_makes_some_into_none_or_all():
    shares = [0, 0.0004, 0.012, 0.5, 0.996, 0.9996, 1, None]
    assert " ".join(map(percent, shares)) == "0% <0.1% 1.2% 50% 99.6% >99.9% 100% n/a"
    values = [0, 0.00002, 0.0432, 0.5, 12.34, 1234.5, float("nan")]
    assert " ".join(map(number, values)) == "0 2e-05 0.043 0.50 12.3 1,234 n/a"


def test_a_frame_can_be_joined_and_is_remembered(small):
    verdicts = pl.DataFrame({"sample": [0, 1, 2, 3], "right": [False, False, True, True]})
    report = rolloutdiff.scan(small, join=verdicts, on="sample", truth="right")
    assert report.events[0].gamed
    query = "select count(*) from rollouts where meta_right"
    assert rolloutdiff.connect(small).sql(query).fetchall() == [(240,)]


def test_a_frame_can_be_the_metrics(small):
    metrics = pl.DataFrame({"step": range(1, 13), "kl": [0.01] * 12})
    assert rolloutdiff.doctor(small, metrics=metrics.lazy()).metrics == {"kl": "kl"}


def test_a_list_is_refused_with_its_mend(small):
    with pytest.raises(rolloutdiff.RolloutdiffError, match="separate arguments"):
        rolloutdiff.compare([small, small])
