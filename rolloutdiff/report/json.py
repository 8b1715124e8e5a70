"""Results as JSON. Field names are the keys, and unknown values are null, never NaN."""

from __future__ import annotations

from typing import Any

import msgspec


def _plain(value: Any) -> Any:
    """NumPy's scalars and arrays, which statistics leave behind."""
    if hasattr(value, "tolist"):
        return value.tolist()
    raise NotImplementedError(f"Cannot write a {type(value).__name__} as JSON.")


def to_json_line(result: object) -> str:
    return msgspec.json.encode(result, enc_hook=_plain).decode()


def to_json(result: object) -> str:
    return msgspec.json.format(to_json_line(result), indent=2) + "\n"
