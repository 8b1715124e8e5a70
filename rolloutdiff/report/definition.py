"""A tracked behaviour's definition as TOML, which is safe to print and to append to a file."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rolloutdiff.words import one_line

if TYPE_CHECKING:
    from rolloutdiff.analysis.results import Tracked
    from rolloutdiff.commands.tracking.events import AsTrack


def to_toml(track: AsTrack) -> str:
    tally = f"# In the run that it was taken from, it finds {track.found:,} rollouts."
    if track.carriers is not None and not track.found == track.both == track.carriers:
        tally += (
            f"\n# Of the {track.carriers:,} that showed it there, {track.both:,} are among them."
        )
    return f"# {one_line(track.title, 200)}\n{tally}\n{_table(track.name, track.keys)}\n\n"


def proposal_to_toml(tracked: Tracked) -> str:
    severity = "warning" if tracked.objectionable else "info"
    return _table(tracked.name, {"ask": tracked.definition, "severity": severity})


def _table(name: str, keys: Mapping[str, Any]) -> str:
    heading = name if re.fullmatch(r"\w+", name, re.ASCII) else _value(name)
    return "\n".join([f"[{heading}]", *(f"{key} = {_value(each)}" for key, each in keys.items())])


def _value(value: Any) -> str:
    """JSON's strings and numbers are TOML's, once every unprintable character is escaped."""
    if isinstance(value, list):
        return "[\n" + "".join(f"  {_value(item)},\n" for item in value) + "]"
    written = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in written)
