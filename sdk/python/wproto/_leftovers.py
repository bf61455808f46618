"""Tells the work that a job left behind from services that it started for later jobs, such as a connection pool's."""

import contextvars
import functools
import gc
import os
import re
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any
lazy from concurrent.futures import Future, wait

from ._errors import Cancelled

FINISH_WAIT = 0.05  # seconds for work that is about to end anyway
owner: contextvars.ContextVar[object] = contextvars.ContextVar("wproto_owner")  # tasks and timers inherit it
_EXECUTORS = {"concurrent.futures.thread": "ThreadPoolExecutor", "concurrent.futures.process": "ProcessPoolExecutor"}
_RUNTIME = ("wproto", "asyncio", "threading")  # these know of all work, so what they hold proves nothing
_CONTAINERS = (list, tuple, dict, set, frozenset, deque)
_BULK = 10_000  # a container with more members than this holds data, and is not searched
_MOST_OBJECTS = 2_000_000  # bounds the search's time and memory


class Services:
    """Work is a service if a module, a handler or a hook still leads to it, or to the object that it belongs to."""

    def __init__(self, app: object) -> None:
        self._app = app
        self.mark = object()  # the value of `owner` in the running job
        self.kinds: set[Hashable] = set()  # the search is slow, so one service vouches for all of its kind

    def strays(self, work: dict[Any, Hashable], holder: Callable[[Any], object] = lambda _: None) -> list[Any]:
        """Takes each piece of work with its kind, and returns those that are not services."""
        if not work:
            return []
        holders = {each: each if (found := holder(each)) is None else found for each in work}
        lost = _unreachable([*work, *holders.values()], self._app)
        strays = {each for each in work if {id(each), id(holders[each])} <= lost}
        self.kinds.update(kind for each, kind in work.items() if each not in strays)
        return list(strays)


def _unreachable(targets: list[Any], app: object) -> set[int]:
    """Returns the ids of the targets that neither the app nor a module leads to, except through the runtime."""
    lost = set(map(id, targets))
    seen: set[int] = set()
    loops = getattr(sys.modules.get("asyncio"), "AbstractEventLoop", ())

    def is_open(each: Any) -> bool:
        kind = type(each)
        if kind in _CONTAINERS:
            return len(each) <= _BULK
        return not issubclass(kind, loops) and kind.__name__ != "_WorkItem"  # an executor's record of a call

    level = [app]
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in _RUNTIME:
            seen.update((id(module), id(vars(module))))
        else:
            level.append(module)
    while level and lost and len(seen) < _MOST_OBJECTS:
        found = {id(each): each for each in filter(gc.is_tracked, level)}
        fresh = found.keys() - seen
        seen |= fresh
        lost -= fresh
        level = gc.get_referents(*filter(is_open, map(found.__getitem__, fresh)))
    return lost


class Threads:
    """Follows the threads that jobs start, and the calls that they give to executors, from its creation on."""

    def __init__(self, touched: set[str], services: Services, retire: Callable[[str], None]) -> None:
        self._touched, self._services = touched, services
        self._main = threading.current_thread()
        self._unwatched = dict(_EXECUTORS)
        self._calls: set[Future[Any]] = set()  # of the running job, and unfinished
        self._current: weakref.WeakSet[threading.Thread] = weakref.WeakSet()  # of the running job
        self._earlier: weakref.WeakSet[threading.Thread] = weakref.WeakSet()  # that outlived their jobs
        self._lock = threading.RLock()  # for both sets
        start, print_error = threading.Thread.start, threading.excepthook

        @functools.wraps(start)
        def watched_start(thread: threading.Thread) -> None:
            if self._in_job():
                touched.add("thread")
                with self._lock:
                    self._current.add(thread)
            start(thread)

        def on_error(failure: threading.ExceptHookArgs) -> None:
            if issubclass(failure.exc_type, Cancelled):
                return
            if failure.thread in self._earlier and failure.exc_type is not SystemExit:
                retire(f"the thread {threading.current_thread().name!r}, which an earlier job started, has failed")
            print_error(failure)

        def unlock() -> None:
            self._lock = threading.RLock()

        threading.Thread.start = watched_start  # type: ignore[method-assign, assignment]
        threading.excepthook = on_error
        os.register_at_fork(after_in_child=unlock)
        owner.set(services.mark)
        self.watch_executors()

    def watch_executors(self) -> None:
        """Runs again after each import. To import the executors here would slow every worker's start."""
        for module, name in list(self._unwatched.items()):
            executor = getattr(sys.modules.get(module), name, None)
            if executor and self._unwatched.pop(module, None):
                executor.submit = self._watch_submit(executor.submit)

    def _watch_submit(self, submit: Callable[..., Future[Any]]) -> Callable[..., Future[Any]]:
        @functools.wraps(submit)
        def watched(*args: Any, **kwargs: Any) -> Future[Any]:
            future = submit(*args, **kwargs)
            if self._in_job():
                self._touched.add("thread")
                self._calls.add(future)
                future.add_done_callback(self._calls.discard)
            return future

        return watched

    def _in_job(self) -> bool:
        thread = threading.current_thread()
        return owner.get(None) is self._services.mark if thread is self._main else thread in self._current

    def end_job(self) -> list[str]:
        """Returns the names of what the job left behind."""
        return self._end_threads() + self._end_calls()

    def _end_calls(self) -> list[str]:
        if not self._calls:
            return []
        unfinished = wait(self._calls.copy(), FINISH_WAIT).not_done
        self._calls.clear()
        strays = [call for call in self._services.strays(dict.fromkeys(unfinished)) if not call.done()]
        for call in strays:
            call.cancel()
        return ["a call in an executor"] if strays else []

    def _end_threads(self) -> list[str]:
        """A daemon thread counts as a service."""
        with self._lock:
            alive = [thread for thread in self._current if thread.is_alive()]
            self._current.clear()
            self._earlier.update(alive)
        unknown = [each for each in alive if not each.daemon and _kind(each) not in self._services.kinds]
        unknown = [each for each in unknown if not each.name.startswith("asyncio_")]  # the loop's own executor
        deadline = time.monotonic() + FINISH_WAIT
        for thread in unknown:
            thread.join(max(0, deadline - time.monotonic()))
        strays = self._services.strays({thread: _kind(thread) for thread in unknown if thread.is_alive()})
        return [f"the thread {thread.name!r}" for thread in strays if thread.is_alive()]


def _kind(thread: threading.Thread) -> tuple[object, str]:
    """Threads with one target, and those of one executor, have names that differ only in a number."""
    return type(thread), re.sub(r"^Thread-\d+|_\d+$", "", thread.name)
