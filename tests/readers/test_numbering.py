"""Steps from the names of a run's files."""

import pytest

from rolloutdiff import readers
from rolloutdiff.config import ReadOptions
from rolloutdiff.errors import DumpError, UsageError
from tests.readers.helpers import load, write_jsonl


def write(folder, names, rows=2, **more):
    for name in names:
        records = [{"prompt": "q", "response": f"{name} {n}", **more} for n in range(rows)]
        write_jsonl(folder / f"{name}.jsonl", records)
    return folder


def steps(folder, **options):
    table, info = load(folder, **options)
    found = {
        name.removesuffix(".jsonl"): step for name, step in table["source_file", "step"].rows()
    }
    return found if info.has_steps else None


@pytest.mark.parametrize(
    "expected",
    [
        {"records_kl05_s5": 5, "records_kl05_s12": 12},
        {"records_lam0.1_kl-0.01_s3": 3, "records_lam0.1_kl-0.01_s15": 15},
        {"base": 0, "step-200": 200, "step-500": 500},
        {"out_baseline": 0, "out_stage_1_format": 1, "out_stage_2_harder": 2},
        {"qwen-7b-base_t50_gsm8k": 50, "qwen-7b-base_t100_gsm8k": 100},
        {"base/gen": 0, "actor_40/gen": 40, "actor_80/gen": 80, "final/gen": 81},
        {"epoch_1/step_40": 40, "epoch_2/step_80": 80, "epoch_2/step_90": 90},
        {"iter_1/step_40": 40, "iter_2/step_80": 80, "iter_2/step_90": 90},
        {"step_4/part_1": 4, "step_4/part_2": 4, "step_8/part_1": 8},
        {"step_4/gen_1": 4, "step_4/gen_2": 4, "step_8/gen_1": 8},
        {"ep0_b0": 0, "ep0_b1": 1, "ep1_b0": 2, "ep1_b1": 3},
        {"step_4_epoch_1": 4, "step_8_epoch_2": 8},
        {"step_500": 500, "step_1k": 1000},
        {"baseline": -1, "step_0": 0, "step_5": 5},
        {"g10_acc0.31": 10, "g20_acc0.45": 20},
        {"s5_rank0": 5, "s5_rank1": 5, "s9_rank0": 9, "s9_rank1": 9},
        {"e1_20260101_101500": 1, "e2_20260101_121500": 2},
    ],
)
def test_the_number_that_varies_is_the_step(tmp_path, expected):
    assert steps(write(tmp_path, expected)) == expected
    assert not readers.discover(tmp_path, ReadOptions()).runs


@pytest.mark.parametrize(
    "names",
    [
        ("seed1_out", "seed2_out"),
        ("qwen_3b_out", "qwen_7b_out"),
        ("lam0.1_out", "lam0.2_out"),
        ("gsm_0shot", "gsm_5shot"),
        ("base", "tuned"),
        ("kl01_s5", "kl01_s9", "kl05_s5", "kl05_s9"),
        ("s5_ours", "s9_ours", "s5_theirs", "s9_theirs"),
        ("base_small", "base_large", "step_5"),
    ],
)
def test_other_differences_make_other_runs(tmp_path, names):
    with pytest.raises(DumpError, match=r"holds \d runs"):
        load(write(tmp_path, names))


@pytest.mark.parametrize(("names", "rows"), [(("prompt_1", "prompt_2"), 2), (("x17", "x18"), 1)])
def test_numbered_items_are_no_steps(tmp_path, names, rows):
    assert steps(write(tmp_path, names, rows)) is None


def test_the_rows_own_step_wins_unless_the_names_are_stated(tmp_path):
    write(tmp_path, ["a_s5", "a_s9"], step=1)
    assert set(steps(tmp_path).values()) == {1}
    assert steps(tmp_path, map={"step": "file:_s{}"}) == {"a_s5": 5, "a_s9": 9}


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("v{}", {"base": 0, "v10_out": 10, "v20_out": 20}),
        ("sft,sft_dpo,grpo", {"sft": 0, "sft_dpo": 1, "grpo": 2}),
    ],
)
def test_stated_steps(tmp_path, rule, expected):
    assert steps(write(tmp_path, expected), map={"step": f"file:{rule}"}) == expected
    with pytest.raises(UsageError, match="matches no file"):
        load(tmp_path, map={"step": "file:nope{}"})


def test_a_file_a_sample_is_one_run(tmp_path):
    expected = {f"step_{n}_{task}_20260102_1{n}0000": n for n in (3, 5) for task in ("add", "mux")}
    assert steps(write(tmp_path, expected, rows=1)) == expected
