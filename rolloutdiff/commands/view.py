"""`view`: open each dump or window of one, and follow them as they grow."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace

from rolloutdiff import store as stores
from rolloutdiff.commands.dumps import Opened, split_window
from rolloutdiff.commands.options import Options
from rolloutdiff.commands.request import Request
from rolloutdiff.commands.sides import naming, open_sides, side_names
from rolloutdiff.commands.sweeps import expand_runs, unread_runs
from rolloutdiff.errors import RolloutdiffError


class Followed:
    """The runs that a request stands for. A folder of runs stands for each of them."""

    def __init__(self, request: Request) -> None:
        #: By name. A run keeps its place when others appear.
        self.runs: dict[str, Opened] = {}
        #: What was passed over, or could not be read at the last look.
        self.notes: list[str] = []
        self._request = request
        self._dumps: dict[str, Options] = {}
        self._open(self._find())
        if len(request.dumps) == 1 < len(self.runs) and _follow_each_other(self.runs.values()):
            with suppress(RolloutdiffError):
                self._open({request.names[0]: request.options})
        self._request = replace(request, progress=None)

    def look(self) -> None:
        """Reads what the dumps have gained, and new runs. One that fails keeps its last state."""
        failed = {}
        for dump, (name, opened) in zip(self._dumps, self.runs.items(), strict=True):
            try:
                with naming(name):
                    self.runs[name] = _reread(opened)
            except RolloutdiffError as error:
                failed[dump] = f"A dump cannot be read now, so this is its last state. {error}"
        self.notes = []
        try:
            if (found := self._with_new(failed)).keys() != self._dumps.keys():
                self._open(found)
        except RolloutdiffError as error:
            self.notes.append(f"A new run cannot be shown. {error}")
        self.notes += [note for dump, note in failed.items() if dump in self._dumps]

    def _find(self) -> dict[str, Options]:
        found = {str(dump): own for dump, own in expand_runs(self._request, False, self.notes)}
        unread = (name for dump in self._request.names for name in unread_runs(dump, list(found)))
        untold = [name for name in unread if not any(n.startswith(f"{name} ") for n in self.notes)]
        self.notes += [f"{name} looks like a run, and could not be read." for name in untold]
        return found

    def _with_new(self, failed: Collection[str]) -> dict[str, Options]:
        """A folder that can no longer be read as one run gives its place to the run that was
        being read."""
        found, kept = self._find(), dict[str, Options]()
        for dump, options in self._dumps.items():
            inside = [each for each in found if each.startswith(dump.rstrip("/") + "/")]
            if dump in failed and inside:
                kept[self._continuing(dump, inside)] = options
            else:
                kept[dump] = options
                found = {each: own for each, own in found.items() if each not in inside}
        return kept | {each: own for each, own in found.items() if each not in self._request.names}

    def _continuing(self, folder: str, inside: list[str]) -> str:
        opened = dict(zip(self._dumps, self.runs.values(), strict=True))[folder]
        file = f"{folder.rstrip('/')}/{opened.table()['source_file'][0]}/"
        return next((each for each in inside if file.startswith(each + "/")), inside[0])

    def _open(self, dumps: dict[str, Options]) -> None:
        """A lone run reuses the options of its last scan; several are read as sides."""
        request = self._request
        if len(dumps) < 2 and (whole := split_window(request.dumps[0]))[1] is None:
            runs = {side_names([whole])[0]: request.reopen().with_settings()}
        else:
            runs = open_sides(list(dumps.items()), request.progress)
            for name, opened in runs.items():
                with naming(name):
                    opened.table()  # refuses a selection that leaves nothing
        known = {name: own for name, own in self.runs.items() if name in runs}
        self.runs, self._dumps = runs | known, dumps


def _follow_each_other(runs: Iterable[Opened]) -> bool:
    """Files that share no step are the parts of one run, as `scan` reads them."""
    steps = [step for run in runs for step in run.table()["step"].unique()]
    return len(steps) == len(set(steps))


def _reread(opened: Opened) -> Opened:
    """With whatever its dump has gained since."""
    store, options = opened.store, opened.options
    if store.dump is None:
        return opened
    execution = replace(options.execution, store=store.path)
    now = stores.ingest(store.dump, options.reading, execution, None, store.manifest.settings)
    is_same = (now.content_hash, now.info) == (store.content_hash, store.info)
    return opened if is_same else Opened(now, options)
