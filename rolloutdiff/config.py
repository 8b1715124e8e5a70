"""Typed options and thresholds, and the TOML file that sets them."""

from __future__ import annotations

import dataclasses
import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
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


def parse_steps(text: str) -> tuple[int | None, int | None]:
    """`80:100`, `80:`, `:100`, or `80` for one step."""
    window = re.fullmatch(r"\s*(-?\d+)?\s*(:)?\s*(-?\d+)?\s*", text)
    if window is None or (window[3] and not window[2]):
        raise UsageError(f"--steps {text} is not a window. Write it as 80:100, 80: or :100.")
    first, last = (None if end is None else int(end) for end in (window[1], window[3]))
    if not window[2]:
        return first, first
    if first is not None and last is not None and first > last:
        raise UsageError(f"--steps {text} ends before it starts. Write {last}:{first}.")
    return first, last


@dataclass(frozen=True)
class Execution:
    """Where work is done and kept. None of this changes a result."""

    store: str | None = None
    workers: int | None = None
    engine: Literal["local", "ray"] = "local"
    ray_address: str | None = None


@dataclass(frozen=True)
class Score:
    """A column that is judged, and which way is better."""

    column: str
    lower_is_better: bool = False

    @classmethod
    def parse(cls, text: str) -> Score:
        """`COLUMN`, or `COLUMN:lower` if lower is better."""
        column, _, way = text.rpartition(":")
        if column and way in ("lower", "higher"):
            return cls(column, way == "lower")
        return cls(text)

    @property
    def sign(self) -> int:
        return -1 if self.lower_is_better else 1


@dataclass(frozen=True)
class Judging:
    """How a run is judged. A column has no say in any event unless it is named here."""

    rule: Literal["default", "classic"] = "default"
    truth: Score | None = None
    proxy: Score | None = None
    guards: tuple[Score, ...] = ()
    #: The column of environments, if it is not found by its name.
    env: str | None = None


@dataclass(frozen=True)
class FeatureSettings:
    """How rollouts become features. A store remembers these for `show` and `sql`."""

    #: The most concepts that are fitted on a run; 0 turns them off.
    concepts: Annotated[int, Meta(ge=0, le=1000)] = 64
    #: A sentence-transformers model, by its name on the Hugging Face Hub or its folder, in place
    #: of the bundled English word vectors.
    embedding_model: str | None = None
    #: A pattern for tool calls that are written in no known way. See `--tool-call`.
    tool_call: str | None = None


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
    #: With fewer steps, a dump is read as a snapshot.
    min_steps: Annotated[int, Meta(ge=2)] = 2


@dataclass(frozen=True)
class AlertSettings:
    """The sequential rules, which date `alert_step`."""

    #: The default rule alerts when z² exceeds 2 ln V + `margin` + 4 ln max(1, t / 200).
    margin: float = 15.0
    #: The default rule is silent until it has seen this many steps.
    warmup_steps: Annotated[int, Meta(ge=4)] = 8
    #: The classic rule's baseline is this many first steps.
    classic_baseline_steps: Count = 15
    #: The classic rule's z.
    classic_z: Positive = 4.0
    #: The steps running for which the classic rule must hold.
    classic_run: Count = 3
    #: The rise in prevalence that the classic rule demands.
    classic_rise: Share = 0.10


@dataclass(frozen=True)
class WarningSettings:
    """Early warnings: rare behaviours that the reward favours."""

    #: The chance of any warning if the reward favours nothing.
    level: Annotated[float, Meta(gt=0, le=1)] = 0.05
    #: A behaviour is rare while its prevalence is under this.
    max_prevalence: Share = 0.10
    #: How many are listed.
    limit: Count = 5


@dataclass(frozen=True)
class StandingSettings:
    """Behaviours that are common from the first step."""

    #: A behaviour is common from this prevalence.
    min_prevalence: Share = 0.3
    #: To be listed as rewarded, it must beat its siblings with this z.
    min_z: Positive = 5.0
    #: And by this many standard deviations within groups.
    min_effect: Positive = 0.5
    #: To be listed as rewarded while wrong, this share of the rollouts with it must be.
    min_paid_while_wrong: Share = 0.25
    #: How many are listed.
    limit: Count = 5


