"""How the worker's process, and a child that it forks, come to an end."""

import os
import signal
import threading
import traceback
from collections.abc import Callable
from typing import NoReturn

from ._errors import clean
from ._streams import flush_all, report

_EXIT_WAIT = 1.0  # seconds that threads can hold up an exit that was not asked for by the host


def status_of(error: BaseException | None) -> int:
    """Returns the exit status of a script that ends with this error."""
    if isinstance(error, SystemExit):
        return error.code & 255 if isinstance(error.code, int) else int(error.code is not None)
    if isinstance(error, KeyboardInterrupt):
        return 128 + signal.SIGINT
    return int(error is not None)


def end_child(error: BaseException | None) -> NoReturn:
    """Ends a forked child that has come back into the SDK. The hooks, atexit's among them, are its parent's."""
    try:
        if isinstance(error, SystemExit):
            if not isinstance(error.code, int | None):
                report(clean(error.code))
        elif error is not None:
            traceback.print_exception(error)
        flush_all()
    finally:
        os._exit(status_of(error))


def limit_exit_wait(status: int) -> None:
    """Bounds the wait for threads that Python makes at exit."""
    if any(not thread.daemon for thread in threading.enumerate() if thread is not threading.current_thread()):
        flush_all()
        timer = threading.Timer(_EXIT_WAIT, os._exit, [status])
        timer.daemon = True
        timer.start()


def on_fork(release: Callable[[], None]) -> None:
    """Calls release in each forked child. A SIGTERM waits until then, since the worker's handler would swallow it."""
    local = threading.local()
    set_mask = signal.pthread_sigmask

    def block() -> None:
        local.blocked = set_mask(signal.SIG_BLOCK, [signal.SIGTERM])

    def unblock() -> None:
        set_mask(signal.SIG_SETMASK, local.blocked)

    os.register_at_fork(after_in_child=release)
    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=unblock)


def point_at_null(descriptors: list[int]) -> None:
    """Points descriptors at /dev/null. Closing them would free their numbers for files that the SDK might then use."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(nothing, descriptor, inheritable=descriptor <= 2)
    os.close(nothing)
