"""Sorts what comes from the host into waiting jobs, control messages and replies, and waits for them."""

import itertools
import threading
from collections import deque
from collections.abc import Callable
from typing import Any
lazy import asyncio  # it doubles the time to start

from ._errors import INVALID_REQUEST, Cancelled, Refusal, clean, to_wire
from ._faults import CONTAINERS
from ._job import LEVELS, Job, NestedJob
from ._wire import Wire

_ID_TYPES = (int, str, float, type(None))
_PARAMS_TYPES = (dict, list, type(None))


class Channel:
    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self.capabilities: list[str] = []
        self.log_level = LEVELS.index("info")
        self.queue: deque[Job | list[Job]] = deque()  # a list is a batch
        self.batch: list[Job] = []  # the batch that is being run
        self.running: Job | None = None
        self.nested: dict[int, NestedJob] = {}
        self.on_input: set[Callable[[], object]] = set()
        self.shared = False  # whether the running job has sent requests or notifications
        self.forked = False  # whether this process is a child of the worker
        self._thread = threading.get_ident()
        self._ids = itertools.count(1)

    def can_read(self) -> bool:
        """Tells whether this is the one thread that can read the wire."""
        return threading.get_ident() == self._thread and not self.forked

    def receive(self, timeout: float | None) -> None:
        if self.forked:
            return
        self.wire.receive(timeout, self.deliver)
        if self.on_input:
            for callback in tuple(self.on_input):
                callback()

    def notify(self, job: Job, method: str, params: dict[str, Any]) -> bool:
        """Sends a notification about a job, from any thread, and tells whether it could."""
        codec = self.wire.codec if self.can_read() else self.wire.codec.copy()
        try:
            frame = codec.message({"method": method, "params": params}, envelope=2)
        except Refusal:
            if "fields" not in params:
                return False
            fields = {clean(name): codec.sendable(value, name, 1) for name, value in params["fields"].items()}
            try:
                frame = codec.message({"method": method, "params": {**params, "fields": fields}}, envelope=2)
            except Refusal:
                return False
        self.shared = True
        with self.wire.lock:
            if self.running is not job:
                return False
            self.wire.send(*frame)
        return True

    def end_job(self) -> None:
        """Follows the clearing of `running`, if `shared` is set. No thread sends anything for the job afterwards."""
        with self.wire.lock:
            self.shared = False
        self.nested.clear()

    def request(self, nested: NestedJob, method: str, params: Any, meta: dict[str, Any]) -> None:
        if params is not None and not isinstance(params, CONTAINERS):
            raise TypeError(f"params must be a dict or a list, not {type(params).__name__}")
        number = next(self._ids)
        request = {"id": number, "method": method, "params": [] if params is None else params, "meta": meta}
        try:
            frame = self.wire.codec.message(request)
        except Refusal as refusal:
            raise ValueError(f"cannot start {method}: {refusal}") from None
        self.wire.send(*frame)
        self.nested[number] = nested
        self.shared = True

    def wait(self, job: Job, ready: Callable[[], bool]) -> None:
        """Reads until ready or the end of input. Raises Cancelled if the job is cancelled first."""
        while not job._cancelled and not ready() and not self.wire.ended:
            self.receive(None)
        if job._cancelled:
            raise Cancelled

    async def wait_async(self, ready: Callable[[], bool]) -> None:
        event = asyncio.Event()
        self.on_input.add(event.set)
        try:
            while not ready() and not self.wire.ended:
                await event.wait()
                event.clear()
        finally:
            self.on_input.discard(event.set)

    def deliver(self, message: Any, refusal: Refusal | None) -> None:
        if (
            type(message) is dict
            and type(message.get("id")) is int
            and type(message.get("method")) is str
            and type(message.get("params")) is dict
            and message.get("jsonrpc") == "2.0"
        ):
            self.queue.append(Job(self, message, refusal))  # the usual job, which needs no sorting
        elif type(message) is list and message:
            self.queue.append([job for each in message if (job := self._sort(each, refusal))])
        elif job := self._sort(message, refusal):
            self.queue.append(job)

    def _sort(self, message: Any, refusal: Refusal | None) -> Job | None:
        """Returns the job that a message asks for, or acts on the message at once."""
        if type(message) is not dict:
            return Job(self, {"id": None}, refusal or _invalid("not an object"))
        number, method, params = message.get("id"), message.get("method"), message.get("params")
        if type(number) not in _ID_TYPES or (type(number) is float and refusal):
            return Job(self, {"id": None}, _invalid("the id must be a string, an integer or null"))
        if method is None and "nested" in self.capabilities and ("result" in message or "error" in message):
            if type(number) is int and (nested := self.nested.pop(number, None)):
                nested._reply = {"error": to_wire(refusal)} if refusal else message
            return None
        if type(method) is not str or type(params) not in _PARAMS_TYPES or message.get("jsonrpc") != "2.0":
            problem = 'it needs "jsonrpc":"2.0", a string method, and params that are an array or an object'
            return Job(self, {"id": number}, _invalid(problem))
        if number is None and "id" not in message and method.startswith("rpc."):
            if isinstance(params, dict) and (job := self._find(params.get("id"))):
                if method == "rpc.cancel":
                    job._cancelled = True
                elif method == "rpc.credit" and type(params.get("bytes")) is int:
                    job._credit += params["bytes"]
            return None
        return Job(self, message, refusal)

    def _find(self, number: Any) -> Job | None:
        for entry in itertools.chain([self.running] if self.running else [], self.batch, self.queue):
            for job in entry if isinstance(entry, list) else [entry]:
                if job._request.get("id", ...) == number:
                    return job
        return None


def _invalid(problem: str) -> Refusal:
    return Refusal(INVALID_REQUEST, f"invalid request: {problem}")
