"""Runs every signature, and folds those that describe one fault into one finding."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import polars as pl

from rolloutdiff.config import Config, Score
from rolloutdiff.errors import UsageError
from rolloutdiff.schema import SEVERITIES
from rolloutdiff.signatures.base import Hit, Missing, Signature
from rolloutdiff.signatures.finding import Diagnosis, Finding, Skipped
from rolloutdiff.signatures.inputs import Inputs
from rolloutdiff.signatures.registry import configure, load_signatures
from rolloutdiff.stats.arrays import known

if TYPE_CHECKING:
    from rolloutdiff.store.run import Run


def run_signatures(
    run: Run | None,
    metrics: pl.DataFrame | None,
    config: Config,
    truth: Score | str | None = None,
    **shared: Any,
) -> Diagnosis:
    """Judges a run, a trainer's metrics, or both. `truth` names a column or a metric.

    Every signature ends up in exactly one place: a finding or its `also`, `skipped`, `passed` or
    `disabled`. Raises UsageError for wrong settings. `shared` is what a scan has for `Inputs`.
    """
    registry = load_signatures()
    settings = configure(registry, config)
    inputs = Inputs(run, metrics, Score.parse(truth) if isinstance(truth, str) else truth, **shared)
    result = Diagnosis()
    faults: dict[str, list[Finding]] = {}
    for signature in registry.signatures:
        if signature.id not in settings:
            result.disabled.append(signature.id)
            continue
        try:
            hit = signature.check(inputs, settings[signature.id])
            if hit is None:
                result.passed.append(signature.id)
            else:
                finding = _finding(signature, hit)
                faults.setdefault(hit.fault or signature.fault or signature.id, []).append(finding)
        except Missing as missing:
            result.skipped.append(Skipped(signature.id, str(missing)))
        except (Exception, SystemExit) as error:
            if signature.id in registry.plugins:
                needs = f"a repair to its plugin, which raised {type(error).__name__}: {error}"
                result.skipped.append(Skipped(signature.id, needs))
            elif isinstance(error, UsageError):
                raise UsageError(f"In [{signature.id}]: {error}") from error
            else:
                raise
    result.skipped.extend(registry.broken)
    result.findings.extend(by_severity([_fold(findings) for findings in faults.values()]))
    return result


def by_severity(findings: list[Finding]) -> list[Finding]:
    return sorted(
        findings, key=lambda f: (-SEVERITIES.index(f.severity), f.first_step or 0, f.signature_id)
    )


def _finding(signature: Signature[Any], hit: Hit) -> Finding:
    episode = hit.episode
    drawn = [episode and episode.series, *hit.series]
    finding = Finding(
        signature_id=signature.id,
        title=hit.title or signature.title,
        severity=hit.severity,
        confidence=_confidence(hit),
        first_step=hit.steps[0],
        end_step=hit.steps[1],
        breaks_run=hit.breaks_run,
        explanation=hit.explanation,
        evidence={name: _plain(value) for name, value in hit.evidence.items()},
        suggested_actions=list(signature.remedies),
        citations=list(hit.citations),
        curves=list({each.name: each.curve() for each in drawn if each and each.finite()}.values()),
    )
    if episode is not None:
        levels = {"before": _plain(episode.before), "after": _plain(episode.level)}
        finding = replace(
            finding,
            first_step=episode.first_step,
            alert_step=episode.alert_step,
            end_step=episode.end_step,
            evidence={"series": episode.series.name, **levels, **finding.evidence},
        )
        if episode.end_step is not None:
            explanation = f"{finding.explanation} It was over by step {episode.end_step}."
            finding = replace(finding, severity="info", explanation=explanation, breaks_run=False)
    # A plugin's wrong types fail here, where they are reported, and not in a report.
    return msgspec.convert(msgspec.to_builtins(finding), Finding)


def _confidence(hit: Hit) -> float:
    given = hit.confidence
    if given is None:
        given = hit.episode.confidence if hit.episode else 0.5
    if not 0 <= given <= 1:
        raise ValueError(f"confidence must be from 0 to 1, not {given}")
    return min(round(float(given), 2), 0.99)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool):
        return int(value)
    return known(value) if isinstance(value, float) else value


def _fold(findings: list[Finding]) -> Finding:
    """The most severe leads, and among equals one that still lasts, then the first listed."""
    lead = max(findings, key=lambda f: (SEVERITIES.index(f.severity), f.breaks_run, not f.end_step))
    others = [finding for finding in findings if finding is not lead]
    drawn = {curve.name: curve for finding in (lead, *others) for curve in finding.curves}
    return replace(
        lead,
        breaks_run=any(finding.breaks_run for finding in findings),
        also=[finding.signature_id for finding in others],
        curves=list(drawn.values())[:4],
    )