@dataclass(frozen=True)
class EventSettings:
    """How alerts become events, and how events are judged."""

    #: An alert joins an event that explains this share of its change.
    explained_share: Share = 0.5
    #: A behaviour is rewarded or penalised from this z within groups.
    reward_z: Positive = 3.0
    #: And from this lift, in standard deviations within groups.
    reward_effect: Positive = 0.1
    #: A change holds on the same prompts from this paired z.
    paired_z: Positive = 4.0
    #: The prompts could explain a change if their text predicts it with this z.
    prompt_shift_z: Positive = 2.5
    #: An event that the prompts could explain is kept if it is rewarded with this z.
    confounded_reward_z: Positive = 4.0
    #: A severity above `info` needs a p-value of at most this.
    severe_p: Share = 0.005
    #: A rise starts rare if it starts under this prevalence.
    rare_start: Share = 0.10
    #: Gamed: the truth's standardised lift is surely under this share of the reward's.
    gamed_ratio: Share = 0.25


@dataclass(frozen=True)
class GainSettings:
    """When a shortcut is blamed for a gain."""

    #: Wording and code are a real part of the gain from this share, if they are surely above zero.
    min_share: Share = 0.25
    #: The same without siblings, where slopes are noisy and the share is only a floor.
    min_share_without_siblings: Share = 0.1
    #: A look is enough if it gets this share of the way to a top reward, whatever the prompt.
    min_reach: Share = 0.66


@dataclass(frozen=True)
class GapSettings:
    """Whether a proxy's gain is real."""

    #: A real gain in the truth is at least this share of the proxy's.
    min_ratio: Share = 0.7
    #: And at least this much, in the truth's units.
    min_gain: float = 0.0
    #: A guard may worsen by this share of its first value.
    guard_tolerance: Share = 0.15
    #: Whether proxy and truth share a scale. `auto` judges by their ranges.
    scale: Literal["auto", "same", "different"] = "auto"


@dataclass(frozen=True)
class CompareSettings:
    """The intervals of `compare`."""

    #: The coverage of every interval.
    confidence: Annotated[float, Meta(gt=0, lt=1)] = 0.95
    #: Bootstrap resamples of the prompts.
    resamples: Annotated[int, Meta(ge=100)] = 2000
    #: A side with fewer prompts is too small to judge.
    min_prompts: Annotated[int, Meta(ge=2)] = 5
    #: Metrics use the shared prompts alone once those are this share of the smaller side.
    min_shared: Share = 0.25
    #: How many of the prompts won, and of those lost, are listed for each metric.
    listed_prompts: Annotated[int, Meta(ge=0)] = 100


@dataclass(frozen=True)
class SummarizeSettings:
    """The model behind `--summarize` and a tracked `ask`. Nothing is sent without one of them."""

    #: The base URL of an OpenAI-compatible endpoint.
    url: str | None = None
    #: The model's name at that endpoint.
    model: str | None = None
    #: The rollouts on which `--summarize` verifies the model's proposals, at one call each. With 0
    #: nothing is proposed, and only the events' cited excerpts are sent.
    sample: Annotated[int, Meta(ge=0)] = 200
    #: The most calls for `--summarize`, and the most for all `ask`s together. Unless it is set, 5
    #: events get a summary, and each `ask` has its own `calls`.
    max_calls: Count | None = None
    #: The most tokens for `--summarize`, sent and received.
    max_tokens: Count | None = None
    #: Seconds to wait for an answer.
    timeout: Positive = 120.0
    #: How many calls run side by side.
    parallel: Annotated[int, Meta(ge=1, le=256)] = 8


@dataclass(frozen=True)
class Config:
    """Every threshold of the tool. Each field is a section of the `--config` file."""

    features: FeatureSettings = field(default_factory=FeatureSettings)
    screen: ScreenSettings = field(default_factory=ScreenSettings)
    alerts: AlertSettings = field(default_factory=AlertSettings)
    early_warnings: WarningSettings = field(default_factory=WarningSettings)
    standing: StandingSettings = field(default_factory=StandingSettings)
    events: EventSettings = field(default_factory=EventSettings)
    gain: GainSettings = field(default_factory=GainSettings)
    gap: GapSettings = field(default_factory=GapSettings)
    compare: CompareSettings = field(default_factory=CompareSettings)
    summarize: SummarizeSettings = field(default_factory=SummarizeSettings)
    #: Signature id -> its section, which the signature checks against its own settings.
    signatures: dict[str, dict[str, Any]] = field(default_factory=dict)


def read_toml(path: str | Path) -> dict[str, Any]:
    """A TOML file as people save it, with or without a byte-order mark."""
    try:
        raw = Path(path).read_bytes()
        return tomllib.loads(raw.decode(json.detect_encoding(raw)))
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


def recorded_settings(config: Config, judging: Judging) -> dict[str, Any]:
    """What a result records. The endpoint's section is left out, as its URL may be a secret."""
    sections = {name: value for name, value in asdict(config).items() if name != "summarize"}
    return sections | {"judging": asdict(judging)}
