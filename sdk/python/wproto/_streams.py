"""The standard streams, which every job shares."""

import contextlib
import io
import sys
from typing import Any


def write_whole(stream: object) -> None:
    """Under PYTHONUNBUFFERED, Python drops the rest of a write that a signal or a pause cuts short. This goes on."""
    raw: Any = getattr(stream, "buffer", None)
    if not isinstance(raw, io.FileIO):
        return
    write_some = raw.write

    def write(data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        while rest:
            rest = rest[write_some(rest) or 0 :]
        return len(whole)

    vars(raw)["write"] = write


def keep_open(stream: Any) -> None:
    """Makes closing or detaching any layer of a stream only flush it. A new stream would not reach loggers."""
    if not isinstance(stream, io.IOBase):
        return
    below = getattr(stream, "buffer", None) or getattr(stream, "raw", None)

    def detach() -> Any:
        stream.flush()
        return below

    vars(stream).update(close=stream.flush, detach=detach)
    keep_open(below)


def flush_all() -> None:
    """Flushes whatever stands for stdout and stderr now, in whatever state a handler left it."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def report(text: str) -> None:
    """Writes a line to the worker's log, if it still has one."""
    with contextlib.suppress(Exception):
        print(text, file=sys.stderr, flush=True)
