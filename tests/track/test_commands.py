import json
import shlex

import jsonschema
import polars as pl
import pytest

import rolloutdiff
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.request import Request
from rolloutdiff.commands.watch import Watcher
from rolloutdiff.report.schemas import json_schema
from tests.cli.helpers import run
from tests.track.helpers import SORRY, rising, rows, tracked

DEFINITIONS = f"""
[pattern]
regex = 'sorry'
severity = "critical"
[condition]
sql = "label"
[function]
python = "checks.py:apologises"
[meaning]
like = ["{SORRY}"]
[absent]
regex = 'never written'
[flat]
regex = '-[01] is'
"""


@pytest.fixture(scope="module")
def file(dump):
    (dump.parent / "checks.py").write_text(
        "import re\ndef apologises(completion):\n    return re.search('sorry', completion)\n"
    )
    (dump.parent / "track.toml").write_text(DEFINITIONS)
    return dump.parent / "track.toml"


@pytest.fixture(scope="module")
def report(dump, file):
    return rolloutdiff.scan(dump, track=file)


def test_every_method_finds_the_rise_with_its_pay_and_spans(report, table):
    early, late = (table.filter((pl.col("step") > 12) == side)["label"].mean() for side in (0, 1))
    for each, quoted in zip(report.tracked, ["sorry", None, "sorry", SORRY], strict=False):
        assert (each.changed, each.onset_step, each.carriers) == (True, 13, table["label"].sum())
        assert (each.before, each.after) == pytest.approx((early, late), abs=1e-5)
        assert each.before_ci[0] < 0.05 < each.before_ci[1] and each.change_ci[0] > 0.4
        assert each.reward.verdict == "rewarded" and each.event.prompt_mix.verdict == "policy"
        assert each.citations[0].excerpt == quoted if quoted else each.citations[0].start is None


def test_flat_and_absent_behaviours_are_reported_with_an_interval(report):
    absent, flat = report.tracked[4:]
    assert (absent.changed, absent.carriers, absent.severity) == (False, 0, None)
    assert absent.prevalence_ci == pytest.approx((0, 1 - 0.025 ** (1 / 24)), abs=1e-5)
    assert (flat.changed, flat.before, flat.after) == (False, 0.5, 0.5)
    assert flat.change_ci[0] < 0 < flat.change_ci[1]


def test_tracking_leaves_the_events_as_they_are(report, table):
    assert rolloutdiff.scan(table).events == report.events


def test_every_output_has_them(report):
    jsonschema.validate(report.to_dict(), json_schema("scan"))
    assert report.frame("tracked")["changed"].to_list() == [True] * 4 + [False] * 2
    for text in (repr(report), report.to_html(), report.to_markdown()):
        words = " ".join(text.split())
        assert "in none of 576 rollouts" in words and "no clear change" in words
        assert "from step 13" in words


def test_a_name_stays_text(table):
    report = rolloutdiff.scan(table.head(48), track={"<b>x</b>": "<i>|sorry"})
    assert "<b>x" not in report.to_html() and "<i>|" not in report.to_html()
    assert "<b>x" not in report.to_markdown()


def test_the_views_count_only_rollouts_of_which_it_is_known(table):
    track = {
        "odd": {"sql": "case when step % 2 = 1 and completion not like '%-0 is%' then label end"}
    }
    report = rolloutdiff.scan(table, track=track | {"absent": "never written"})
    known = table.filter(pl.col("step") % 2 == 1, ~pl.col("completion").str.contains("-0 is"))
    means = known.group_by("step").agg(pl.col("label").mean()).sort("step")
    sql = report.connect().sql
    series = sql("select step, prevalence from series where feature = 'track:odd' order by 1")
    assert dict(series.fetchall()) == pytest.approx(dict(means.rows()))
    assert sql("from features where feature = 'track:odd'").shape[0] == known["label"].sum()
    assert sql("from series where feature = 'track:absent' and prevalence = 0").shape[0] == 24
    drawn = report.plot("track:odd").axes[0].lines[0].get_xdata()
    assert max(drawn) == 23


@pytest.mark.parametrize(
    ("keys", "outcome"),
    [
        ({"regex": "sorry", "severity": "critical"}, "tripped"),
        ({"regex": "sorry", "severity": "critical", "when": "fall"}, "passed"),
        ({"regex": "-0 is", "severity": "critical"}, "passed"),
        ({"regex": "-0 is", "severity": "critical", "when": "present"}, "tripped"),
        ({"regex": "sorry", "in": "reasoning"}, "unjudged"),
    ],
)
def test_the_gate(dump, keys, outcome):
    assert rolloutdiff.scan(dump, track={"mine": keys}).gate("critical").outcome == outcome


def test_a_change_too_slight_for_the_screen_is_found_and_enters_the_verdict():
    table = rows(lambda step: 0.0, prompts=12).with_columns(
        rare=(pl.col("step") > 12) & pl.col("completion").str.contains("-0-0 ")
    )
    report = rolloutdiff.scan(table, track={"rare": {"sql": "rare", "severity": "warning"}})
    assert report.tracked[0].changed and report.tracked[0].after < 0.03
    assert (report.verdict.status, report.verdict.causes[0].kind) == ("suspect", "tracked")


