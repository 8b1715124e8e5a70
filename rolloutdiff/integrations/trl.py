"""A callback that watches a TRL run from inside the training script."""

from __future__ import annotations

import inspect
import logging
import os
from collections.abc import Callable, Mapping
from typing import Any

import torch
from transformers import Trainer, TrainerCallback

from rolloutdiff.commands.request import Request
from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.integrations.sidecar_client import Sidecar
from rolloutdiff.integrations.trl_dump import TrainingDump
from rolloutdiff.integrations.webhook import Webhook

__all__ = ["RolloutDiffCallback"]

#: Seconds between looks at the dump, and that the end of training waits for the last one.
INTERVAL, LAST_LOOK = 2.0, 120.0
_SEVERITIES = ("info", "warning", "critical")
_RESUMED = "resume_from_checkpoint"
_log = logging.getLogger(__name__)


class RolloutDiffCallback(TrainerCallback):  # type: ignore[misc]
    """Watches a `GRPOTrainer` or `RLOOTrainer`: `callbacks=[RolloutDiffCallback()]`.

    It saves the completions and logs the metrics every `log_every` steps. Another process analyses
    those of this run. Notices of `min_severity` or above go to Python's logging, and to `webhook`
    if that is given. Each behaviour's prevalence joins the trainer's logs as `rolloutdiff/NAME`,
    for the step given by `rolloutdiff/step`.

    At `fail_on` or above, every rank saves a checkpoint and stops, and `tripped` says why. Other
    keywords are those of `rolloutdiff.scan`. A wrong one, or a trainer that cannot be watched, is
    refused before the first step. A later failure is logged and kept in `failure`, and training
    goes on.
    """

    def __init__(
        self,
        fail_on: str | None = None,
        *,
        min_severity: str = "info",
        webhook: str | None = None,
        log_every: int = 1,
        **options: Any,
    ) -> None:
        for level in (fail_on or "info", min_severity):
            if level not in _SEVERITIES:
                raise UsageError(f"Unknown severity {level!r}. {suggest(level, _SEVERITIES)}")
        if log_every < 1:
            raise UsageError(f"log_every is a number of steps, 1 or more. It is {log_every}.")
        if any(each.function for each in Request.of("scan", [], options).options.track):
            raise UsageError(
                "Another process runs a tracked function: name it as FILE.py:FUNCTION."
            )
        if webhook is not None:
            Webhook(webhook, "")
        self._settings: dict[str, Any] = {
            "fail_on": fail_on,
            "min_severity": min_severity,
            "webhook": webhook,
            "interval": INTERVAL,
            "options": options,
        }
        self._log_every = log_every
        self._sidecar: Sidecar | None = None
        self._dump: TrainingDump | None = None
        self._batch: Mapping[str, Any] = {}
        self._logged_step: int | None = None
        #: Why the run was not watched to its end, on the main process. None if it was.
        self.failure: str | None = None
        #: Why the gate tripped, on every rank that it stopped. None if it has not.
        self.tripped: str | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._close()
        self.tripped = self.failure = None
        trainer, checkpoint = _calling_trainer()
        self._batch = getattr(trainer, "_logs", {})
        if not {"prompt", "completion", "rewards", "advantages"} <= self._batch.keys():
            raise UsageError(
                f"RolloutDiffCallback cannot see the completions of {type(trainer).__name__}. It "
                "takes a GRPOTrainer or an RLOOTrainer; beside another, run `rolloutdiff watch`."
            )
        # Loggers are callbacks too, and must see the logs after we have added to them.
        handler = trainer.callback_handler
        handler.callbacks = [self, *(each for each in handler.callbacks if each is not self)]
        if state.is_world_process_zero:
            self._start(trainer, args, state, checkpoint)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step % self._log_every == 0:
            control.should_log = True
            # Before any evaluation, whose completions would take the place of these.
            self._write(lambda dump: dump.add_step(state.global_step, self._batch))
        if self._settings["fail_on"] is None:
            return
        reason = self._sidecar.tripped if self._sidecar else None
        # Every rank must get here at every step, whatever has become of the sidecar.
        if _on_any_rank(reason is not None, args.device):
            self.tripped = reason or "see the log of the main process"
            control.should_save = control.should_training_stop = True
            if reason:
                _say(f"Gate tripped: {reason}. Saving and stopping at step {state.global_step}.")

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if logs and "loss" in logs:
            self._write(lambda dump: dump.add_metrics(state.global_step, logs))
        latest = self._sidecar.latest if self._sidecar else None
        if latest is None or logs is None or "loss" not in logs or latest[0] == self._logged_step:
            return
        self._logged_step, levels = latest
        ours = {f"rolloutdiff/{name}": y for name, y in {"step": latest[0], **levels}.items()}
        logs.update(ours)
        if state.log_history:
            state.log_history[-1].update(ours)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._write(lambda dump: dump.mark_checkpoint(state.global_step))

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._close()

    def _start(self, trainer: Any, args: Any, state: Any, checkpoint: str | None) -> None:
        # With `log_completions`, only a trainer that makes this folder writes to it.
        is_logged = trainer.log_completions and os.path.isdir(f"{args.output_dir}/completions")
        dump = self._dump = TrainingDump(args.output_dir, not (is_logged or args.push_to_hub))
        if checkpoint is not None:
            dump.resume(checkpoint, state.global_step, state.log_history)
        options = dict(self._settings["options"])
        # Each start has a dump of its own, and so needs a store of its own.
        store = options.get("store") or dump.home / "stores"
        options["store"] = f"{store}/{dump.folder.name}"
        name = os.path.basename(os.path.abspath(args.output_dir))
        place = {"dump": dump.folder, "records": dump.home, "name": name}
        _say(f"Watching this run's completions in {dump.folder}")
        self._sidecar = Sidecar(self._settings | place | {"options": options}, _say)

    def _write(self, write: Callable[[TrainingDump], None]) -> None:
        if self._dump is None:
            return
        try:
            write(self._dump)
        except Exception as error:  # Nothing of ours may end a run that has begun.
            self._dump, self.failure = None, f"The completions could not be saved: {error}"
            _say(f"Training goes on unwatched. {self.failure}")

    def _close(self) -> None:
        sidecar, self._sidecar, self._dump = self._sidecar, None, None
        if sidecar is not None:
            sidecar.close(LAST_LOOK)
            self.tripped = self.tripped or sidecar.tripped
            self.failure = self.failure or sidecar.failure


def _calling_trainer() -> tuple[Trainer, str | None]:
    """The trainer and the checkpoint that it resumes from. Callbacks are given neither."""
    frame = inspect.currentframe()
    while frame is not None:
        names = frame.f_code.co_varnames
        if {"self", _RESUMED} <= set(names) and isinstance(frame.f_locals.get("self"), Trainer):
            checkpoint = frame.f_locals[_RESUMED]
            return frame.f_locals["self"], os.fspath(checkpoint) if checkpoint else None
        frame = frame.f_back
    raise UsageError("The callback was not called by a transformers.Trainer.")


def _on_any_rank(flag: bool, device: Any) -> bool:
    if not (torch.distributed.is_available() and torch.distributed.is_initialized()):
        return flag
    votes = torch.tensor([int(flag)], device=device)
    torch.distributed.all_reduce(votes)
    return bool(votes.item())


def _say(message: str) -> None:
    """At the one level that Python shows without being configured."""
    _log.warning("rolloutdiff: %s", message)
