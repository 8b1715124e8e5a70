"""The built-in signatures and those of other packages, and their settings."""

from __future__ import annotations

import dataclasses
import sys
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

from rolloutdiff.config import Config, build_settings
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.signatures.base import Signature
from rolloutdiff.signatures.finding import Skipped

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

ENTRY_POINT_GROUP = "rolloutdiff.signatures"


@dataclass(frozen=True)
class Registry:
    signatures: list[Signature[Any]]
    #: The ids of those that other packages provide.
    plugins: set[str]
    #: Entry points that could not be loaded.
    broken: list[Skipped]


def find_plugins() -> list[EntryPoint]:
    """The signatures that other packages offer. None is loaded."""
    return list(_plugins_on(tuple(sys.path)))


@cache
def _plugins_on(search_path: tuple[str, ...]) -> list[EntryPoint]:
    """Once for each path, because it reads a file of every installed package."""
    from importlib.metadata import entry_points

    return sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda e: (e.name, e.value))


def load_signatures() -> Registry:
    from rolloutdiff.signatures.rules import BUILT_IN

    registry = Registry(list(BUILT_IN), set(), [])
    for entry in find_plugins():
        try:
            signature = entry.load()
            _check_plugin(signature, registry)
        except (Exception, SystemExit) as error:
            problem = f"{type(error).__name__}: {error}"
            needs = f"a repair to its plugin {entry.value}, which did not load ({problem})"
            registry.broken.append(Skipped(entry.name, needs))
        else:
            registry.signatures.append(signature)
            registry.plugins.add(signature.id)
    return registry


def _check_plugin(signature: object, registry: Registry) -> None:
    if not isinstance(signature, Signature):
        raise TypeError("it is not a rolloutdiff.signatures.Signature")
    if not signature.id.isupper():
        raise ValueError(f"the id {signature.id!r} is not in capitals")
    if any(signature.id == other.id for other in registry.signatures):
        raise ValueError(f"the id {signature.id} is taken")
    build_settings(signature.settings, {}, signature.id)


def configure(registry: Registry, config: Config) -> dict[str, Any]:
    """Id -> settings, for each signature that is enabled. Unknown ids and keys are refused."""
    known = [signature.id for signature in registry.signatures]
    for name in config.signatures:
        if name not in known and all(name != entry.signature_id for entry in registry.broken):
            raise UsageError(f"Unknown signature [{name}]. {suggest(name.upper(), known)}")
    settings = {}
    for signature in registry.signatures:
        values = dict(config.signatures.get(signature.id, {}))
        keys = ["enabled", *(field.name for field in dataclasses.fields(signature.settings))]
        for key in values:
            if key not in keys:
                raise UsageError(f"Unknown key {key!r} in [{signature.id}]. {suggest(key, keys)}")
        enabled = values.pop("enabled", True)
        if not isinstance(enabled, bool):
            raise UsageError(f"Wrong value in [{signature.id}]: `enabled` is true or false.")
        built = build_settings(signature.settings, values, signature.id)
        if enabled:
            settings[signature.id] = built
    return settings
