"""The worker: its handlers and hooks, and its hold on the process."""

import io
import os
import shlex
import signal
import sys
import traceback
from collections.abc import Callable
from typing import Any, overload

from ._exits import limit_exit_wait, on_fork, point_at_null, status_of
from ._method import Method
from ._session import Application, Session
from ._streams import keep_open, write_whole
from ._wire import Wire

type _Function = Callable[..., Any]


class Worker:
    """Runs one job at a time. Handlers and hooks can be plain or async, and each registering method is a decorator."""

    def __init__(self) -> None:
        self._app = Application()

    @overload
    def handle[F: _Function](self, name: str, /) -> Callable[[F], F]: ...
    @overload
    def handle[F: _Function](self, handler: F, /) -> F: ...
    @overload
    def handle[F: _Function](self, name: str, handler: F, /) -> F: ...
    def handle(self, name: Any, handler: Any = None, /) -> Any:
        """Registers a handler, under its own name unless one is given. What a generator yields are the job's items."""
        if not isinstance(name, str):
            name, handler = name.__name__, name
        if handler is None:
            return lambda handler: self.handle(name, handler)
        if name.startswith("rpc."):
            raise ValueError(f"cannot handle {name!r}: names that begin with 'rpc.' belong to the protocol")
        if name in self._app.methods:
            raise ValueError(f"{name!r} already has a handler")
        self._app.methods[name] = Method(name, handler)
        return handler

    def on_start[F: _Function](self, hook: F) -> F:
        """Calls hook(args) once, with the start-up arguments. If it raises, the worker fails to start."""
        self._app.on_start.append(hook)
        return hook

    def before_job[F: _Function](self, hook: F) -> F:
        """Calls hook(job) before each handler. If it raises, the job fails."""
        self._app.before_job.append(hook)
        return hook

    def after_job[F: _Function](self, hook: F) -> F:
        """Calls hook(job) after each job, however it ended. If it raises, the outcome stands and the worker retires."""
        self._app.after_job.append(hook)
        return hook

    def on_shutdown[F: _Function](self, hook: F) -> F:
        """Calls hook() at a clean stop. If it raises, the exit status is 70."""
        self._app.on_shutdown.append(hook)
        return hook

    def run(self) -> None:
        """Serves the host, and then exits the process. Call it on the main thread, outside any event loop."""
        if _is_imported_by_child():
            return
        if os.isatty(0):
            print(
                "This is a wproto worker: it waits for JSON-RPC requests, one on each line. Ctrl-D ends it.\n"
                f"Methods: {', '.join(self._app.methods)}\n"
                f"Call one with: wproto call METHOD -- {shlex.join(sys.orig_argv)}",
                file=sys.stderr,
            )
        # The wire moves out of reach of prints, input() and child processes.
        source, sink = os.dup(0), os.dup(1)
        os.dup2(2, 1)
        point_at_null([0])
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(line_buffering=True)
        write_whole(sys.stdout)
        write_whole(sys.stderr)
        for stream in (sys.stdin, sys.stdout, sys.stderr):
            keep_open(stream)
        alarm, ring = os.pipe()
        os.set_blocking(ring, False)
        wire = Wire(source, sink, alarm)
        session = Session(self._app, wire)

        def terminate(*_: object) -> None:
            session.terminate()
            os.write(ring, b"!")

        def release_signals() -> None:
            signal.set_wakeup_fd(-1)
            if signal.getsignal(signal.SIGTERM) is terminate:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)

        def release() -> None:
            if not session.channel.forked:
                session.release()
                release_signals()

        # Python runs a signal's handler only between bytecodes, so the signal itself has to end a wait.
        signal.set_wakeup_fd(ring, warn_on_full_buffer=False)
        signal.signal(signal.SIGTERM, terminate)
        on_fork(release)
        wire.write(sink, b"\n")
        try:
            status = session.serve()
        except BaseException as error:
            limit_exit_wait(status_of(error))
            raise
        # At a clean stop, threads have until the host sends SIGTERM to finish.
        release_signals()
        if status or session.terminated:
            limit_exit_wait(status)
        sys.exit(status)


def _is_imported_by_child() -> bool:
    """Tells whether multiprocessing is running the main module again, to find its functions."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(each.f_globals.get("__name__") == "__mp_main__" and each.f_code.co_name == "<module>" for each in frames)
