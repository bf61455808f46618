"""Tells the work that a job left behind from services that it started for later jobs, such as a connection pool's."""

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

from ._errors import Cancelled

FINISH_WAIT = 0.05  # seconds for work that is about to end anyway
_RUNTIME = ("wproto", "asyncio", "threading")  # these know of all work, so what they hold proves nothing
_CONTAINERS = (list, tuple, dict, set, frozenset, deque)
_BULK = 10_000  # a container with more members than this holds data, and is not searched
_MOST_OBJECTS = 2_000_000  # bounds the search's time and memory


class Services:
    """A task, timer or thread is a service if the application can still reach it from a module, a handler or a hook."""

    def __init__(self, app: object) -> None:
        self._app = app
        self.kinds: set[Hashable] = set()  # the search is slow, so one service vouches for all of its kind

    def strays(self, work: dict[Any, Hashable]) -> list[Any]:
        """Takes each piece of work with its kind, and returns those that are not services."""
        if not work:
            return []
        lost = _unreachable(list(work), self._app)
        self.kinds.update(kind for each, kind in work.items() if id(each) not in lost)
        return [each for each in work if id(each) in lost]


def _unreachable(targets: list[Any], app: object) -> set[int]:
    """Returns the ids of the targets that neither the app nor a module leads to, except through the runtime."""
    lost = set(map(id, targets))
    seen: set[int] = set()
    loops = getattr(sys.modules.get("asyncio"), "AbstractEventLoop", ())

    def is_open(each: Any) -> bool:
        kind = type(each)
        return len(each) <= _BULK if kind in _CONTAINERS else not issubclass(kind, loops)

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
    """Follows the threads that jobs start, from its creation on."""

    def __init__(self, touched: set[str], services: Services, retire: Callable[[str], None]) -> None:
        self._services = services
        self._current: weakref.WeakSet[threading.Thread] = weakref.WeakSet()  # of the running job
        self._earlier: weakref.WeakSet[threading.Thread] = weakref.WeakSet()  # that outlived their jobs
        self._lock = threading.RLock()  # for both sets
        start, print_error, main = threading.Thread.start, threading.excepthook, threading.current_thread()

        @functools.wraps(start)
        def watched_start(thread: threading.Thread) -> None:
            starter = threading.current_thread()
            if starter is main or starter in self._current:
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

    def end_job(self) -> list[str]:
        """Returns the names of the threads that the job left behind. A daemon thread counts as a service."""
        with self._lock:
            alive = [thread for thread in self._current if thread.is_alive()]
            self._current.clear()
            self._earlier.update(alive)
        unknown = [each for each in alive if not each.daemon and _kind(each) not in self._services.kinds]
        unknown = [each for each in unknown if not each.name.startswith("asyncio_")]  # the loop follows their work
        deadline = time.monotonic() + FINISH_WAIT
        for thread in unknown:
            thread.join(max(0, deadline - time.monotonic()))
        strays = self._services.strays({thread: _kind(thread) for thread in unknown if thread.is_alive()})
        return [f"the thread {thread.name!r}" for thread in strays if thread.is_alive()]


def _kind(thread: threading.Thread) -> tuple[object, str]:
    """Threads with one target, and those of one executor, have names that differ only in a number."""
    return type(thread), re.sub(r"^Thread-\d+|_\d+$", "", thread.name)
