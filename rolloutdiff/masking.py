"""Keys and passwords: telling them by their name or their form, and masking them in text.

The scanners for source code, such as detect-secrets, work on files line by line and give no span
in a text, so the forms are listed here.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from dataclasses import replace

from rolloutdiff.schema import Citation

#: Words that make a name that of a secret.
_SECRET_WORDS = (
    "secret|passw|passphrase|credential|authorization|webhook|cookie|bearer|"
    "(?:api|access|private|auth)_?(?:key|token)"
)
_SECRET_NAME = re.compile(rf"{_SECRET_WORDS}|(?<![a-z])(?:pwd|pass|dsn|auth|pat)(?![a-z_])")
#: These do so too, unless the word before them says that a column or a piece of text is meant.
_KEY_NAME = re.compile(r"(?:([a-z]+)_)?(?<![a-z])(?:key|token)s?(?![a-z])")
_NO_SECRET = frozenset(
    {"eos", "bos", "pad", "unk", "sep", "cls", "mask", "stop", "special", "start", "end", "think"}
    | {"image", "video", "audio", "max", "min", "new", "per", "num", "sort", "group", "fn"}
    | {"prompt", "response", "completion", "reward", "answer", "label", "input", "output", "text"}
)

#: Each form's group is the secret. A vendor's prefix stays, to show what was there.
_FORMS = [
    r"(?<![A-Za-z0-9])(?:sk|rk)[-_](?=[\w-]*[0-9A-Z])([\w-]{6,})",
    r"(?<![A-Za-z0-9])(?:hf|gh[pousr]|gsk|npm|r8)_(?=[a-z]*[0-9A-Z])([A-Za-z0-9]{5,})(?!\w)",
    r"(?:github_pat_|glpat-|wandb_v1_|xox[abeprs]-|xapp-|xai-|nvapi-|pplx-|tvly-|pypi-|AIza|ya29\.)"
    r"([\w-]{16,})",
    r"\b(?:AKIA|ASIA)([A-Z0-9]{16})\b",
    r"\beyJ([\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    r"PRIVATE KEY(?: BLOCK)?-----([A-Za-z0-9+/=\s\\]+)",
    r"(?:hooks\.slack\.com/\w+|/api/webhooks)/([\w/-]{8,})",
    r"://[^\s/:@]{0,200}:([^\s/@]{1,500})@",
    r"(?:Bearer|Authorization: (?:Basic|Token)) +(?=[a-z]*[0-9A-Z._-])([\w.~+/=-]{8,})",
    # A value that is given to a secret's name: in quotes, or with a digit, unlike most code.
    rf"(?i)(?:{_SECRET_WORDS}|api-key)[\w-]{{0,30}}[\"']? *[:=] *\\?[\"']([^\s\"']{{6,}})",
    rf"(?i)(?:{_SECRET_WORDS}|api-key|[_-](?:key|token)\b)[\w-]{{0,30}}(?:\\?[\"'])? *[:= ] *"
    r"(?:\\?[\"'])?(?=[\w+/=-]*\d)(?=[\w+/=-]*[a-z])([\w+/=!@#$%^&*~-]{8,})",
]
_SECRETS = [re.compile(form) for form in _FORMS]
#: Letters and digits that alternate as no word's do: a key without a prefix, or a hash.
_RANDOM = re.compile(r"(?<![A-Za-z0-9])(?=(?:[A-Za-z]*+[0-9]++(?=[A-Za-z])){3})([A-Za-z0-9]{24,})")
_HASH_NAME = re.compile(r"commit|sha|hash|revision|checksum")
_WORD = re.compile(r"[A-Za-z0-9]{5,}")
_SHORTEST_VARIABLE = 8


def is_secret(name: str, value: object) -> bool:
    """Whether a setting may hold a credential, by its dotted name or by its value."""
    plain = re.sub(r"(?<=[a-z])(?=[A-Z])|[\s-]+", "_", name).lower()
    if isinstance(value, list):
        return is_secret(name, " ".join(item for item in value if isinstance(item, str)))
    if _SECRET_NAME.search(plain):
        return True
    if not isinstance(value, str) or not value:
        return False
    is_random = _RANDOM.fullmatch(value) and not _HASH_NAME.search(plain)
    is_key = any(found[1] not in _NO_SECRET for found in _KEY_NAME.finditer(plain))
    return bool(is_key or is_random or any(form.search(value) for form in _SECRETS))


def find_secrets(text: str) -> list[str]:
    """What has the form of one, and the values of this process's own secret variables."""
    found = [match[1] for form in (*_SECRETS, _RANDOM) for match in form.finditer(text)]
    return found + [
        value
        for name, value in os.environ.items()
        if len(value) >= _SHORTEST_VARIABLE
        and value in text
        and is_secret(name, value)
        and not os.path.isabs(value)
    ]


def mask(text: str, known: Collection[str] = ()) -> str:
    """The text with a star for each character of a secret, so that places in it still hold.

    A word that is a part of a `known` secret is masked too, in any letter case.
    """
    parts = [word for word in _WORD.findall(text) if any(word.lower() in k.lower() for k in known)]
    for secret in sorted({*find_secrets(text), *parts}, key=len, reverse=True):
        text = text.replace(secret, "*" * len(secret))
    return text


def mask_citation(cited: Citation) -> Citation:
    """Masked as one text, since the excerpt may begin or end inside a key."""
    text = mask(cited.text_before + cited.excerpt + cited.text_after)
    start, end = len(cited.text_before), len(cited.text_before) + len(cited.excerpt)
    return replace(
        cited,
        text_before=text[:start],
        excerpt=text[start:end],
        text_after=text[end:],
        prompt=mask(cited.prompt),
    )
