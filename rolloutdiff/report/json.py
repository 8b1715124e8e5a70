"""Results as JSON. Field names are the keys, and unknown values are null, never NaN."""

from __future__ import annotations

import msgspec

from rolloutdiff.commands.records import to_json_line as to_json_line


def to_json(result: object) -> str:
    return msgspec.json.format(to_json_line(result), indent=2) + "\n"
