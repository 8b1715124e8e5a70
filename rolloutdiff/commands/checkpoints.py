"""The checkpoint to go back to, where a trainer saved any beside its dump."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path

from rolloutdiff.analysis.results import ScanResult
from rolloutdiff.commands.values import absolute

#: `checkpoint-100` (TRL, ms-swift), `global_step_100` (verl, SkyRL), `step_100` (prime-rl, NeMo).
_CHECKPOINT = re.compile(r"(?:checkpoint|ckpt|global_?step|step|iter)[-_]?(\d+)", re.IGNORECASE)
_CHECKPOINT_FOLDERS = ("checkpoints", "ckpts", "weights")
#: What a model's folder holds. A folder of rollouts may be named after its step too.
_MODEL_FILES = ("*.safetensors", "*.bin", "*.pt", "*.distcp", "actor", "policy", "trainer")


def with_checkpoint(result: ScanResult, dump: str | None) -> ScanResult:
    step = result.verdict.keep_step
    if step is None or dump is None:
        return result
    return replace(result, verdict=replace(result.verdict, checkpoint=last_checkpoint(dump, step)))


def last_checkpoint(dump: str, step: int) -> str | None:
    """The latest one up to `step`, relative to the dump's folder.

    The folder above is searched only if the dump's own holds none, as it may hold other runs.
    """
    path = Path(absolute(dump))
    if not path.exists():
        return None
    folder = path if path.is_dir() else path.parent
    saved = _saved_in(folder) or _saved_in(folder.parent)
    earlier = [number for number in saved if number <= step]
    return os.path.relpath(saved[max(earlier)], folder) if earlier else None


def _saved_in(folder: Path) -> dict[int, Path]:
    return {
        int(named[1]): path
        for place in (".", *_CHECKPOINT_FOLDERS)
        for path in sorted((folder / place).glob("*"))
        if (named := _CHECKPOINT.fullmatch(path.name))
        and any(next(path.glob(pattern), None) for pattern in _MODEL_FILES)
    }
