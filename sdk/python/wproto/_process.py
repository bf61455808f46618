"""Puts back what a job changed in the process."""

import contextlib
import functools
import io
import os
import signal
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ._streams import flush_all

# Looking for a change takes system calls, which cost more than a small job. So the functions that make one tell of it.
_WATCHED = {
    "os": ("chdir", "fchdir", "umask", "close", "closerange", "dup2", "fdopen"),
    "_signal": ("signal", "set_wakeup_fd", "pthread_sigmask", "alarm", "setitimer"),
}
_STREAMS = ("stdin", "stdout", "stderr")
_SIGNALS = signal.valid_signals()
_TIMERS = (signal.ITIMER_REAL, signal.ITIMER_VIRTUAL, signal.ITIMER_PROF)


class CannotUndo(Exception):
    """The process has changed in a way that cannot be undone."""


class Process:
    """The process as the start-up hooks left it. The name of each watched function that is called joins `touched`."""

    def __init__(self, touched: set[str]) -> None:
        self._touched = touched
        self._fchdir, self._set_umask, self._dup2 = os.fchdir, os.umask, os.dup2  # as they are before they are watched
        self._texts = [each for each in (sys.stdin, sys.stdout, sys.stderr) if isinstance(each, io.TextIOWrapper)]
        self.copies: dict[int, int] = {}  # of the standard descriptors
        self._directory: int | None = None
        self._wanted: dict[Any, Any] = {}
        self._keep(self.read())
        self._watch()

    @property
    def streams(self) -> tuple[Any, ...]:
        return tuple(self._wanted[name] for name in _STREAMS)

    def read(self) -> dict[Any, Any]:
        """Returns all the settings that are restored, as they are now."""
        state: dict[Any, Any] = {name: getattr(sys, name) for name in _STREAMS}
        state |= {("format", text): _format(text) for text in self._texts}
        state |= {("file", place): _identity(place) for place in (".", 0, 1, 2)}
        state |= {("handler", number): signal.getsignal(number) for number in _SIGNALS}
        state |= {("timer", timer): any(signal.getitimer(timer)) for timer in _TIMERS}
        state["blocked"] = signal.pthread_sigmask(signal.SIG_BLOCK, ())
        state["umask"] = self._set_umask(0o077)
        self._set_umask(state["umask"])
        state["wakeup"] = signal.set_wakeup_fd(-1)
        signal.set_wakeup_fd(state["wakeup"], warn_on_full_buffer=False)
        return state

    def adopt(self, before: dict[Any, Any]) -> None:
        """Makes what an import has changed, since `before` was read, part of the state in which each job starts."""
        changes = {key: value for key, value in self.read().items() if value != before[key]}
        # A job's alarm can run out during an import.
        changes = {key: value for key, value in changes.items() if value is not False}
        if any(before[key] != self._wanted[key] for key in changes):
            raise CannotUndo("it changed a setting of the process that the job had changed too")
        self._keep(changes)

    def _keep(self, changes: dict[Any, Any]) -> None:
        self._wanted |= changes
        for descriptor in range(3):
            if ("file", descriptor) in changes:
                if descriptor in self.copies:
                    os.close(self.copies.pop(descriptor))
                with contextlib.suppress(OSError):  # start-up code closed it
                    if os.get_inheritable(descriptor):
                        self.copies[descriptor] = os.dup(descriptor)
        if ("file", ".") in changes:
            if self._directory is not None:
                os.close(self._directory)
            self._directory = None
            with contextlib.suppress(PermissionError):  # there is no way back into such a directory
                self._directory = os.open(".", getattr(os, "O_PATH", os.O_RDONLY))

    def restore_signals(self) -> None:
        if self._touched.isdisjoint(_WATCHED["_signal"]):
            return
        for timer in _TIMERS:
            if not self._wanted["timer", timer]:
                signal.setitimer(timer, 0)
        for number in _SIGNALS:
            handler = self._wanted["handler", number]
            if handler is not None and signal.getsignal(number) != handler:
                signal.signal(number, handler)
        signal.set_wakeup_fd(self._wanted["wakeup"], warn_on_full_buffer=False)
        signal.pthread_sigmask(signal.SIG_SETMASK, self._wanted["blocked"])

    def restore_streams(self) -> None:
        flush_all()
        # Dropping a job's own stream can close its descriptor, so the descriptors come second.
        sys.stdin, sys.stdout, sys.stderr = self.streams
        self.restore_files()
        for stream in self.streams[1:]:
            if getattr(stream, "closed", False):
                raise CannotUndo("it closed the stream that start-up code made sys.stdout or sys.stderr")
        if "reconfigure" in self._touched:
            for text in self._texts:
                settings = self._wanted["format", text]
                if _format(text) != settings:
                    text.reconfigure(**settings)

    def restore_files(self) -> None:
        """Restores the directory, the umask and the standard descriptors, whether or not they have changed."""
        self._set_umask(self._wanted["umask"])
        for descriptor, copy in self.copies.items():
            if _is_taken(descriptor):
                raise CannotUndo(f"it closed descriptor {descriptor}, and another file now has that number")
            self._dup2(copy, descriptor)
        if self._directory is not None:
            self._fchdir(self._directory)
        elif not self._touched.isdisjoint(("chdir", "fchdir")):
            raise CannotUndo("it left a directory that the worker is not allowed to enter")

    def _watch(self) -> None:
        # `from os import chdir` has made a copy of the name, so every module is searched.
        scopes = [vars(module) for module in list(sys.modules.values()) if type(module) is ModuleType]
        for module, names in _WATCHED.items():
            for name in names:
                function = getattr(sys.modules[module], name)
                watched = Watched(function, self._touched)
                for scope in scopes:
                    if scope.get(name) is function:
                        scope[name] = watched
                if function in os.supports_fd:
                    os.supports_fd.add(watched)
        for stream in self._texts:
            for method in (stream.reconfigure, stream.fileno):
                vars(stream)[method.__name__] = Watched(method, self._touched)


class Watched:
    """A function that adds its name to a set when it is called. Like a built-in one, it does not bind as a method."""

    __name__: str

    def __init__(self, function: Callable[..., Any], touched: set[str]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._touched = function, touched

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._touched.add(self.__name__)
        return self._function(*args, **kwargs)

    def __reduce__(self) -> str:
        return self.__name__


def _format(stream: io.TextIOWrapper) -> dict[str, Any]:
    return {name: getattr(stream, name) for name in ("encoding", "errors", "line_buffering", "write_through")}


def _identity(place: str | int) -> tuple[int, int] | None:
    try:
        status = os.stat(place)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _is_taken(descriptor: int) -> bool:
    """Tells a file that was opened at a free number, which children do not inherit, from a redirection."""
    try:
        return not os.get_inheritable(descriptor)
    except OSError:
        return False
