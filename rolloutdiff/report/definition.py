"""A tracked behaviour's definition as TOML, which is safe to print and to append to a file."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

from rolloutdiff.words import one_line

if TYPE_CHECKING:
    from rolloutdiff.commands.tracking.events import AsTrack


def to_toml(track: AsTrack) -> str:
    tally = f"# In the run that it was taken from, it finds {track.found:,} rollouts."
    if track.carriers is not None and not track.found == track.both == track.carriers:
        tally += (
            f"\n# Of the {track.carriers:,} that showed it there, {track.both:,} are among them."
        )
    name = track.name if track.name.isascii() else _value(track.name)
    keys = [f"{key} = {_value(value)}" for key, value in track.keys.items()]
    return "\n".join([f"# {one_line(track.title, 200)}", tally, f"[{name}]", *keys]) + "\n\n"


def _value(value: Any) -> str:
    """JSON's strings and numbers are TOML's, once every unprintable character is escaped."""
    if isinstance(value, list):
        return "[\n" + "".join(f"  {_value(item)},\n" for item in value) + "]"
    written = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in written)
