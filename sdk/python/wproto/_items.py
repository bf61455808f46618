"""Sends what a generator yields as a stream, or collects it as the result."""

import contextlib
from collections.abc import AsyncGenerator, Generator
from typing import Any

from ._codec import Blobs
from ._job import Job


class Items:
    def __init__(self, job: Job) -> None:
        self._job, self._channel, self._codec = job, job._channel, job._channel.wire.codec
        credit = job._meta("credit", None)
        self._streams = type(credit) is int and job._can("items")
        if self._streams:
            job._credit += credit
        self._id = self._codec.encode(job._request.get("id"))[0]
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
                self._job.check()
                self._channel.wait(self._job, self._has_credit)
                self._add(item)

    async def drain_async(self, items: AsyncGenerator[Any, None]) -> tuple[bytes, Blobs | None]:
        async with contextlib.aclosing(items):
            async for item in items:
                self._job.check()
                await self._channel.wait_async(self._has_credit)
                self._add(item)
        return self._result(None)

    def _has_credit(self) -> bool:
        return not self._streams or self._job._credit > 0

    def _add(self, item: Any) -> None:
        data, blobs = self._codec.encode(item, around=0 if self._streams else 1)
        if self._streams:
            head = b'{"jsonrpc":"2.0","method":"rpc.item","params":{"id":%b,"value":%b}' % (self._id, data)
            frame = self._codec.frame(head, blobs)
            self._job._credit -= len(frame) - 1
            self._channel.wire.write(frame)
            return
        self._list += b"," + data if self._list else data
        if blobs:
            self._blobs |= blobs
            self._blob_size += sum(map(len, blobs.values()))
        self._codec.check(len(self._list), self._blob_size)

    def _result(self, returned: Any) -> tuple[bytes, Blobs | None]:
        return self._codec.encode(returned) if self._streams else (b"[%b]" % bytes(self._list), self._blobs)
