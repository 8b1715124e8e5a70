"""Known failure signatures of a run, tied to the events behind them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import polars as pl

from rolloutdiff.analysis.results import SCHEMA_VERSION, Event, RunSummary, Verdict
from rolloutdiff.config import Config, Judging, recorded_settings
from rolloutdiff.signatures import Diagnosis, Finding, Skipped, run_signatures
from rolloutdiff.signatures.catalogue import explain
from rolloutdiff.version import __version__

if TYPE_CHECKING:
    from rolloutdiff.analysis.scan import Scan
    from rolloutdiff.store.run import Run


@dataclass(frozen=True)
class DoctorResult:
    """What `doctor` found, what it could not judge, and what it checked and found sound."""

    schema_version: int = SCHEMA_VERSION
    findings: list[Finding] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)
    disabled: list[str] = field(default_factory=list)
    #: Quantity -> the name under which the trainer logged it, for each series that was recognised.
    metrics: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    #: None for a metrics file alone.
    run: RunSummary | None = None
    #: The events that findings refer to, with the ranks that `scan` gives them.
    events: list[Event] = field(default_factory=list)
    #: As in a scan, but with every setting of every signature, changed or not.
    settings: dict[str, Any] = field(default_factory=dict)
    version: str = __version__
    #: That of `scan`; None for a metrics file alone.
    verdict: Verdict | None = None


def diagnose(
    run: Run | None,
    metrics: pl.DataFrame | None,
    config: Config = Config(),
    judging: Judging = Judging(),
) -> DoctorResult:
    """Runs every signature on a run, a trainer's metrics, or both."""
    if run is None:
        diagnosis = run_signatures(None, metrics, config, judging.truth)
        return _result(diagnosis, None, metrics, _settings(config, judging))
    from rolloutdiff.analysis.scan import analyse_run

    return diagnose_scan(analyse_run(run, config, judging, metrics), metrics, config, judging)


def diagnose_scan(
    scan: Scan, metrics: pl.DataFrame | None, config: Config, judging: Judging
) -> DoctorResult:
    """What `diagnose` gives, from a scan that was made with the same arguments."""
    result = scan.result
    related = {event for finding in result.findings for event in finding.related_events}
    return replace(
        _result(scan.diagnosis, scan.run, metrics, _settings(config, judging)),
        findings=result.findings,
        run=result.run,
        verdict=result.verdict,
        events=[event for event in result.events if event.id in related],
    )


def _result(
    diagnosis: Diagnosis, run: Run | None, metrics: pl.DataFrame | None, settings: dict[str, Any]
) -> DoctorResult:
    recognised = _recognised(metrics)
    return DoctorResult(
        findings=diagnosis.findings,
        skipped=diagnosis.skipped,
        passed=diagnosis.passed,
        disabled=diagnosis.disabled,
        metrics=recognised,
        notes=_notes(run, metrics, recognised),
        settings=settings,
    )


def _settings(config: Config, judging: Judging) -> dict[str, Any]:
    signatures = {
        info.id: {"enabled": True, **{item.name: item.default for item in info.settings}}
        | dict(config.signatures.get(info.id, {}))
        for info in explain()
    }
    return recorded_settings(config, judging) | {"signatures": signatures}


def _recognised(metrics: pl.DataFrame | None) -> dict[str, str]:
    if metrics is None:
        return {}
    names = metrics.drop_nulls("quantity").group_by("quantity")
    joined = names.agg(pl.col("name").unique().sort().str.join(", "))
    return dict(joined.sort("quantity").iter_rows())


def _notes(run: Run | None, metrics: pl.DataFrame | None, recognised: dict[str, str]) -> list[str]:
    notes = list(run.info.notes) if run is not None else []
    if metrics is None:
        return [*notes, "No trainer metrics could be read beside the dump. Give --metrics FILE."]
    if not recognised:
        some = ", ".join(metrics["name"].unique().sort().head(5))
        notes.append(
            f"None of the metrics was recognised ({some}). Rename them to reward, kl, entropy, "
            "grad_norm and so on."
        )
    if run is not None and run.info.has_steps and run.table.height and metrics.height:
        own, logged = run.table["step"].to_numpy(), metrics["step"].to_numpy()
        if (
            logged.min() > own.max()
            or logged.max() < own.min()
            or logged.max() > 5 * own.max() + 50
        ):
            notes.append(
                f"The metrics cover steps {logged.min()} to {logged.max()} and the rollouts "
                f"{own.min()} to {own.max()}. Check that they count the same steps of one run."
            )
    return notes