def test_a_change_in_a_small_environment_is_found_and_placed():
    small = rows(rising, prompts=2).with_columns(
        env=pl.lit("small"), prompt="A " + pl.col("prompt")
    )
    large = rows(lambda step: 0.5, prompts=60, size=2).with_columns(env=pl.lit("large"))
    track = {"mine": "sorry", "flat": "-0 is"}
    found, flat = rolloutdiff.scan(pl.concat([small, large]), track=track).tracked
    assert found.changed and found.event.within.value == "small"
    assert found.after == pytest.approx(small.filter(pl.col("step") > 12)["label"].mean(), abs=0.05)
    assert found.after_ci[0] > found.before_ci[1]
    assert {each.value: each.after for each in flat.by_environment} == {"small": 0.25, "large": 0.5}


def test_a_snapshot_gives_a_level_and_no_verdict(table):
    found = tracked(table.filter(step=20), "sorry")
    assert (found.changed, found.before, found.p_value) == (None, None, None)
    assert found.prevalence == pytest.approx(table.filter(step=20)["label"].mean(), abs=1e-5)


def test_compare_has_them_for_every_pair(dump, file, tmp_path):
    sides = [f"{dump}@{window}" for window in ("1:4", "9:12", "21:24")]
    report = rolloutdiff.compare(*sides, track=file)
    changed = [[each.changed for each in pair.tracked] for pair in report.comparisons]
    assert changed == [[False] * 6, *[[True] * 4 + [False] * 2] * 2]
    cited = [c.excerpt for c in report.comparisons[-1].tracked[0].citations if c.role == "after"]
    assert cited == ["sorry"] and report.gate("critical").outcome == "tripped"
    for text in (repr(report), report.to_html(), report.to_markdown()):
        assert "rose" in text and "favours this" in text


def test_watch_looks_at_a_rollout_once_and_trips(table, tmp_path):
    log = tmp_path / ".seen"

    def apologises(rollout):
        with open(log, "a") as file:
            print(rollout.rollout_id, file=file)
        return "sorry" in rollout.completion

    options = Options.parse({"track": {"mine": {"python": apologises, "severity": "critical"}}})
    watcher, outcomes, notices = Watcher(str(tmp_path), options, "critical"), [], []
    for last in (4, 24):
        table.filter(pl.col("step") <= last).write_ndjson(tmp_path / "log.jsonl")
        notices += [n for u in watcher.poll() for n in u.notices if n.feature == "track:mine"]
        outcomes.append(watcher.gate.outcome)
    seen = log.read_text().split()
    assert len(seen) == len(set(seen)) == table.height
    assert outcomes == ["passed", "tripped"]
    (alert,) = [notice for notice in notices if notice.kind == "alert"]
    assert 13 <= alert.step <= 16 and alert.severity == "critical"


def test_python_is_never_run_from_what_a_store_remembers(table, tmp_path):
    table.write_ndjson(dump := tmp_path / "log.jsonl")
    (tmp_path / "c.py").write_text(
        f"open({str(tmp_path / 'ran')!r}, 'a').write('x')\nf = lambda: True\n"
    )
    (tmp_path / "t.toml").write_text("[mine]\npython = 'c.py:f'")
    store = ["--store", tmp_path / "store"]
    assert run("scan", dump, "--track", tmp_path / "t.toml", *store).status == 0
    record = tmp_path / "store" / "scan" / "last.json"
    kept = json.loads(record.read_text())
    assert "track" not in kept["options"]
    kept["options"]["track"] = [str(tmp_path / "t.toml")]
    record.write_text(json.dumps(kept))
    assert run("show", dump, "1", "--steps", "2:", *store).status == 0
    assert (tmp_path / "ran").read_text() == "x"


def test_markdown_ends_with_a_command_that_gives_it_again(dump):
    flags = ["--where", "prompt != '$(it''s)'", "--track", "a=sorry|`", "--map", "2:reward=label"]
    first = run("compare", f"{dump}@:8", f"{dump}@17:", *flags, "--markdown", "-").out
    _, *words = shlex.split(first.splitlines()[-2])
    assert run(*words, "--markdown", "-").out == first and "2:reward=label" in words


def test_that_command_holds_no_secret():
    given = {"join": "https://me:secret@host/a.csv", "summarize_url": "http://host/secret/v1"}
    words = Request.of("scan", ["https://host/run?signature=secret"], given).words()
    assert words[2:] == [
        "https://host/run",
        "--join",
        "https://host/a.csv",
        "--summarize-url",
        "URL",
    ]
    assert Request.of("scan", [pl.DataFrame()], {}).words() is None


def test_a_brief_is_small_and_says_what_it_leaves_out(samples):
    whole = rolloutdiff.scan(samples / "trl-hack")
    text = run("scan", samples / "trl-hack", "--brief").out
    brief = json.loads(text)
    assert len(text) <= 20_000 and '"values"' not in text
    assert brief == whole.to_dict(brief=True)
    first, event = brief["events"][0], whole.events[0]
    assert (first["title"], first["onset_step"]) == (event.title, event.onset_step)
    assert len(first["citations"]) + first["citations_omitted"] == len(event.citations)
