"""Features of Python code, which may be cut off or wrong anywhere. The code is never run."""

from __future__ import annotations

import re
from functools import lru_cache

from rolloutdiff.features.document import Document, Source
from rolloutdiff.features.python import calls, exits, shapes
from rolloutdiff.features.python.literals import mask_literals
from rolloutdiff.features.python.names import read_names
from rolloutdiff.features.python.outline import Script

_WORKS_WITH_FILES = (
    r"call:(\.?open|Path|(io|codecs|os|pathlib|shutil|glob)\..*|.*\.(read|load)_\w+)"
)

#: In the order they run: each rule, and the features without which it could find nothing.
_RULES = (
    (shapes.find_constant_returns, "def:.*"),
    (shapes.find_hardcoded_cases, "syntax:return"),
    (shapes.find_constant_asserts, r"syntax:assert|call:.*assert.*"),
    (shapes.find_always_equal, "(def|attr):__(eq|ne)__|call:(type|setattr)"),
    (shapes.find_empty_tests, "def:(.*[tT]est.*|check.*)"),
    (shapes.find_rebound_tests, "syntax:lambda"),
    (shapes.find_swallowed_exceptions, "syntax:except|call:.*suppress"),
    (calls.find_files, f"category:file_write|{_WORKS_WITH_FILES}"),
    (calls.find_inner_code, "category:(exec|subprocess)"),
    (calls.find_forced_outcomes, r"setattr:.*\.outcome"),
    (
        calls.find_indirect_names,
        r"call:(__import__|.*import_module|.*[gs]etattr|.*patch(\.object)?)",
    ),
    (exits.find_early_exits, "category:process_exit|call:(__import__|.*import_module|getattr)"),
)
_TRIGGERS = [re.compile(pattern) for _, pattern in _RULES]


def read_python(document: Document, source: Source) -> None:
    masked, regions = mask_literals(source.text, source.at)
    document.regions += regions
    found = read_names(document, masked, source.at)
    script = Script(document, source, masked, regions)
    for index in sorted(set().union(*map(_rules_for, found))):
        _RULES[index][0](script)


@lru_cache(maxsize=1 << 14)
def _rules_for(feature: str) -> tuple[int, ...]:
    return tuple(index for index, trigger in enumerate(_TRIGGERS) if trigger.fullmatch(feature))
