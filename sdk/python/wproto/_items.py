"""Sends what a generator yields as a stream, or collects it as the result."""

import contextlib
from collections.abc import AsyncGenerator, Generator
from time import monotonic
from typing import Any

from ._codec import Blobs, size_of
from ._exits import end_child
from ._job import Job

_LOOK_EVERY = 0.001  # seconds between looks at the wire for a cancellation, since one costs as much as an item


class Items:
    def __init__(self, job: Job) -> None:
        self._job, self._channel, self._codec = job, job._channel, job._channel.wire.codec
        credit = job._meta("credit", None)
        self._streams = type(credit) is int and job._can("items")
        if self._streams:
            job._credit += credit
            number = self._codec.encode_id(job._request["id"])
            self._head = b'{"jsonrpc":"2.0","method":"rpc.item","params":{"id":%b,"value":' % number
        self._add = self._send if self._streams else self._collect
        self._around = 0 if self._streams else 1
        self._next_look = 0.0
        self._list = bytearray()
        self._blobs: Blobs = {}
        self._blob_size = 0

    def drain(self, items: Generator[Any, None, Any]) -> tuple[bytes, Blobs | None]:
        """Returns the job's encoded result."""
        with contextlib.closing(items):
            while True:
                try:
                    item = next(items)
                except StopIteration as stop:
                    return self._result(stop.value)
                data, blobs = self._encode(item)
                if not self._ready():
                    self._channel.wait(self._job, self._has_credit)
                self._add(data, blobs)

    async def drain_async(self, items: AsyncGenerator[Any]) -> tuple[bytes, Blobs | None]:
        async with contextlib.aclosing(items):
            async for item in items:
                data, blobs = self._encode(item)  # before the wait, in which other tasks could change it
                if not self._ready():
                    await self._channel.wait_async(self._has_credit)
                self._add(data, blobs)
        return self._result(None)

    def _encode(self, item: Any) -> tuple[bytes, Blobs | None]:
        if self._channel.forked:
            end_child(RuntimeError("a forked child cannot yield the job's items"))
        return self._codec.encode(item, "item", self._around)

    def _ready(self) -> bool:
        """Tells whether an item can be added at once. Raises Cancelled if the job was cancelled."""
        job = self._job
        if (now := monotonic()) >= self._next_look or job._cancelled:
            self._next_look = now + _LOOK_EVERY
            job.check()
        return job._credit > 0 or not self._streams

    def _has_credit(self) -> bool:
        return self._job._credit > 0

    def _send(self, data: bytes, blobs: Blobs | None) -> None:
        line, blobs = self._codec.frame(self._head + data + b"}", blobs)
        self._job._credit -= len(line) - 1 + (size_of(blobs) if blobs else 0)
        self._channel.wire.send(line, blobs)

    def _collect(self, data: bytes, blobs: Blobs | None) -> None:
        self._list += b"," + data if self._list else data
        if blobs:
            self._blobs |= blobs
            self._blob_size += size_of(blobs)
        self._codec.check(len(self._list), self._blob_size)

    def _result(self, returned: Any) -> tuple[bytes, Blobs | None]:
        return self._codec.encode(returned) if self._streams else (b"[%b]" % bytes(self._list), self._blobs)
