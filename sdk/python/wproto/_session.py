"""Runs jobs in turn, from the handshake to the shutdown."""

import errno
import inspect
import os
import struct
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from . import _errors as errors
from . import _handshake as handshake
from ._channel import Channel
from ._cleanup import Cleanup
from ._codec import Blobs, Frame
from ._errors import Refusal
from ._exits import end_child, point_at_null, status_of
from ._items import Items
from ._job import Job
from ._method import Method
from ._streams import report
from ._wire import Wire
lazy from ._loop import Loop  # asyncio doubles the time to start

_TICKET = struct.Struct(">Q").unpack
_RESULT, _ERROR = b',"result":', b',"error":'
_USUAL_REPLY = b'{"jsonrpc":"2.0","id":%d,"result":%b}\n'
_NOTHING_FITS = b'{"jsonrpc":"2.0","id":null,"error":{"code":%d,"message":"no reply fits"}}\n' % errors.RESULT_TOO_LARGE
_NO_REPLY = b"", None
_PLAIN = {dict, list, str, int, float, bool, bytes, type(None)}
type Hooks = list[Callable[..., Any]]


class _BadTicket(Exception):
    """The host has broken the protocol."""


@dataclass
class Application:
    methods: dict[str, Method] = field(default_factory=dict)
    on_start: Hooks = field(default_factory=list)
    before_job: Hooks = field(default_factory=list)
    after_job: Hooks = field(default_factory=list)
    on_shutdown: Hooks = field(default_factory=list)


