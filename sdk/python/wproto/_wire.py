"""Lines and blobs on a pair of descriptors."""

import contextlib
import os
import select
import threading
from collections.abc import Callable
from typing import Any, BinaryIO

from ._codec import Blobs, Codec, deeper, insert_blobs, size_of
from ._errors import INVALID_PARAMS, INVALID_REQUEST, REQUEST_TOO_LARGE, Refusal
from ._faults import find_fault

type Deliver = Callable[[Any, Refusal | None], None]

_CHUNK = 1 << 16
_BULK_SIZE = 65536  # a message's blobs go on the bulk socket from this size


class Wire:
    def __init__(self, source: int, sink: int, alarm: int) -> None:
        """A byte on the descriptor `alarm` ends a wait."""
        self.source, self.sink, self.alarm = source, sink, alarm
        self.descriptors: list[int] = []  # the host's others, whether or not they are in use
        self.lock = threading.RLock()  # held to send while a job runs, since its threads can log
        self.bulk: BinaryIO | None = None
        self.codec = Codec()
        self.ended = False
        self._chunk, self._at = b"", 0
        self._partial: list[bytes] = []  # the start of a line, dropped once it is over the limit
        self._partial_size = 0

    def send(self, line: bytes, blobs: Blobs | None) -> None:
        with self.lock:
            if not blobs:
                self.write(self.sink, line)
            elif (size := size_of(blobs)) < _BULK_SIZE:
                self.write(self.sink, b"".join((line, *blobs.values())))
            else:
                self.write(self.sink, line)
                # Small blobs cost less to join than to write one by one.
                for part in blobs.values() if size > len(blobs) * 4096 else [b"".join(blobs.values())]:
                    self.write(self.bulk.fileno() if self.bulk else self.sink, part)

    def write(self, sink: int, data: bytes | memoryview) -> None:
        while True:
            try:
                if (done := os.write(sink, data)) == len(data):
                    return
                data = memoryview(data)[done:]
            except BlockingIOError:
                _wait(sink, select.POLLOUT)
            except ConnectionError:
                self.ended = True  # the host has gone
                return

    def receive(self, timeout: float | None, deliver: Deliver) -> None:
        """Waits for input, and delivers each whole message in it, with the reason to refuse it if there is one."""
        poll = select.poll()  # select() cannot take a descriptor over 1023
        poll.register(self.alarm, select.POLLIN)
        if not self.ended:
            poll.register(self.source, select.POLLIN)
        ready = dict(poll.poll(timeout and timeout * 1000))
        if self.alarm in ready:
            os.read(self.alarm, _CHUNK)
        if self.source not in ready:
            return
        self._fill()
        if self._partial_size:
            if self.ended:
                self._chunk = b"\n"
            self._deliver_line(deliver)
        self._deliver_usual(deliver)
        while self._at < len(self._chunk):
            self._deliver_line(deliver)

    def _deliver_usual(self, deliver: Deliver) -> None:
        """Takes lines for as long as they are too short and plain to need a check."""
        chunk, codec = self._chunk, self.codec
        lines = chunk[self._at : chunk.rfind(b"\n") + 1]
        longest = 2 * codec.depth
        if not 0 < lines.find(b"\n") <= longest or len(lines) > codec.line or b'blobs"' in lines:
            return
        if b"\\" in lines and b"\\u" in lines:  # one byte is found many times as fast as two
            return
        try:
            text = lines.decode()
        except UnicodeDecodeError:
            return
        scan, find, at = codec.scan, text.find, 0
        codec.overflowed = False
        try:
            while 0 < (stop := find("\n", at)) <= at + longest:
                message, end = scan(text, at)
                if end != stop or codec.overflowed:
                    break
                at = end + 1
                deliver(message, None)
        except StopIteration, ValueError, RecursionError:
            pass  # the line gets a closer look
        self._at += len(lines) - len(text[at:].encode())

    def _deliver_line(self, deliver: Deliver) -> None:
        """Takes the next line, or keeps its start if the chunk ends first."""
        chunk, codec = self._chunk, self.codec
        end = chunk.find(b"\n", self._at)
        line = chunk[self._at : len(chunk) if end < 0 else end]
        size = self._partial_size + len(line)
        if end < 0:
            self._partial.append(line)
            self._at, self._partial_size = len(chunk), size
            if size > codec.line:
                self._partial.clear()
            return
        self._at = end + 1
        if self._partial_size:
            line = b"".join((*self._partial, line))
            self._partial, self._partial_size = [], 0
        message = refusal = None
        try:
            if size > codec.line:
                raise Refusal(REQUEST_TOO_LARGE, f"the request is over the line limit of {codec.line} bytes")
            if not (line := line.strip(b" \t\r")):
                return
            message = self._decode(line)
            if type(message) is dict and "blobs" in message:
                self._read_blobs(message)
            if size > 2 * codec.depth and deeper(message, line, codec.depth + (2 if type(message) is list else 1)):
                raise codec.too_deep(REQUEST_TOO_LARGE)
            if codec.overflowed:
                raise _out_of_range(message)
        except Refusal as error:
            refusal = error
        except EOFError:
            return
        deliver(message, refusal)

    def _decode(self, line: bytes) -> Any:
        try:
            return self.codec.decode(line)
        except Refusal:
            # Its blobs must not pass for the next message's. A host lists them after the params.
            if (at := line.rfind(b',"blobs":')) >= 0:
                with contextlib.suppress(Refusal):
                    self._read_blobs(self.codec.decode(b"{" + line[at + 1 :]))
            raise

    def _fill(self) -> None:
        try:
            self._chunk = os.read(self.source, _CHUNK)
        except BlockingIOError:
            _wait(self.source, select.POLLIN)
            return self._fill()
        except ConnectionError:
            self._chunk = b""
        self._at = 0
        if not self._chunk:
            self.ended = True

    def _read_blobs(self, message: dict[str, Any]) -> None:
        """Puts a message's blobs in place. Raises EOFError if the input ends first."""
        listed = message.pop("blobs") or []
        if type(listed) is not list or not all(
            type(b) is dict and type(b.get("ref")) is str and type(b.get("size")) is int and b["size"] >= 0
            for b in listed
        ):
            raise Refusal(INVALID_REQUEST, "invalid request: each blob needs a ref and a size")
        size = sum(b["size"] for b in listed)
        read = self._read_bulk if size >= _BULK_SIZE and self.bulk else self._read_inline
        if size > self.codec.blob:
            for skipped in range(0, size, _CHUNK):
                read(min(size - skipped, _CHUNK))
            raise Refusal(REQUEST_TOO_LARGE, f"the request is over the blob limit of {self.codec.blob} bytes")
        insert_blobs(message, {b["ref"]: read(b["size"]) for b in listed})

    def _read_bulk(self, size: int) -> bytes:
        with contextlib.suppress(ConnectionError):
            if self.bulk and len(data := self.bulk.read(size)) == size:
                return data
        self.ended = True
        raise EOFError

    def _read_inline(self, size: int) -> bytes:
        parts = []
        while size:
            if self._at == len(self._chunk):
                self._fill()
                if self.ended:
                    raise EOFError
            parts.append(part := self._chunk[self._at : self._at + size])
            self._at += len(part)
            size -= len(part)
        return b"".join(parts)


def _wait(descriptor: int, event: int) -> None:
    poll = select.poll()
    poll.register(descriptor, event)
    poll.poll()


def _out_of_range(message: Any) -> Refusal:
    """Such a number was read as infinity, which is all that can be wrong with a parsed value."""
    place = (find_fault(message, "") or "").removeprefix(".").removesuffix(" is infinite (float)")
    return Refusal(INVALID_PARAMS, f"invalid params: {place or 'a value'} is a number too large for Python to read")
