"""A run's own settings, from the config files that its trainer or its owner left beside it."""

from __future__ import annotations

import json
import math
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from rolloutdiff.errors import DumpError
from rolloutdiff.masking import is_secret
from rolloutdiff.readers.files import is_url, uncompressed_name
from rolloutdiff.words import one_line, public_name

MAX_BYTES, MAX_SETTINGS = 1_000_000, 20_000
_SUFFIXES = (".json", ".yaml", ".yml", ".toml")
#: In the order in which they win, where two hold the same setting.
_NAMES = ("config", "args", "training_args", "train_config", "run_config", "hparams", "params")
_FOLDERS = (".", ".hydra", "wandb/latest-run/files")
_QUOTED = r" '[^']{2,}'"
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,11})(\.\d*)?([eE][-+]?\d{1,2})?")


@dataclass(frozen=True)
class RunSettings:
    #: By dotted name. None if no file was found.
    values: dict[str, Any] | None
    #: Relative to the dump's folder.
    files: list[str]


def settings_files(dump: str, others: Collection[str] = ()) -> list[Path]:
    """Those named after the dump, then those in its folder, or else those in the folder above.

    The folder above is not searched if it holds any of the `others`, which are the other runs.
    """
    path = Path(dump).expanduser().absolute()
    if is_url(dump) or not path.exists():
        return []
    folder = path if path.is_dir() else path.parent
    stem = path.name if path.is_dir() else Path(uncompressed_name(path.name)).stem
    own = [f"{stem}{joint}config{end}" for joint in "._-" for end in _SUFFIXES]
    own += [stem + end for end in _SUFFIXES[1:]]
    files = [*_existing(path.parent, own), *_configs_in(folder)]
    shared = any(
        Path(other).expanduser().absolute().is_relative_to(folder.parent) for other in others
    )
    if not files and not shared:
        files = _configs_in(folder.parent)
    return [file for file in files if file != path]


def read_settings(dump: str, others: Collection[str] = ()) -> RunSettings:
    """From its `settings_files`, of which the first wins."""
    files, path = settings_files(dump, others), Path(dump).expanduser().absolute()
    folder = path if path.is_dir() else path.parent
    values: dict[str, Any] = {}
    for file in files:
        values |= {name: value for name, value in _read(file).items() if name not in values}
    names = [
        str(file.relative_to(folder) if file.is_relative_to(folder) else Path("..", file.name))
        for file in files
    ]
    return RunSettings(values if files else None, names)


def is_settings_file(name: str) -> bool:
    stem, _, suffix = Path(name).name.lower().rpartition(".")
    return f".{suffix}" in _SUFFIXES and (stem in _NAMES or stem.endswith("config"))


def _configs_in(folder: Path) -> list[Path]:
    names = [name + suffix for name in _NAMES for suffix in _SUFFIXES]
    return [file for place in _FOLDERS for file in _existing(folder / place, names)]


def _existing(folder: Path, names: list[str]) -> list[Path]:
    """In the order of `names`, in any letter case."""
    present = {file.name.lower(): file for file in sorted(folder.glob("*"))}
    return [file for name in names if (file := present.get(name.lower())) and file.is_file()]


def _read(file: Path) -> dict[str, Any]:
    import yaml

    try:
        if file.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES // 10**6} MB")
        content, suffix = file.read_bytes(), file.suffix.lower()
        if suffix == ".toml":
            table = tomllib.loads(content.decode("utf-8-sig"))
        else:
            table = json.loads(content) if suffix == ".json" else yaml.safe_load(content)
        if not isinstance(table, Mapping):
            raise ValueError("it does not hold settings by name")
        flat = list(islice(_flattened(table, ""), MAX_SETTINGS + 1))
        if len(flat) > MAX_SETTINGS:
            raise ValueError(f"it holds over {MAX_SETTINGS:,} settings")
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        said = str(error)
        if isinstance(error, yaml.MarkedYAMLError):  # Its message quotes the line, key and all.
            mark = error.problem_mark
            said = (
                f"{re.sub(_QUOTED, '', error.problem or '')} at line {mark.line + 1 if mark else 1}"
            )
        problem = one_line(said, 200).rstrip(".")
        mend = f"It must be plain {file.suffix[1:].upper()}."
        raise DumpError(f"Cannot read the settings in {file.name}: {problem}. {mend}") from error
    # Reports are passed on, so a setting that may be a credential is never read.
    return {name: _public(value) for name, value in flat if not is_secret(name, value)}


def _flattened(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping) and "value" in value and set(value) <= {"value", "desc"}:
        yield from _flattened(value["value"], name)  # as Weights & Biases writes a setting
    elif isinstance(value, list) and not any(isinstance(item, Mapping | list) for item in value):
        yield name, [_plain(item) for item in value]
    elif isinstance(value, Mapping | list):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if key != "_wandb":
                yield from _flattened(item, f"{name}.{key}" if name else str(key))
    else:
        yield name, _plain(value)


def _plain(value: Any) -> Any:
    """One value for one meaning: YAML reads `1e-5` as text, and `4.0` and `"4"` are `4`."""
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        value = float(value)
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() and abs(value) < 1e15 else value
    if value is None or isinstance(value, int):
        return value
    return str(value).strip()


def _public(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_public, value))
    return public_name(value) if isinstance(value, str) else value
