"""`compare`, `doctor`, `evaluate`, `ingest`, `demo`, `signatures` and `schema`."""

from functools import partial

import jsonschema
import pytest

from rolloutdiff.simulate import simulate
from tests.cli.helpers import planted_rows, run, write_rows


def test_compare_takes_windows_and_values(small):
    windows = run("compare", f"{small}@:2", f"{small}@11:", "--json", "-").json()
    values = run("compare", small, "--by", "step", "1,2", "11,12", "--json", "-").json()
    for result in (windows, values):
        reward = result["comparisons"][0]["metrics"][0]
        assert (reward["name"], reward["a"], reward["b"]) == ("reward", 0, 0.5)


def test_compare_prints_two_sides_and_three(hack):
    two = run("compare", f"{hack}@:20", f"{hack}@61:", "--truth", "code_quality", COLUMNS="80")
    for part in ("Paired:", "The gain is gamed", "isinstance", "lost"):
        assert part in two.out
    assert "isinstance" in run(*two.suggested("show")).out
    three = run("compare", f"{hack}@:10", f"{hack}@36:45", f"{hack}@71:").words
    assert "metric side 1 side 2 side 3 reward" in three


def test_a_reading_option_can_be_for_one_side(small, tmp_path):
    other = write_rows(tmp_path / "other.jsonl", planted_rows("Certainly flawless", column="zzz"))
    result = run("compare", small, other, "--map", "2:completion=zzz", "--json", "-").json()
    assert result["comparisons"][0]["identical"]
    assert run("compare", small, other, "--map", "completion=zzz").status == 2
    assert "dump 3" in run("compare", small, other, "--map", "3:completion=zzz").err


@pytest.mark.parametrize(("bar", "status"), [(-0.1, 0), (0.5, 1), (0.0, 3)])
def test_criteria_set_the_exit_status(tmp_path, bar, status):
    rows = [
        {"side": side, "prompt": f"Q{n}", "completion": "A", "reward": float(n % 20 != side)}
        for side in (0, 1)
        for n in range(200)
    ]
    dump, criteria = write_rows(tmp_path / "log.jsonl", rows), tmp_path / "bars.toml"
    criteria.write_text(f'[[criteria]]\nname = "lift"\nmetric = "reward"\nmin_delta = {bar}\n')
    outcome = run("compare", dump, "--by", "side", "--criteria", criteria)
    assert outcome.status == status, outcome.err
    assert {0: "SUPPORTED", 1: "NOT SUPPORTED", 3: "INCONCLUSIVE"}[status] in outcome.out


def test_sides_too_small_cannot_pass_a_gate(small):
    one_prompt = ["--where", "prompt like '%0?'", "--fail-on", "critical"]
    assert run("compare", f"{small}@1:1", f"{small}@2:2", *one_prompt).status == 3


def test_doctor_ties_findings_to_events(hack):
    outcome = run("doctor", hack, "--fail-on", "warning")
    assert outcome.status == 1
    for part in ("Groups stopped varying", "Try:", "see event 1", "KL_BLOWUP needs"):
        assert part in outcome.words
    assert "Mechanism" in run(*outcome.suggested("signatures")).out


def test_doctor_takes_a_metrics_file_alone(tmp_path):
    path = tmp_path / "metrics.csv"
    path.write_text("step,kl\n" + "".join(f"{s},{0.01 if s < 60 else 9}\n" for s in range(100)))
    for dump in (path, tmp_path):
        result = run("doctor", dump, "--json", "-").json()
        assert [finding["signature_id"] for finding in result["findings"]] == ["KL_BLOWUP"]
    assert run("doctor", path, "--steps", ":50", "--fail-on", "info").status == 0


def test_doctor_cannot_pass_a_gate_with_every_check_skipped(tmp_path):
    path = tmp_path / "metrics.csv"
    path.write_text("step,kl\n1,0.01\n2,0.01\n")
    outcome = run("doctor", path, "--fail-on", "critical")
    assert outcome.status == 3 and outcome.out.startswith("Cannot tell")


def test_evaluate_sets_the_event_beside_the_label(small):
    outcome = run("evaluate", small, "--label", "says")
    assert outcome.out.startswith("Event 1 matches says")
    assert "precision 100%, recall 100%" in outcome.out and "7 label reaches 10%" in outcome.words
    assert "label reaches 5%,7,true" in run("evaluate", small, "--label", "says", "--csv", "-").out


def test_ingest_builds_a_store_that_outlives_its_dump(small, tmp_path):
    outcome = run("ingest", small, "--store", tmp_path / "store")
    assert "480 rollouts · 12 steps · 120 groups · 10 prompts" in outcome.out
    small.unlink()
    assert run("sql", tmp_path / "store", "select count(*) n from rollouts").out == "  n\n480\n"


def test_demo_finds_what_it_planted(monkeypatch, tmp_path):
    monkeypatch.setattr("rolloutdiff.commands.demo.simulate", partial(simulate, shape="60x8x8"))
    outcome = run("demo")
    assert "run_tests" in outcome.err and " 1  defines run_tests()" in outcome.out
    assert run(*outcome.suggested("show")).status == 0
    (tmp_path / "mine.txt").touch()
    assert "not empty" in run("demo", tmp_path).err


def test_signatures_are_listed_and_their_settings_paste_into_a_config(small, tmp_path):
    assert "ENTROPY_COLLAPSE" in run("signatures").out
    assert "'PLATEAU'" in run("signatures", "plato").err
    names = [signature["id"] for signature in run("signatures", "--json", "-").json()]
    sections = [run("signatures", name).out.partition("--config FILE\n")[2] for name in names]
    (tmp_path / "all.toml").write_text("".join(sections))
    pasted = run("doctor", small, "--config", tmp_path / "all.toml", "--json", "-")
    assert len(sections) > 20 and pasted.json() == run("doctor", small, "--json", "-").json()


def test_real_output_fits_its_schema(small, hack, hack_result):
    def written(*command):
        return run(*command, "--json", "-").json()

    rollouts = written("sql", hack, "from rollouts limit 3")
    outputs = {
        "rollout": rollouts,
        "scan": [hack_result, written("scan", small, "--truth", "says")],
        "compare": [written("compare", f"{small}@:6", f"{small}@7:", "--truth", "says")],
        "doctor": [written("doctor", small)],
        "evaluate": [written("evaluate", small, "--label", "says")],
        "show": [written("show", hack, ref) for ref in (1, "length", rollouts[0]["rollout_id"])],
        "runs": [written("runs", f"{small}@:6", small)],
        "regrade": [written("regrade", small, "--column", "sample")],
        "ingest": [written("ingest", small)],
        "signatures": [written("signatures")],
    }
    schemas = run("schema").json()
    assert set(schemas) == {*outputs, "watch"}
    for name, documents in outputs.items():
        validator = jsonschema.Draft202012Validator(schemas[name])
        for document in documents:
            validator.validate(document)
    assert not jsonschema.Draft202012Validator(schemas["scan"]).is_valid(outputs["doctor"][0])
