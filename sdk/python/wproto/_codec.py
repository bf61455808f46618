"""Values to and from JSON, under the limits."""

import base64
import gc
import json.encoder
import math
import os
from collections.abc import Callable
from typing import Any

from ._errors import NOT_JSON, REQUEST_TOO_LARGE, RESULT_TOO_LARGE, UNENCODABLE, Refusal

Blobs = dict[str, bytes]
Frame = tuple[bytes, Blobs | None]  # a line with its LF, and what follows it

_ONE_BRACKET = bytes.maketrans(b"{}", b"[]")
_NOT_SHAPE = bytes(set(range(256)) - set(b'[]{}"'))
_USUAL_DEPTH = 32
_LONG_LINE = 1 << 14


class Codec:
    def __init__(self) -> None:
        self.line, self.depth, self.blob = 64 << 20, 512, 1 << 30
        self.use_blobs = False
        self.overflowed = False  # whether the last line held a number beyond a double
        self._blobs: Blobs = {}
        self.scan = vars(json.JSONDecoder(parse_float=self._float, parse_constant=_constant))["scan_once"]
        # JSONEncoder.encode builds this anew for each value, which takes longer than encoding a small one.
        self._encode: Callable[[Any, int], list[str]] = vars(json.encoder)["c_make_encoder"](
            None, self._binary, json.encoder.encode_basestring, None, ":", ",", False, False, False
        )

    def decode(self, line: bytes) -> Any:
        """Parses a line that has no white space around it."""
        self.overflowed = False
        # Parsing makes no cycles, and looking for them as a large value grows can double the time.
        if paused := len(line) > _LONG_LINE and gc.isenabled():
            gc.disable()
        try:
            text = line.decode()
            value, end = self.scan(text, 0)
            if end != len(text):
                raise ValueError(f"extra data at character {end}")
            if "\\" in text and ("\\ud" in text or "\\uD" in text):
                json.dumps(value, ensure_ascii=False).encode()  # fails on half a surrogate pair
        except StopIteration as stop:
            raise Refusal(NOT_JSON, f"not JSON: expected a value at character {stop.value}") from None
        except ValueError as error:
            raise Refusal(NOT_JSON, f"not JSON: {error}") from None
        except RecursionError:
            raise self.too_deep(REQUEST_TOO_LARGE) from None
        finally:
            if paused:
                gc.enable()
        return value

    def encode(self, value: Any, around: int = 0) -> tuple[bytes, Blobs | None]:
        """Returns a value's JSON and its blobs. `around` levels of the depth limit are already spent."""
        try:
            data = "".join(self._encode(value, 0)).encode()
        except (ValueError, TypeError) as error:
            self._blobs = {}
            raise Refusal(UNENCODABLE, f"the value has no JSON form: {error}") from None
        except RecursionError:
            self._blobs = {}
            raise self.too_deep(RESULT_TOO_LARGE) from None
        blobs = None
        if self._blobs:
            blobs, self._blobs = self._blobs, {}
        if len(data) > 2 * (self.depth - around) and deeper(value, data, self.depth - around):
            raise self.too_deep(RESULT_TOO_LARGE)
        return data, blobs

    def message(self, members: dict[str, Any]) -> Frame:
        data, blobs = self.encode({"jsonrpc": "2.0", **members}, around=-1)
        return self.frame(data[:-1], blobs)

    def frame(self, head: bytes, blobs: Blobs | None) -> Frame:
        """Completes a message that lacks its last brace."""
        if not blobs:
            if len(head) >= self.line:
                self.check(len(head) + 1, 0)
            return head + b"}\n", None
        refs = b",".join(b'{"ref":"%b","size":%d}' % (ref.encode(), len(data)) for ref, data in blobs.items())
        line = b'%b,"blobs":[%b]}\n' % (head, refs)
        self.check(len(line) - 1, size_of(blobs))
        return line, blobs

    def check(self, line: int, blob: int) -> None:
        if line > self.line:
            raise Refusal(RESULT_TOO_LARGE, f"the value is over the line limit of {self.line} bytes")
        if blob > self.blob:
            raise Refusal(RESULT_TOO_LARGE, f"the value is over the blob limit of {self.blob} bytes")

    def too_deep(self, code: int) -> Refusal:
        return Refusal(code, f"the value nests deeper than the depth limit of {self.depth}")

    def _float(self, text: str) -> float:
        value = float(text)
        if math.isinf(value):
            self.overflowed = True
        return value

    def _binary(self, value: Any) -> str:
        if not isinstance(value, bytes | bytearray | memoryview):
            raise TypeError(f"it holds a {type(value).__name__}")
        if not self.use_blobs:
            return base64.b64encode(value).decode()
        ref = os.urandom(12).hex()
        self._blobs[ref] = bytes(value)
        return ref


def _constant(name: str) -> None:
    raise ValueError(f"unexpected {name}")


def deeper(value: Any, text: bytes, limit: int) -> bool:
    """Tells whether a value, whose JSON is within text, nests deeper than the limit."""
    shape = text.translate(_ONE_BRACKET, _NOT_SHAPE)
    if shape.count(b"[") <= limit:
        return False
    # Most text settles it far sooner than a walk of the value: each pass removes the innermost level.
    if (b"\\" not in text or b'\\"' not in text) and b'"' not in (shape := shape.replace(b'""', b"")):
        for _ in range(min(limit, _USUAL_DEPTH)):
            if not (shape := shape.replace(b"[]", b"")):
                return False
    level, containers = [value], (dict, list, tuple)
    for _ in range(limit):
        level = [c for v in level if isinstance(v, containers) for c in (v.values() if isinstance(v, dict) else v)]
        if not level:
            return False
    return any(isinstance(v, containers) for v in level)


def size_of(blobs: Blobs) -> int:
    return sum(map(len, blobs.values()))


def insert_blobs(message: dict[str, Any], blobs: Blobs) -> None:
    """Replaces each ref with its bytes."""
    stack: list[Any] = [message]
    while stack:
        node = stack.pop()
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(value, str):
                node[key] = blobs.get(value, value)
            elif isinstance(value, dict | list):
                stack.append(value)
