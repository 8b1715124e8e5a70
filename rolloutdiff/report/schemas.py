"""JSON Schemas of the rollout table and of everything that `--json` writes."""

from __future__ import annotations

from typing import Any

import msgspec
import polars as pl

from rolloutdiff.analysis.compare.results import CompareResult
from rolloutdiff.analysis.doctor import DoctorResult
from rolloutdiff.analysis.evaluate import EvaluateResult
from rolloutdiff.analysis.live.notices import Notice
from rolloutdiff.analysis.regrade.results import RegradeResult
from rolloutdiff.analysis.results import ScanResult
from rolloutdiff.analysis.runs.results import RunsResult
from rolloutdiff.commands.dumps import Contents
from rolloutdiff.commands.show import EventView, ListView, RolloutView
from rolloutdiff.commands.show_feature import FeatureView
from rolloutdiff.commands.tracking.events import AsTrack
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.features.registry import MEASURES
from rolloutdiff.schema import COMPONENT_PREFIX, META_PREFIX, ROLLOUT_COLUMNS
from rolloutdiff.signatures.catalogue import SignatureInfo

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
#: Command -> the types of which it writes one.
_RESULTS: dict[str, list[Any]] = {
    "scan": [ScanResult],
    "compare": [CompareResult],
    "runs": [RunsResult],
    "regrade": [RegradeResult],
    "doctor": [DoctorResult],
    "evaluate": [EvaluateResult],
    "watch": [Notice],
    "show": [EventView, RolloutView, FeatureView, ListView, AsTrack],
    "ingest": [Contents],
    "signatures": [list[SignatureInfo]],
}
_IDS = {
    "rollout_id": "From the step, the prompt and the completion; never from the path or reward.",
    "group_id": "The rollouts sampled for one prompt at one step.",
    "prompt_id": "The dump's id of the problem if it has one, else a hash of the prompt.",
}


def json_schema(name: str | None) -> dict[str, Any]:
    """One schema, or all of them by name."""
    names = ["rollout", *_RESULTS]
    if name is None:
        return {each: json_schema(each) for each in names}
    if name not in names:
        raise UsageError(f"There is no schema {name!r}. {suggest(name, names)}")
    if name == "rollout":
        return {"$schema": _DIALECT, **_rollout()}
    roots, definitions = msgspec.json.schema_components(_RESULTS[name])
    root = roots[0] if len(roots) == 1 else {"anyOf": list(roots)}
    return {"$schema": _DIALECT, "title": f"rolloutdiff {name}", **root, "$defs": definitions}


def _rollout() -> dict[str, Any]:
    columns = {name: {"type": "string", "description": meaning} for name, meaning in _IDS.items()}
    typed = {name: (pl.Float64(), meaning) for name, meaning in MEASURES.items()}
    own = {
        name: {"type": [_json_type(kind), "null"], "description": meaning}
        for name, (kind, meaning) in (ROLLOUT_COLUMNS | typed).items()
        if not kind.is_nested()
    }
    return {
        "title": "rollout",
        "description": "A row of the `rollouts` view.",
        "type": "object",
        "properties": {**columns, **own},
        "patternProperties": {
            f"^{COMPONENT_PREFIX}": {
                "type": ["number", "boolean", "null"],
                "description": "A component of the reward.",
            },
            f"^{META_PREFIX}": {"description": "Another column of the dump."},
        },
        "required": [*_IDS, "step", "prompt", "completion"],
    }


def _json_type(kind: pl.DataType) -> str:
    if kind.is_numeric():
        return "integer" if kind.is_integer() else "number"
    return "boolean" if kind == pl.Boolean else "string"
