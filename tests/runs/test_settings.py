import json

import pytest

from rolloutdiff.analysis.runs.grouping import differing, find_setting
from rolloutdiff.errors import DumpError, UsageError
from rolloutdiff.readers.settings import read_settings

JSON = '{"lr": 1e-05, "algo": {"kl": 4.0, "clip": [0.2, 0.3]}, "hub_token": "hf_x"}'
YAML = "lr: 1e-5\nalgo:\n  kl: 4\n  clip: [0.2, 0.3]\nwandb_api_key: x\n"
TOML = "lr = 0.00001\n[algo]\nkl = 4\nclip = [0.2, 0.3]\n"
WANDB = "_wandb: {value: {t: 1}}\nlr: {value: 1.0e-05}\nalgo: {value: {kl: 4, clip: [0.2, 0.3]}}"


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a/logs/config.json", JSON),
        ("a/logs/Config.JSON", JSON.encode("utf-8-sig")),
        ("a/logs/config.json", JSON.replace("4.0", '"4.0"')),
        ("a/logs/args.json", JSON.encode("utf-16")),
        ("a/logs/rollouts.config.json", JSON),
        ("a/logs/rollouts.yaml", YAML.replace("\n", "\r\n")),
        ("a/logs/.hydra/config.yaml", YAML),
        ("a/config.toml", TOML.encode("utf-8-sig")),
        ("a/wandb/latest-run/files/config.yaml", WANDB),
    ],
)
def test_every_spelling_gives_the_same_settings_and_no_credential(tmp_path, name, content):
    put(tmp_path / name, content)
    dump = put(tmp_path / "a/logs/rollouts.jsonl.gz", "")
    found = read_settings(str(dump), [str(tmp_path / "b")])
    assert found.values == {"lr": 1e-5, "algo.kl": 4, "algo.clip": [0.2, 0.3]}


def test_no_setting_that_looks_like_a_secret_is_read(tmp_path):
    secret = {"judge_key": "abc", "openaiKey2": "abc", "github_token_prod": "abc", "db_password": 1}
    secret |= {"keys": {"openai": "abc"}, "judge": "sk-FAKE-a", "db": "pg://me:hunter2@host/x"}
    secret |= {"command": ["serve", "--api-key", "abc12345"], "tracker": "0a1b2c3d4e" * 4}
    plain = {"reward_key": "score", "eos_token": "</s>", "max_tokens": 512, "tokenizer": "gpt2"}
    plain |= {"model": "Qwen2VLForConditionalGeneration", "git_commit": "0a1b2c3d4e" * 4}
    plain |= {"loss": "token-mean", "task": "ask-for-help", "pass_at_k": 8}
    put(tmp_path / "config.json", json.dumps(secret | plain))
    assert read_settings(str(tmp_path)).values == plain


def test_an_error_does_not_quote_the_file(tmp_path):
    put(tmp_path / "config.yaml", "lr: 1\njudge_key: hunter2: x\n")
    with pytest.raises(DumpError, match="line 2") as refusal:
        read_settings(str(tmp_path))
    assert "hunter2" not in str(refusal.value)


def test_the_config_of_a_whole_sweep_is_no_runs_own(tmp_path):
    put(tmp_path / "config.json", JSON)
    (tmp_path / "a").mkdir()
    assert read_settings(str(tmp_path / "a"), [str(tmp_path / "b")]).values is None


LAUGHS = "a0: &a0 [{x: 1}]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", '{"lr": 1,}', "line 1"),
        ("config.json", "[1]", "settings by name"),
        ("config.json", " " * 1_000_001, "over 1 MB"),
        ("config.yaml", "lr: !!python/object/apply:os.getcwd []", "constructor"),
        ("config.yaml", LAUGHS, "over 20,000"),
    ],
    ids=["syntax", "list", "size", "python", "aliases"],
)
def test_an_unusable_file_is_refused_with_the_cause(tmp_path, name, content, cause):
    put(tmp_path / name, content)
    with pytest.raises(DumpError, match=f"{name}.*{cause}"):
        read_settings(str(tmp_path))


RUNS = [
    {"seed": seed, "a.kl": kl, "a.lr": seed, "b.lr": -seed, "model": "m"}
    for seed, kl in ((1, 0), (2, 0), (3, 0.1))
]


def test_where_a_run_is_kept_comes_after_how_it_was_trained():
    runs = [
        {
            "output_dir": f"out/{loss}",
            "trainer.port": at,
            "max_output_tokens": at,
            "loss_type": loss,
        }
        for at, loss in enumerate(("grpo", "dapo"))
    ]
    assert differing(runs) == ["max_output_tokens", "loss_type", "output_dir", "trainer.port"]


def test_what_was_varied_comes_before_what_differs_in_every_run():
    assert differing([*RUNS, None]) == ["a.kl", "a.lr", "b.lr", "seed"]
    assert find_setting("KL", "xyz", RUNS) == "a.kl"


@pytest.mark.parametrize(
    ("typed", "runs", "message"),
    [
        ("sed", RUNS, "Did you mean 'seed'"),
        ("model", RUNS, "same in every run"),
        ("lr", RUNS, "could be a.lr and b.lr"),
        ("seed", [*RUNS[:2], None], "no settings were found for z"),
    ],
)
def test_a_setting_that_cannot_group_the_runs_is_refused(typed, runs, message):
    with pytest.raises(UsageError, match=message):
        find_setting(typed, "xyz", runs)
