"""Runs a worker's handlers in the calling process, for tests."""

import json
import os
from typing import Any

from ._codec import Frame, insert_blobs
from ._errors import JobError, Refusal, to_wire
from ._job import Job
from ._session import Session
from ._wire import Wire
from ._worker import Worker

__all__ = ["call"]


def call(
    worker: Worker, method: str, params: Any = None, *, args: Any = None, meta: dict[str, Any] | None = None
) -> Any:
    """Starts the worker with `args`, runs one job and stops it, hooks included.

    Params and the result pass through JSON, with bytes as blobs, and a generator gives the list of its items.
    Raises JobError with the error that a host would get.
    """
    alarm, ring = os.pipe()
    wire = Wire(-1, -1, alarm)
    wire.ended = wire.codec.use_blobs = True
    session = Session(worker._app, wire)
    try:
        request = _parse(wire.codec.message({"id": 1, "method": method, "params": params, "meta": meta}))
        session.start(args)
        reply = _parse(session.answer(Job(session.channel, request, None)))
    except Refusal as refusal:
        reply = {"error": to_wire(refusal)}
    finally:
        session.stop()
        os.close(alarm)
        os.close(ring)
    if isinstance(session.exit, KeyboardInterrupt):
        raise session.exit
    if "error" in reply:
        raise JobError(reply["error"])
    if session.hook_failed:
        raise RuntimeError("an after_job or on_shutdown hook raised an error, which is on stderr")
    return reply["result"]


def _parse(frame: Frame) -> dict[str, Any]:
    line, blobs = frame
    message: dict[str, Any] = json.loads(line)
    message.pop("blobs", None)
    insert_blobs(message, blobs or {})
    return message
