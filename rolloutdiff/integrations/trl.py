"""A callback that watches a TRL run from inside the training script."""

from __future__ import annotations

import inspect
import logging
import os
from typing import Any

import torch
from transformers import Trainer, TrainerCallback

from rolloutdiff.errors import UsageError, suggest
from rolloutdiff.integrations.sidecar_client import Sidecar

__all__ = ["RolloutDiffCallback"]

#: Seconds between looks at the dump, and that the end of training waits for the last one.
INTERVAL, LAST_LOOK = 2.0, 120.0
_SEVERITIES = ("info", "warning", "critical")
_log = logging.getLogger(__name__)


class RolloutDiffCallback(TrainerCallback):  # type: ignore[misc]
    """Watches a `GRPOTrainer` or `RLOOTrainer`: `callbacks=[RolloutDiffCallback()]`.

    It switches on `log_completions`, and logging at every `log_every` steps. Another process
    analyses the completions. Notices of `min_severity` or above go to Python's logging, and to
    `webhook` if that is given. Each behaviour's prevalence joins the trainer's logs as
    `rolloutdiff/NAME`, for the step given by `rolloutdiff/step`.

    At `fail_on` or above, every rank saves a checkpoint and stops, and `tripped` says why. Other
    keywords are those of `rolloutdiff.scan`. A failure of the analysis is logged, and training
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
        self._settings = {
            "fail_on": fail_on,
            "min_severity": min_severity,
            "webhook": webhook,
            "interval": INTERVAL,
            "options": options,
        }
        self._log_every = log_every
        self._sidecar: Sidecar | None = None
        self._logged_step: int | None = None
        #: Why the gate tripped, on every rank that it stopped. None if it has not.
        self.tripped: str | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._close()
        self.tripped = None
        try:
            self._attach(_calling_trainer(), args, state)
        except Exception as error:
            _say(f"Could not start, and training goes on unwatched. {error}")

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.global_step % self._log_every == 0:
            control.should_log = True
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
        latest = self._sidecar.latest if self._sidecar else None
        if latest is None or logs is None or "loss" not in logs or latest[0] == self._logged_step:
            return
        self._logged_step, levels = latest
        ours = {f"rolloutdiff/{name}": y for name, y in {"step": latest[0], **levels}.items()}
        logs.update(ours)
        if state.log_history:
            state.log_history[-1].update(ours)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._close()

    def _attach(self, trainer: Any, args: Any, state: Any) -> None:
        if not hasattr(trainer, "log_completions"):
            raise UsageError(f"{type(trainer).__name__} does not log completions.")
        if not trainer.log_completions:
            # Nobody asked for a table of them on the console at every step.
            trainer.log_completions, trainer.num_completions_to_print = True, 0
        # Loggers are callbacks too, and must see the logs after we have added to them.
        handler = trainer.callback_handler
        handler.callbacks = [self, *(each for each in handler.callbacks if each is not self)]
        if state.is_world_process_zero:
            os.makedirs(os.path.join(args.output_dir, "completions"), exist_ok=True)
            self._sidecar = Sidecar({"dump": args.output_dir, **self._settings}, _say)

    def _close(self) -> None:
        sidecar, self._sidecar = self._sidecar, None
        if sidecar is not None:
            sidecar.close(LAST_LOOK)
            self.tripped = self.tripped or sidecar.tripped


def _calling_trainer() -> Trainer:
    """Callbacks are not given their trainer, and only it can switch the logging on."""
    frame = inspect.currentframe()
    while frame is not None:
        if "self" in frame.f_code.co_varnames and isinstance(frame.f_locals.get("self"), Trainer):
            return frame.f_locals["self"]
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
