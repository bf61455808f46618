"""What a handler sees of its job."""

import time
from collections.abc import Generator
from typing import Any, Literal, NoReturn

from ._errors import Cancelled, Ended, JobError, Refusal, clean
from ._streams import report
lazy from ._channel import Channel

type Level = Literal["trace", "debug", "info", "warn", "error"]
LEVELS = ("trace", "debug", "info", "warn", "error")
_LOOK_EVERY = 0.02  # seconds between looks for a cancellation, by a sleeper that cannot read the wire


class Job:
    """A running job. A handler gets it through a parameter annotated `Job`."""

    _cancelled = False
    _credit = 0  # the bytes of items that may still be sent
    _started = 0.0
    _reported = float("-inf")

    def __init__(self, channel: Channel, request: dict[str, Any], refusal: Refusal | None) -> None:
        self._channel, self._request, self._refusal = channel, request, refusal

    @property
    def method(self) -> str:
        return str(self._request["method"])

    @property
    def attempt(self) -> int:
        """Which try this is, from 1."""
        return int(self._meta("attempt", 1))

    @property
    def name(self) -> str:
        return str(self._meta("name", ""))

    @property
    def tag(self) -> str:
        return str(self._meta("tag", ""))

    @property
    def traceparent(self) -> str:
        return str(self._meta("traceparent", ""))

    @property
    def time_left(self) -> float | None:
        """Seconds until the host stops the job, or None if it has no limit."""
        timeout = self._meta("timeout", None)
        return None if timeout is None else max(0.0, float(timeout) / 1000 - (time.monotonic() - self._started))

    @property
    def cancelled(self) -> bool:
        """Whether the job was asked to stop, or has ended."""
        return self._wait(0)

    def check(self) -> None:
        """Raises Cancelled if the job was cancelled, or has ended."""
        if self.cancelled:
            self._stop()

    def sleep(self, seconds: float) -> None:
        """Sleeps, or raises Cancelled. An async handler awaits asyncio.sleep instead."""
        deadline = time.monotonic() + seconds
        self.check()
        while (left := deadline - time.monotonic()) > 0:
            stopped = self._wait(min(left, 86400))
            if stopped:
                self._stop()

    def progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        """Reports progress. Short of the total, at most one report in 50 ms is sent."""
        now = time.monotonic()
        if self._can("progress") and (now - self._reported >= 0.05 or (total is not None and done >= total)):
            self._reported = now
            self._notify("rpc.progress", done=done, total=total, message=message and clean(message))

    def log(self, level: Level, message: str, /, **fields: Any) -> None:
        """Sends a log record to the host, or to stderr if the host takes none or the record cannot be sent."""
        if level not in LEVELS:
            raise ValueError(f"unknown log level {level!r}: use one of {', '.join(LEVELS)}")
        if LEVELS.index(level) < self._channel.log_level:
            return
        text = clean(message)
        sent = self._can("log") and self._notify("rpc.log", level=level, message=text, fields=fields or None)
        if not sent:
            report(f"{level}: {text} {clean(fields)}" if fields else f"{level}: {text}")

    def start(self, method: str, params: Any = None, *, pool: str = "", timeout: float | None = None) -> NestedJob:
        """Starts a nested job in this pool or a named one. `timeout` is in seconds."""
        self._require_wire()
        if not self._can("nested"):
            raise RuntimeError("this job cannot start nested jobs: its host does not offer them")
        meta = {"parent": self._request["id"]}
        if pool:
            meta["pool"] = pool
        if timeout is not None:
            meta["timeout"] = max(1, round(timeout * 1000))
        nested = NestedJob(self)
        self._channel.request(nested, method, params, meta)
        return nested

    def call(self, method: str, params: Any = None, *, pool: str = "", timeout: float | None = None) -> Any:
        """Runs a nested job, and returns its result or raises JobError."""
        return self.start(method, params, pool=pool, timeout=timeout).result()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a wproto.Job cannot be copied or sent to another process: pass the values that it needs")

    def _wait(self, seconds: float) -> bool:
        """Waits for no longer than that, and tells whether work on the job should stop."""
        channel = self._channel
        if channel.running is self and channel.can_read():
            channel.receive(seconds)
        elif seconds:
            time.sleep(min(seconds, _LOOK_EVERY))
        return self._cancelled or channel.running is not self

    def _stop(self) -> NoReturn:
        if self._channel.running is self:
            raise Cancelled
        raise Ended(f"the {self.method} job that this code uses has ended")

    def _require_wire(self) -> None:
        if self._channel.running is not self:
            raise RuntimeError(f"the {self.method} job has ended, and its nested jobs with it")
        if not self._channel.can_read():
            raise RuntimeError("nested jobs can be used only in the worker's own process, on the handler's thread")

    def _meta(self, name: str, default: Any) -> Any:
        meta = self._request.get("meta")
        value = meta.get(name) if isinstance(meta, dict) else None
        return default if value is None else value

    def _can(self, capability: str) -> bool:
        channel = self._channel
        return capability in channel.capabilities and "id" in self._request and not channel.forked

    def _notify(self, method: str, **params: Any) -> bool:
        given = {name: value for name, value in params.items() if value is not None}
        return self._channel.notify(self, method, {"id": self._request["id"], **given})


class NestedJob:
    """A job that another has started. Call `result`, or await it."""

    def __init__(self, parent: Job) -> None:
        self._parent = parent
        self._reply: dict[str, Any] | None = None

    def result(self) -> Any:
        """Waits for the result. Raises JobError if the job did not complete, or Cancelled if its parent is."""
        if self._reply is None:
            self._parent._require_wire()
        self._parent._channel.wait(self._parent, lambda: self._reply is not None)
        if self._reply is None:
            raise ConnectionError("the host closed the wire before it answered a nested job")
        if self._reply.get("error") is not None:
            raise JobError(self._reply["error"])
        return self._reply.get("result")

    def __await__(self) -> Generator[Any, None, Any]:
        if self._reply is None:
            self._parent._require_wire()
        yield from self._parent._channel.wait_async(lambda: self._reply is not None).__await__()
        return self.result()
