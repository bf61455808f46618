"""Lines and blobs on a pair of descriptors."""

import os
import select
from collections.abc import Callable
from typing import Any

from ._codec import Blobs, Codec, deeper, insert_blobs
from ._errors import INVALID_PARAMS, INVALID_REQUEST, REQUEST_TOO_LARGE, Refusal

CHUNK = 1 << 16


class Wire:
    def __init__(self, source: int, sink: int, alarm: int) -> None:
        """A byte on the descriptor `alarm` ends a wait."""
        self.source, self.sink, self.alarm = source, sink, alarm
        self.codec = Codec()
        self.ended = False
        self._chunk, self._at = b"", 0
        self._partial: list[bytes] = []  # the start of a line, dropped once it is over the limit
        self._partial_size = 0

    def write(self, data: bytes) -> None:
        rest: bytes | memoryview = data
        while True:
            try:
                if (done := os.write(self.sink, rest)) == len(rest):
                    return
                rest = memoryview(rest)[done:]
            except BlockingIOError:
                select.select([], [self.sink], [])
            except ConnectionError:
                self.ended = True  # the host has gone
                return

    def receive(self, timeout: float | None, deliver: Callable[[Any, Refusal | None], None]) -> None:
        """Waits for input, and delivers each whole message in it, with the reason to refuse it if there is one."""
        ready = select.select([self.alarm] if self.ended else [self.alarm, self.source], [], [], timeout)[0]
        if self.alarm in ready:
            os.read(self.alarm, CHUNK)
        if self.source not in ready:
            return
        self._fill()
        if self.ended and self._partial_size:
            self._chunk = b"\n"
        codec = self.codec
        if self._deliver_usual(deliver):
            return
        while (end := self._chunk.find(b"\n", self._at)) >= 0:
            line = self._chunk[self._at : end]
            self._at = end + 1
            size = len(line)
            if self._partial_size:
                line, size = b"".join((*self._partial, line)), size + self._partial_size
                self._partial, self._partial_size = [], 0
            message = refusal = None
            try:
                if size > codec.line:
                    raise Refusal(REQUEST_TOO_LARGE, f"the request is over the line limit of {codec.line} bytes")
                if not (line := line.strip(b" \t\r")):
                    continue
                message = codec.decode(line)
                if type(message) is dict and "blobs" in message and not self._read_blobs(message):
                    return
                if size > codec.depth and deeper(message, line, codec.depth + (2 if type(message) is list else 1)):
                    raise codec.too_deep(REQUEST_TOO_LARGE)
                if codec.overflowed:
                    raise Refusal(INVALID_PARAMS, "invalid params: a number is beyond the range of a float")
            except Refusal as error:
                refusal = error
            deliver(message, refusal)
        if rest := self._chunk[self._at :]:
            self._partial.append(rest)
            self._partial_size += len(rest)
            if self._partial_size > codec.line:
                self._partial.clear()

    def _deliver_usual(self, deliver: Callable[[Any, Refusal | None], None]) -> bool:
        """Takes a chunk of short lines in one pass, as far as each is a plain object. Tells whether that was all."""
        chunk, codec = self._chunk, self.codec
        if self._partial_size or len(chunk) > codec.line or b'blobs"' in chunk or b"\\u" in chunk:
            return False
        try:
            text = chunk.decode()
        except UnicodeDecodeError:
            return False
        scan, shallow, at = codec.scan, 2 * codec.depth, 0
        codec.overflowed = False
        try:
            while at < len(text):
                message, end = scan(text, at)
                if end != text.find("\n", at) or end - at > shallow or codec.overflowed:
                    break
                at = end + 1
                deliver(message, None)
        except (StopIteration, ValueError, RecursionError):
            pass  # the line gets a closer look
        self._at = len(chunk) - len(text[at:].encode())
        return self._at == len(chunk)

    def _fill(self) -> None:
        try:
            self._chunk = os.read(self.source, CHUNK)
        except BlockingIOError:
            select.select([self.source], [], [])
            return self._fill()
        except ConnectionError:
            self._chunk = b""
        self._at = 0
        if not self._chunk:
            self.ended = True

    def _read_blobs(self, message: dict[str, Any]) -> bool:
        """Puts a message's blobs in place. Returns false if the input ended first."""
        listed = message.pop("blobs") or []
        if type(listed) is not list or not all(
            type(b) is dict and type(b.get("ref")) is str and type(b.get("size")) is int and b["size"] >= 0
            for b in listed
        ):
            raise Refusal(INVALID_REQUEST, "invalid request: each blob needs a ref and a size")
        keep = sum(b["size"] for b in listed) <= self.codec.blob
        blobs: Blobs = {}
        for blob in listed:
            parts, left = [], blob["size"]
            while left:
                if self._at == len(self._chunk):
                    self._fill()
                    if self.ended:
                        return False
                part = self._chunk[self._at : self._at + left]
                self._at += len(part)
                left -= len(part)
                if keep:
                    parts.append(part)
            blobs[blob["ref"]] = b"".join(parts)
        if not keep:
            raise Refusal(REQUEST_TOO_LARGE, f"the request is over the blob limit of {self.codec.blob} bytes")
        insert_blobs(message, blobs)
        return True
