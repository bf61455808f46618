"""Keeps what one job does to the process from reaching the next."""

import importlib
import sys
import threading
from collections.abc import Callable
from time import monotonic
from typing import Any

from ._errors import clean
from ._leftovers import Services, Threads, owner
from ._process import Process
from ._streams import flush_all
lazy from ._loop import Loop

_SWEEP_EVERY = 0.002  # seconds between looks for changes that no watched function made, as by a C library


class Cleanup:
    """Restores what it can, and calls `retire` with the reason when it cannot."""

    def __init__(self, app: object, retire: Callable[[str], None]) -> None:
        self.touched: set[str] = set()  # the ways in which the running job may have changed the process
        self.loop: Loop | None = None
        self.services = Services(app)
        self.process: Process | None = None  # with _threads, once the process is claimed
        self.next_sweep = float("inf")
        self._threads: Threads | None = None
        self._retire = retire
        self._stdin, self._stdout, self._stderr = sys.stdin, sys.stdout, sys.stderr

    def claim_process(self) -> None:
        """Takes the process, as it is now, for the state in which each job starts."""
        self.process = Process(self.touched)
        self._threads = Threads(self.touched, self.services, self._retire)
        self._stdin, self._stdout, self._stderr = sys.stdin, sys.stdout, sys.stderr
        self.next_sweep = 0.0
        self._watch_imports(self.process, self._threads)

    def _watch_imports(self, process: Process, threads: Threads) -> None:
        """A module's code runs only once, so it counts as start-up code even when a handler imports it."""
        machinery = vars(importlib)["_bootstrap"]  # no public hook tells when an import ends
        load = machinery._load_unlocked

        def watched_load(spec: Any) -> Any:
            try:
                if owner.get(None) is None or threading.current_thread() is not threading.main_thread():
                    return load(spec)
                before = process.read()
                with owner.set(None):
                    try:
                        return load(spec)
                    finally:
                        self._attempt(lambda: process.adopt(before), f"the import of {spec.name}")
                        self._stdin, self._stdout, self._stderr = process.streams
            finally:
                threads.watch_executors()

        machinery._load_unlocked = watched_load

    def end_job(self, request: dict[str, Any]) -> None:
        """Runs before each reply, and flushes the job's output."""
        if self.touched:
            self._end_work(request)
        if not self.touched and sys.stdout is self._stdout and sys.stderr is self._stderr and sys.stdin is self._stdin:
            try:
                self._stdout.flush()
                self._stderr.flush()
                return
            except Exception:
                pass  # the job closed a stream or its descriptor, or nothing reads it
        if self.process:
            self._attempt(self.process.restore_streams, _who(request))
        flush_all()
        self.touched.clear()

    def sweep(self) -> None:
        """Runs before a job, once `next_sweep` has passed."""
        self.next_sweep = monotonic() + _SWEEP_EVERY
        if self.process:
            self._attempt(self.process.restore_files, "an earlier job")

    def _end_work(self, request: dict[str, Any]) -> None:
        left: list[str] = []
        process, loop, threads, who = self.process, self.loop, self._threads, _who(request)
        if process:
            self._attempt(process.restore_signals, who)  # first, since an alarm could go off in a wait below
        if loop:
            self._attempt(lambda: left.extend(loop.end_job()), who)
        if threads and "thread" in self.touched:
            left += threads.end_job()
        if left:
            cure = "wait for such work, or begin it in on_start, or keep it in a variable that outlives the job"
            self._retire(f"{who} left work behind ({', '.join(sorted(set(left)))}): {cure}")
        self.touched.discard("loop")

    def _attempt(self, step: Callable[[], None], who: str) -> None:
        try:
            step()
        except BaseException as error:
            self.next_sweep = float("inf")  # no more jobs start
            self._retire(f"what {who} did cannot be undone: {clean(error) or type(error).__name__}")


def _who(request: dict[str, Any]) -> str:
    return f"a job of {request.get('method')}"
