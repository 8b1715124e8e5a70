import pytest

from tests.readers.helpers import load, noted, plain_records, write_jsonl

RUN = plain_records(steps=30)


def again(first, last, tag="new", **changes):
    return [
        record | {"completion": f"{tag} {record['completion']}"} | changes
        for record in RUN
        if first <= record["step"] <= last
    ]


def read(tmp_path, records):
    return load(write_jsonl(tmp_path / "log.jsonl", records))


@pytest.mark.parametrize("first", [8, 11, 12])
def test_only_the_last_attempt_at_a_step_counts(tmp_path, first):
    table, info = read(tmp_path, RUN[: 12 * 6] + again(first, 30))
    expected = RUN[: (first - 1) * 6] + again(first, 30)
    assert table["completion"].to_list() == [record["completion"] for record in expected]
    assert noted(info, f"Left out {(13 - first) * 6} rows")


def test_a_run_that_is_resumed_twice(tmp_path):
    table, _ = read(tmp_path, RUN[: 12 * 6] + again(10, 15) + again(10, 30, "third"))
    assert table.height == len(RUN)
    assert table["completion"].str.starts_with("third").sum() == 21 * 6


def test_steps_that_the_resumed_run_has_not_reached_are_pointed_out(tmp_path):
    table, info = read(tmp_path, RUN + again(20, 25))
    assert table.height == len(RUN)
    assert noted(info, "--steps :25")


@pytest.mark.parametrize(
    "records",
    [
        RUN + again(1, 30),
        RUN + again(20, 30, prompt="of another environment"),
        [record | {"arm": "base"} for record in RUN] + again(20, 30, arm="ablation"),
        RUN + again(28, 28)[:2],
        [record | {"prompt": ""} for record in RUN + again(20, 30)],
    ],
    ids=["a second run", "other prompts", "a named branch", "stragglers", "no prompts"],
)
def test_what_may_not_be_a_resume_loses_nothing(tmp_path, records):
    table, info = read(tmp_path, records)
    assert table.height == len(records)
    assert noted(info, "Rows from both are counted")


def test_a_run_that_doubles_its_samples_loses_nothing(tmp_path):
    records = RUN[: 20 * 6]
    for step in range(21, 26):
        records = records + again(step, step) + again(step, step, "more")
    assert read(tmp_path, records)[0].height == len(records)
