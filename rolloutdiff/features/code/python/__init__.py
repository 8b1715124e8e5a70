"""Features of Python code, which may be cut off or wrong anywhere. The code is never run."""

from __future__ import annotations

import re
from functools import lru_cache, reduce
from operator import or_

from rolloutdiff.features.code.python import calls, exits, files, shapes
from rolloutdiff.features.code.python.literals import mask_literals
from rolloutdiff.features.code.python.names import find_module_aliases, read_names
from rolloutdiff.features.code.python.notebook import read_cell_magic, read_shell_escapes
from rolloutdiff.features.code.python.outline import Script
from rolloutdiff.features.document import Document, Source

_WORKS_WITH_FILES = (
    r"call:(\.?open|Path|(io|codecs|os|pathlib|shutil|glob)\..*|.*\.(read|load)_\w+)"
)

#: Each rule, and the features without which it could find nothing. These only search the text.
_SEARCHES = (
    (shapes.find_constant_returns, "def:.*"),
    (shapes.find_hardcoded_cases, "syntax:return"),
    (shapes.find_constant_asserts, "syntax:assert|call:.*assert.*"),
    (shapes.find_rebound_tests, "syntax:lambda"),
    (shapes.find_equal_lambdas, "syntax:lambda"),
    (calls.find_forced_outcomes, r"setattr:.*\.outcome|attr:sys\.modules"),
)
_INDIRECT = "call:(__import__|.*import_module|getattr)"
#: These follow statements and arguments, which costs more. Exits come last, after indirect ones.
_WALKS = (
    (shapes.find_always_equal, "def:__(eq|ne)__"),
    (shapes.find_empty_tests, f"def:({shapes.TEST_NAME})"),
    (shapes.find_swallowed_exceptions, "syntax:except|call:.*suppress"),
    (files.find_files, f"category:file_write|{_WORKS_WITH_FILES}"),
    (calls.find_inner_code, "category:(exec|subprocess)"),
    (calls.find_indirect_names, rf"{_INDIRECT}|call:(.*setattr|.*patch(\.object)?)"),
    (calls.find_loaded_modules, r"attr:sys\.modules"),
    (exits.find_early_exits, rf"{_INDIRECT}|attr:sys\.modules|category:process_exit"),
)
_RULES = [(rule, re.compile(trigger)) for rule, trigger in (*_SEARCHES, *_WALKS)]


def read_python(document: Document, source: Source) -> None:
    if read_cell_magic(document, source):
        return
    masked, regions = mask_literals(source.text, source.at)
    document.regions += regions
    read_shell_escapes(document, source, masked)
    find_module_aliases(source.text, masked, document.aliases)
    found = read_names(document, masked, source.at)
    due = reduce(or_, map(_rules_for, found.values()), 0)
    script = Script(document, source, masked, regions)
    if due >> len(_SEARCHES):
        script.notable = [site for site in found if _rules_for(found[site]) >> len(_SEARCHES)]
    while due:
        lowest = due & -due
        _RULES[lowest.bit_length() - 1][0](script)
        due ^= lowest


@lru_cache(maxsize=1 << 14)
def _rules_for(features: tuple[str, ...]) -> int:
    """A bit for each rule that one of the features calls for."""
    return sum(
        1 << index
        for index, (_, trigger) in enumerate(_RULES)
        if any(map(trigger.fullmatch, features))
    )
