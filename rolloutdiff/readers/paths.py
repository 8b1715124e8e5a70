"""What a file's path says: its step, its split, and the run that it belongs to."""

from __future__ import annotations

import re
from dataclasses import dataclass

from rolloutdiff.readers.files import uncompressed_name
from rolloutdiff.readers.lookalikes import RUN_WORDS

_EVAL_WORDS = {"eval", "evals", "evaluation", "val", "valid", "validation", "test", "dev"}
_TRAIN_WORDS = {"train", "training"}
#: In order of precedence: `epoch_1/step_40` is step 40.
_STEP_PATTERNS = [
    re.compile(rf"(?:{words})[-_= ]?([0-9]{{1,15}}(?:k(?![a-z]))?)(?![0-9])", re.IGNORECASE)
    for words in (
        "steps?",
        "(?<![a-z])(?:iteration|iter|it|checkpoint|ckpt|update)",
        "(?<![a-z])(?:round|batch|epoch)",
    )
]
_SHARD = re.compile(
    r"(?<![a-z])(?:rank|part|shard|worker|gpu|chunk|proc|process|node|dp|pid)[-_= ]?[0-9]+"
    r"|[0-9]+-of-[0-9]+",
    re.IGNORECASE,
)
_STAMP = re.compile(
    r"[01][0-9]-[0-3][0-9][T_ ][0-2][0-9](?:[-:][0-5][0-9]){1,2}|"
    r"20[0-9]{2}-?[01][0-9]-?[0-3][0-9](?:[T_ -]?[0-9]{2}(?:[-:_]?[0-9]{2}){1,2})?"
    r"|(?<![0-9])1[0-9]{9,12}(?![0-9])"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
    r"|(?<![0-9a-z])(?=[0-9]*[a-f])(?=[a-f]*[0-9])[0-9a-f]{8,}(?![0-9a-z])"
)
_LAST_NUMBER = re.compile(r"(?<![0-9.])[0-9]{1,15}$")
#: A number that is glued to any other word is part of a name, as in `llama3`.
_BEFORE_A_COUNT = re.compile(
    r"(^|[^a-z]|s|rollout|sample|output|gen|log|data|eval|val|train)$", re.IGNORECASE
)
#: A number is a step if it is the whole name, or numbers a batch: `7`, `rollouts_7`, `eval_7`.
#: It is none if it numbers anything else: `prompt_0004`, `django-1867`, `run-10-01_09-06-24`.
_BEFORE_A_STEP = re.compile(
    r"(.*(rollout|sample|output|generation|completion|response|episode|result|trace)s"
    r"|.*trajectories|(.*[^a-z])?(eval|val|train))?[-_= ]?",
    re.IGNORECASE,
)
#: A number after one of these words tells runs apart.
RUN_WORD = re.compile(rf"(?:(?<![a-z])(?:{'|'.join(RUN_WORDS)})|[0-9]e)[-_= ]?$", re.IGNORECASE)


@dataclass(frozen=True)
class Place:
    """`run` is the path with a `*` for whatever varies within one run."""

    run: str
    step: int | None = None
    split: str | None = None


def split_name(word: str) -> str:
    word = word.strip().lower()
    return "eval" if word in _EVAL_WORDS else "train" if word in _TRAIN_WORDS else word


def is_shard(name: str) -> bool:
    return _SHARD.search(name) is not None


def stem(name: str) -> str:
    """A file's own name, without folders and suffixes."""
    base = uncompressed_name(name).rpartition("/")[2]
    return base.rpartition(".")[0] or base


def masked(name: str) -> str:
    """A path without its suffixes, with a `*` for each shard, and for a time or id in its name."""
    folder, slash, _ = name.rpartition("/")
    return _SHARD.sub("*", folder + slash + _STAMP.sub("*", stem(name)))


def locate(name: str) -> Place:
    folders, path = name.split("/")[:-1], masked(name)
    step = None
    for pattern in _STEP_PATTERNS:
        if step is None and (found := pattern.findall(path)):
            step = int(found[-1].lower().replace("k", "000"))
        path = pattern.sub(lambda match: match[0].removesuffix(match[1]) + "*", path)
    components = path.split("/")
    for position in reversed(range(len(components))):
        component = components[position]
        is_file = position == len(folders)
        number = _LAST_NUMBER.search(component)
        before = component[: number.start()] if number else ""
        if not number or RUN_WORD.search(before) or not _BEFORE_A_COUNT.search(before):
            continue
        if is_file or (component.isdigit() and not _STAMP.fullmatch(component)):
            components[position] = before + "*"
            unsaid = step is None or not (is_file or any(p.search(name) for p in _STEP_PATTERNS))
            if unsaid and _BEFORE_A_STEP.fullmatch(before):
                step = int(number[0])
    return Place("/".join(components), step, _split_in(name))


def locate_folder(folder: str) -> Place:
    """The place of all files in a folder, whose own names say nothing of step, split or run."""
    return locate(f"{folder}/*.json" if folder else "*.json")


def _split_in(name: str) -> str | None:
    """The word nearest to the file decides: `eval_run/train/1.jsonl` is training."""
    words = re.findall(r"[a-z]+", name.rpartition(".")[0].lower())
    splits = [split_name(word) for word in words if word != "dev"]
    return next((split for split in reversed(splits) if split in ("train", "eval")), None)
