"""Typed options and thresholds, and the TOML file that sets them."""

from __future__ import annotations

import dataclasses
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta

from rolloutdiff.errors import UsageError, suggest

Share = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=1)]
T = TypeVar("T")


@dataclass(frozen=True)
class ReadOptions:
    """The options that change which rows a dump gives."""

    format: str | None = None
    #: Field of the rollout table (or `reward_<name>`) -> the dump's column, as a dotted path.
    map: dict[str, str] = field(default_factory=dict)
    #: As typed: `1,0.5` in the dump's column order, or `name=1,other=0.5`.
    reward_weights: str | None = None
    group_size: int | None = None
    split: str | None = None
    join: str | None = None
    on: tuple[str, ...] = ()


@dataclass(frozen=True)
class Selection:
    """Filters that apply when a store is read. Steps are inclusive."""

    first_step: int | None = None
    last_step: int | None = None
    where: str | None = None


@dataclass(frozen=True)
class Execution:
    """Where work is done and kept. None of this changes a result."""

    store: str | None = None
    workers: int | None = None
    engine: Literal["local", "ray"] = "local"
    ray_address: str | None = None


@dataclass(frozen=True)
class ScreenSettings:
    """Which changes count as events, in `scan` and `compare`."""

    #: A feature is screened once it is seen in this many groups.
    min_groups: Count = 5
    #: The chance of any event in an unchanged run.
    level: Share = 0.025
    #: Permutations that calibrate the screen. The smallest p-value is 1 / (permutations + 1).
    permutations: Count = 199
    #: Seeds the permutations and bootstraps.
    seed: Annotated[int, Meta(ge=0)] = 0
    #: A change of this much prevalence is of practical size.
    min_change: Share = 0.05
    #: So is a change by this factor, if it is also at least `min_rare_change`.
    min_ratio: Positive = 3.0
    #: See `min_ratio`.
    min_rare_change: Share = 0.01
    #: A measure must move by this many of its standard deviations over rollouts.
    min_measure_change: Positive = 0.2


@dataclass(frozen=True)
class Config:
    """Every threshold of the tool. Each field is a section of the `--config` file."""

    screen: ScreenSettings = field(default_factory=ScreenSettings)
    #: Signature id -> its section, which the signature checks against its own settings.
    signatures: dict[str, dict[str, Any]] = field(default_factory=dict)


def read_toml(path: str | Path) -> dict[str, Any]:
    """A TOML file as people save it, with or without a byte-order mark."""
    try:
        raw = Path(path).read_bytes()
        utf16 = raw[:2] in (b"\xff\xfe", b"\xfe\xff")
        return tomllib.loads(raw.decode("utf-16" if utf16 else "utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from error


def build_settings(kind: type[T], values: Mapping[str, Any], section: str) -> T:
    """One section of a TOML file as the dataclass `kind`. Unknown keys are refused."""
    known = [f.name for f in dataclasses.fields(kind)]  # type: ignore[arg-type]
    for key in values:
        if key not in known:
            raise UsageError(f"Unknown key {key!r} in [{section}]. {suggest(key, known)}")
    try:
        return msgspec.convert(dict(values), kind)
    except msgspec.ValidationError as error:
        problem = str(error).replace(" - at `$.", " for `")
        raise UsageError(f"Wrong value in [{section}]: {problem}.") from error


def load_config(path: str | Path | None) -> Config:
    """The defaults, overridden by a TOML file.

    A signature's section is `[signatures.ID]`, or just `[ID]`.
    """
    if path is None:
        return Config()
    defaults = vars(Config())
    sections: dict[str, Any] = {"signatures": {}}
    for name, values in read_toml(path).items():
        if not isinstance(values, dict):
            keys = {
                f"{section}.{key}"
                for section, settings in defaults.items()
                for key in getattr(settings, "__dict__", ())
            }
            raise UsageError(f"{name!r} in {path} is outside any section. {suggest(name, keys)}")
        if name == "signatures":
            sections[name].update(values)
        elif name.isupper():
            sections["signatures"][name] = values
        elif name in defaults:
            sections[name] = build_settings(type(defaults[name]), values, name)
        else:
            raise UsageError(f"Unknown section [{name}] in {path}. {suggest(name, defaults)}")
    for name, values in sections["signatures"].items():
        if not isinstance(values, dict):
            raise UsageError(f"{name!r} in [signatures] must be a section: [signatures.{name}].")
    return Config(**sections)
