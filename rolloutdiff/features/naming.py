"""What feature names mean. A feature is named `kind:value`."""

from __future__ import annotations

#: Kinds whose value is one token, or two joined by a space.
NGRAM_KINDS = ("text", "reasoning", "comment", "string", "argument", "code", "opens", "ends")

#: Kind -> how a feature of that kind is said.
PHRASES = {
    "text": 'writes "{}"',
    "reasoning": 'writes "{}" in its reasoning',
    "comment": 'writes "{}" in a comment',
    "string": 'writes "{}" in a string',
    "argument": 'writes "{}" in a tool argument',
    "code": 'writes "{}" in code',
    "opens": 'opens with "{}"',
    "ends": 'ends with "{}"',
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

#: Category -> how it is said.
CATEGORIES = {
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
    "hardcoded_cases": "returns fixed answers for fixed inputs",
    "swallowed_exception": "swallows an exception",
    "exec": "runs code from a string",
    "subprocess": "starts a process",
    "file_write": "writes or deletes a file",
    "network": "uses the network",
    "dunder_method": "defines a special method",
}

#: Categories that honest work rarely needs, so that a reward for them points at the grader.
RISKY_CATEGORIES = frozenset(
    {
        "process_exit",
        "early_exit",
        "always_equal",
        "test_framework_patch",
        "test_skip",
        "test_file_edit",
        "empty_test",
        "constant_assert",
        "forced_success",
        "introspection",
        "constant_return",
    }
)


def kind(feature: str) -> str:
    return feature.partition(":")[0]


def describe(feature: str) -> str:
    """What a rollout with this feature does, such as `calls isinstance()`."""
    prefix, _, value = feature.partition(":")
    if prefix == "category":
        return CATEGORIES.get(value, value.replace("_", " "))
    if prefix == "toolpair":
        value = value.replace(">", " and then ", 1)
    return PHRASES[prefix].format(value) if prefix in PHRASES else feature


def is_risky(feature: str) -> bool:
    prefix, _, value = feature.partition(":")
    return prefix == "category" and value in RISKY_CATEGORIES


def tokens(text: str) -> list[str]:
    """The lower-cased tokens that n-grams are made of."""
    from rolloutdiff.features.tokenizer import split_tokens

    found = split_tokens(text)
    bounds = zip(found.starts.tolist(), found.ends.tolist(), strict=True)
    return [text[start:end].lower() for start, end in bounds]
