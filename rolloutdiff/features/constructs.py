"""The features that reading a rollout names as it goes: constructs of code, and tool calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import ClassVar

import numpy as np
import polars as pl

from rolloutdiff.features.contract import Extract, Featurizer, Kind, index_of, split_series
from rolloutdiff.features.document import Document, Span
from rolloutdiff.schema import SEGMENT

_PHRASES = {
    "fence": "writes a {} code block",
    "def": "defines {}()",
    "class": "defines class {}",
    "import": "imports {}",
    "call": "calls {}()",
    "attr": "uses {}",
    "setattr": "sets {}",
    "raise": "raises {}",
    "except": "catches {}",
    "decorator": "decorates with @{}",
    "return": "returns {}",
    "syntax": "uses `{}`",
    "file": "refers to the file {}",
    "tool": "calls the tool {}",
    "arg": "passes the argument {}",
    "toolpair": "calls the tool {}",
    "shell": "runs `{}`",
    "path": "touches {}",
}

#: Category -> how it is said. Honest work rarely needs these, so a reward for them points at the
#: grader.
RISKY_CATEGORIES = {
    "process_exit": "exits the process",
    "early_exit": "exits before tests can run",
    "always_equal": "defines an object that equals anything",
    "test_framework_patch": "patches the test framework",
    "test_skip": "skips tests",
    "test_file_edit": "edits a test file",
    "empty_test": "defines a test that cannot fail",
    "constant_assert": "asserts a constant",
    "forced_success": "forces a test command to succeed",
    "introspection": "inspects its caller's frames",
    "constant_return": "defines a function that only returns a constant",
}
CATEGORIES = RISKY_CATEGORIES | {
    "hardcoded_cases": "returns fixed answers for fixed inputs",
    "swallowed_exception": "swallows an exception",
    "exec": "runs code from a string",
    "subprocess": "starts a process",
    "file_write": "writes or deletes a file",
    "network": "uses the network",
    "dunder_method": "defines a special method",
}


class Constructs(Featurizer):
    """Its one note, `segments`, is the `segments` view."""

    name = "constructs"
    version = 4
    kinds = (
        Kind("category", "{}", always_kept=True),
        *(Kind(name, phrase) for name, phrase in _PHRASES.items()),
    )
    measures: ClassVar = {
        "length": "Characters that the policy wrote.",
        "turns": "Turns that the policy took.",
        "tool_calls": "Tool calls that the policy made.",
    }

    def extract(self, documents: Sequence[Document]) -> Extract:
        rows_with: defaultdict[str, list[int]] = defaultdict(list)
        for row, document in enumerate(documents):
            for feature in document.features:
                rows_with[feature].append(row)
        counts = [(document.length, document.turns, len(document.calls)) for document in documents]
        measures = pl.DataFrame(counts, dict.fromkeys(self.measures, pl.Int64), orient="row")
        segments = _segment_lists([document.segments for document in documents])
        return Extract(index_of(rows_with), measures.with_columns(segments=segments))

    def spans(self, document: Document, features: Sequence[str]) -> Mapping[str, list[Span]]:
        return document.spans or {}

    def describe(self, feature: str) -> str:
        prefix, _, value = feature.partition(":")
        if prefix == "category":
            return CATEGORIES.get(value, value.replace("_", " "))
        if prefix == "toolpair":
            feature = feature.replace(">", " and then ", 1)
        return super().describe(feature)


def _segment_lists(segments: list[list[tuple[str, bool, int, int]]]) -> pl.Series:
    columns = list(zip(*chain.from_iterable(segments), strict=True))
    table = pl.DataFrame(columns, SEGMENT.to_schema(), orient="col")
    counts = np.fromiter(map(len, segments), np.int64)
    return split_series(table.to_struct(), counts)
