"""DuckDB's errors as ours."""

from __future__ import annotations

from rolloutdiff.errors import UsageError

#: Starts the text of an error that one of our views raises on purpose.
OURS = "rolloutdiff: "


def explain_sql_error(error: Exception) -> UsageError:
    """What a view had to say, or else DuckDB's own message and where to look."""
    message = str(error).strip()
    _, marker, ours = message.partition(OURS)
    if marker:
        return UsageError(ours.partition("\n")[0])
    return UsageError(f"{message}\nTo list the views and their columns: rolloutdiff sql DUMP")