class Session:
    def __init__(self, app: Application, wire: Wire) -> None:
        self.channel = Channel(wire)
        self.terminated = False  # whether SIGTERM has come
        self.exit: BaseException | None = None  # what a handler ended the process with
        self.hook_failed = False
        self._app, self._wire, self._codec = app, wire, wire.codec
        self._started = self._spoken = self._tickets = self._retired = False
        self._exit_status = 0
        self._cleanup = Cleanup(app, self._retire)

    def serve(self) -> int:
        """Answers requests until the input ends or SIGTERM comes, and returns the exit status."""
        channel, wire, queue = self.channel, self._wire, self.channel.queue
        while not self._exit_status:
            if queue:
                entry = queue.popleft()
                line, blobs = self.answer(entry) if isinstance(entry, Job) else self._answer_batch(entry)
                if blobs:
                    wire.send(line, blobs)
                elif line:
                    wire.write(wire.sink, line)
                del entry, line, blobs  # they can be large, and the next job a long time coming
                if self.exit:
                    raise self.exit
            elif wire.ended or self.terminated:
                return self.stop()
            else:
                channel.receive(None)
        return self._exit_status

    def terminate(self) -> None:
        """Starts no more jobs, and cancels the running one. Safe in a signal handler."""
        self.terminated = self._retired = True
        if self.channel.running:
            self.channel.running._cancelled = True

    def release(self) -> None:
        """Lets go of the wire, in a forked child."""
        wire, process = self._wire, self._cleanup.process
        self.channel.forked = True
        point_at_null([wire.source, wire.sink, *wire.descriptors, *(process.copies.values() if process else ())])

    def stop(self) -> int:
        succeeded = self._run_all(self._app.on_shutdown if self._started else [])
        if self._cleanup.loop:
            self._cleanup.loop.close()
        return 0 if succeeded else 70

    def answer(self, job: Job) -> Frame:
        """Runs a request, and returns its reply, which is empty for a notification."""
        request, channel, cleanup = job._request, self.channel, self._cleanup
        number = request.get("id")
        now = monotonic()
        if now >= cleanup.next_sweep:
            cleanup.sweep()
        channel.running = job
        failure = None
        try:
            if job._refusal:
                raise job._refusal
            method = self._app.methods.get(request["method"])
            if method is None and request["method"] == "rpc.initialize":
                self._initialize(job)
                channel.running = None
                return _NO_REPLY
            self._spoken = True
            if self._retired:
                raise Refusal(errors.NOT_STARTED, "not started: the worker is retiring")
            if method is None:
                raise Refusal(errors.UNKNOWN_METHOD, f"method not found: {request['method']}")
            if self._tickets and type(number) is int and number > 0:
                self._take_ticket(number)
            if not self._started:
                self.start(None)
                cleanup.claim_process()
            job._started = now
            data, blobs = self._run(method, job)
        except _BadTicket:
            raise SystemExit(76) from None
        except BaseException as error:
            failure = self._failure(error)
        channel.running = None
        if channel.shared:
            channel.end_job()
        cleanup.end_job(request)
        if failure:
            return self._error_reply(number, failure) if "id" in request else _NO_REPLY
        if type(number) is int and not blobs and not self._retired and len(data) < self._codec.line - 80:
            return _USUAL_REPLY % (number, data), None
        return self._result_reply(number, data, blobs) if "id" in request else _NO_REPLY

    def _answer_batch(self, jobs: list[Job]) -> Frame:
        self.channel.batch = jobs
        use_blobs, self._codec.use_blobs = self._codec.use_blobs, False
        self._spoken = True
        replies = [line[:-1] for job in jobs if not self._exit_status and (line := self.answer(job)[0])]
        self.channel.batch, self._codec.use_blobs = [], use_blobs
        return (b"[%b]\n" % b",".join(replies), None) if replies else _NO_REPLY

    def _run(self, method: Method, job: Job) -> tuple[bytes, Blobs | None]:
        try:
            if self._app.before_job:
                for hook in self._app.before_job:
                    self._call(hook, job)
            value = method.call(job._request.get("params"), job)
            if type(value) not in _PLAIN:
                if inspect.isawaitable(value):
                    value = self._complete(value, job)
                if isinstance(value, GeneratorType):
                    return Items(job).drain(value)
                if isinstance(value, AsyncGeneratorType):
                    result: tuple[bytes, Blobs | None] = self._complete(Items(job).drain_async(value), job)
                    return result
            if self.channel.forked:
                end_child(None)
            return self._codec.encode(value)
        finally:
            if self.channel.forked:
                end_child(sys.exception())
            if self._app.after_job:
                self._run_all(self._app.after_job, job)

    def _failure(self, error: BaseException) -> dict[str, Any]:
        """Returns the `error` member for what a job raised."""
        if isinstance(error, SystemExit | KeyboardInterrupt):
            self.exit, self._retired = error, True
            return errors.exit_to_wire(error, status_of(error))
        if isinstance(error, OSError) and error.errno == errno.EMFILE:
            self._retire("the process has run out of file descriptors")
        failure = errors.to_wire(error)
        data = failure.get("data", {})
        if "details" in data:
            data["details"] = self._codec.sendable(data["details"], "details")
        return failure

    def _retire(self, reason: str) -> None:
        """Safe on any thread."""
        self._retired = True
        report(f"wproto: the worker retires, since {reason}")

    def _complete(self, awaitable: Any, job: Job | None = None) -> Any:
        if self.channel.forked:
            end_child(None)
        cleanup = self._cleanup
        if cleanup.loop is None or cleanup.loop.closed:
            cleanup.loop = Loop(self.channel, cleanup.touched, cleanup.services, self._retire)
        return cleanup.loop.complete(awaitable, job)

    def _call(self, hook: Callable[..., Any], *args: Any) -> None:
        try:
            value = hook(*args)
            if value is not None and inspect.isawaitable(value):
                self._complete(value)
        finally:
            if self.channel.forked:
                end_child(sys.exception())

    def _run_all(self, hooks: Hooks, *args: Any) -> bool:
        """Runs every hook, and tells whether none raised. An error is printed, and retires the worker."""
        succeeded = True
        for hook in hooks:
            try:
                self._call(hook, *args)
            except BaseException:
                report(traceback.format_exc().rstrip())
                self.hook_failed = self._retired = True
                succeeded = False
        return succeeded

    def _result_reply(self, number: Any, data: bytes, blobs: Blobs | None) -> Frame:
        try:
            return self._reply(number, _RESULT, data, blobs)
        except Refusal as refusal:
            return self._error_reply(number, errors.to_wire(refusal))

    def _reply(self, number: Any, member: bytes, data: bytes, blobs: Blobs | None = None) -> Frame:
        head = b"".join((b'{"jsonrpc":"2.0","id":', self._codec.encode_id(number), member, data))
        return self._codec.frame(head + b',"meta":{"retire":true}' if self._retired else head, blobs)

    def _error_reply(self, number: Any, error: dict[str, Any]) -> Frame:
        for form in errors.shortened(error, self._codec.line):
            try:
                data, blobs = self._codec.encode(form, around=-2)  # the depth limit is for data.details
                return self._reply(number, _ERROR, data, blobs)
            except Refusal:
                continue
        return _NOTHING_FITS, None

    def _take_ticket(self, number: int) -> None:
        ticket = 0
        while ticket < number:
            try:
                (ticket,) = _TICKET(os.read(handshake.TICKETS, 8))
            except BlockingIOError, struct.error:
                raise Refusal(errors.NOT_STARTED, "not started") from None
        if ticket > number:
            report(f"wproto: the host sent ticket {ticket} for job {number}")
            raise _BadTicket

    def start(self, args: Any) -> None:
        try:
            for hook in self._app.on_start:
                self._call(hook, args)
        except BaseException as error:
            self._exit_status = 78
            cause = errors.to_wire(error)
            raise Refusal(
                errors.START_FAILED, f"start-up failed: {cause['message']}", **cause.get("data", {})
            ) from None
        self._started = True

    def _initialize(self, job: Job) -> None:
        number = job._request.get("id")
        params: Any = job._request.get("params")
        if self._spoken:
            raise Refusal(errors.INVALID_REQUEST, "invalid request: rpc.initialize must be the first request")
        self._spoken = True
        if not handshake.speaks_our_version(params):
            self._exit_status = 76
            raise Refusal(errors.BAD_VERSION, "unsupported protocol version: this worker speaks version 1")
        capabilities = handshake.agree(params, self._wire)
        self.start(params.get("args"))
        methods = [method.describe() for method in self._app.methods.values()]
        result = {"protocol": 1, "pid": os.getpid(), "capabilities": capabilities, "methods": methods}
        self._wire.send(*self._reply(number, _RESULT, self._codec.encode(result)[0]))
        handshake.apply(params, capabilities, self.channel)
        self._tickets = "tickets" in capabilities
        self._cleanup.claim_process()
