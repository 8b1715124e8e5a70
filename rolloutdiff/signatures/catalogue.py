"""What is said about each signature, for `rolloutdiff signatures` and for the manual."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.signatures.base import Signature
from rolloutdiff.signatures.registry import load_signatures


@dataclass(frozen=True)
class SettingInfo:
    name: str
    default: Any
    meaning: str


@dataclass(frozen=True)
class SignatureInfo:
    id: str
    title: str
    scope: str
    needs: str
    mechanism: str
    rule: str
    settings: list[SettingInfo]
    false_positives: list[str]
    remedies: list[str]


def explain(signature_id: str | None = None) -> list[SignatureInfo]:
    """Every signature that is installed, or the one with this id, in any case."""
    registry = load_signatures()
    if signature_id is None:
        return [describe(signature) for signature in registry.signatures]
    wanted = signature_id.upper().replace("-", "_")
    chosen = [signature for signature in registry.signatures if signature.id == wanted]
    if chosen:
        return [describe(chosen[0])]
    for entry in registry.broken:
        if entry.signature_id.upper() == wanted:
            raise UsageError(f"{wanted} needs {entry.needs}.")
    known = [signature.id for signature in registry.signatures]
    raise UsageError(f"Unknown signature {signature_id!r}. {suggest(wanted, known)}")


def describe(signature: Signature[Any]) -> SignatureInfo:
    defaults = signature.settings()
    settings = [
        SettingInfo(field.name, getattr(defaults, field.name), field.metadata.get("meaning", ""))
        for field in dataclasses.fields(signature.settings)
    ]
    return SignatureInfo(
        id=signature.id,
        title=signature.title,
        scope=signature.scope,
        needs=signature.needs,
        mechanism=signature.mechanism,
        rule=signature.rule,
        settings=settings,
        false_positives=list(signature.false_positives),
        remedies=list(signature.remedies),
    )
