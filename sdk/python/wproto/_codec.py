"""Values to and from JSON, under the limits."""

import base64
import gc
import json.encoder
import math
import os
import re
from collections.abc import Callable
from typing import Any

from ._errors import NOT_JSON, REQUEST_TOO_LARGE, RESULT_TOO_LARGE, UNENCODABLE, Refusal, clean
from ._faults import CONTAINERS, MAPPINGS, find_fault

type Blobs = dict[str, bytes]
type Frame = tuple[bytes, Blobs | None]  # a line with its LF, and what follows it

_ONE_BRACKET = bytes.maketrans(b"{}", b"[]")
_NOT_SHAPE = bytes(set(range(256)) - set(b'[]{}"'))
_USUAL_DEPTH = 32
_LONG_LINE = 1 << 14
# Finds a key that may not have been a string, and is not its object's first. Only such a key can repeat another.
_find_odd_key = re.compile(rb',"(?:[-0-9][-+.0-9e]*+|true|false|null)":').search


class Codec:
    def __init__(self) -> None:
        self.line, self.depth, self.blob = 64 << 20, 512, 1 << 30
        self.use_blobs = False
        self.overflowed = False  # whether the last line held a number beyond a double
        self._blobs: Blobs = {}
        self.scan = vars(json.JSONDecoder(parse_float=self._float, parse_constant=_constant))["scan_once"]
        self._encode = _encoder(self._binary, sort_keys=False)

    def decode(self, line: bytes) -> Any:
        """Parses a line that has no white space around it."""
        self.overflowed = False
        # Parsing makes no cycles, and looking for them as a large value grows can double the time.
        if paused := len(line) > _LONG_LINE and gc.isenabled():
            gc.disable()
        try:
            text = line.decode()
            value, end = self._scan_any(text)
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

    def _scan_any(self, text: str) -> Any:
        """Parses text in which an integer can have more digits than Python will convert."""
        try:
            return self.scan(text, 0)
        except json.JSONDecodeError:
            raise
        except ValueError:
            decoder = json.JSONDecoder(parse_float=self._float, parse_int=self._integer, parse_constant=_constant)
            return decoder.raw_decode(text)

    def encode(self, value: Any, root: str = "result", around: int = 0) -> tuple[bytes, Blobs | None]:
        """Returns a value's JSON and its blobs. Errors call it `root`. `around` levels of depth are already spent."""
        try:
            (text,) = self._encode(value, 0)
            data = text.encode()
            del text  # it can be large
        except BaseException as error:
            self._blobs = {}
            if not isinstance(error, ValueError | TypeError | RecursionError):
                raise
            fault = find_fault(value, root)
            if not fault and isinstance(error, RecursionError):
                raise self.too_deep(RESULT_TOO_LARGE) from None
            raise _no_json_form(fault or f"{root}: {clean(error)}") from None
        blobs = None
        if self._blobs:
            blobs, self._blobs = self._blobs, {}
        if len(data) > 2 * (self.depth - around) and deeper(value, data, self.depth - around):
            raise self.too_deep(RESULT_TOO_LARGE)
        if _find_odd_key(data) and _mixes_keys(value) and (fault := find_fault(value, root)):
            raise _no_json_form(fault)
        return data, blobs

    def encode_id(self, number: Any) -> bytes:
        return b"%d" % number if type(number) is int else self.encode(number)[0]

    def message(self, members: dict[str, Any], envelope: int = 1) -> Frame:
        """Encodes a whole message. The depth limit leaves out its first `envelope` levels."""
        data, blobs = self.encode({"jsonrpc": "2.0", **members}, "", around=-envelope)
        return self.frame(data[:-1], blobs)

    def sendable(self, value: Any, root: str, around: int = 0) -> Any:
        """Returns the value, or a description of why it cannot be sent."""
        try:
            data, blobs = self.encode(value, root, around)
            self.check(len(data), size_of(blobs or {}))
        except Exception as error:
            return f"<{clean(error)}>"
        return value

    def copy(self) -> Codec:
        """Returns a codec with the same settings, since one serves only one thread."""
        other = Codec()
        other.line, other.depth, other.blob, other.use_blobs = self.line, self.depth, self.blob, self.use_blobs
        return other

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

    def _integer(self, text: str) -> float:
        try:
            return int(text)
        except ValueError:
            return self._float(text)

    def _binary(self, value: Any) -> str:
        if not isinstance(value, bytes | bytearray | memoryview):
            raise TypeError("a value of an unknown type")
        if not self.use_blobs:
            return base64.b64encode(bytes(value)).decode()
        ref = os.urandom(12).hex()
        self._blobs[ref] = bytes(value)
        return ref


def _encoder(default: Callable[[Any], Any], sort_keys: bool) -> Callable[[Any, int], tuple[str]]:
    """JSONEncoder.encode builds this anew for each value, which takes longer than encoding a small one."""
    make: Callable[..., Callable[[Any, int], tuple[str]]] = vars(json.encoder)["c_make_encoder"]
    return make(None, default, json.encoder.encode_basestring, None, ":", ",", sort_keys, False, False)


def _mixes_keys(value: Any) -> bool:
    """Tells whether some dict has both strings and other keys. Those cannot be sorted, which is quick to try."""
    try:
        _encoder(lambda _: None, sort_keys=True)(value, 0)
    except TypeError:
        return True
    return False


def _no_json_form(fault: str) -> Refusal:
    return Refusal(UNENCODABLE, f"the value has no JSON form: {fault.removeprefix('.')}")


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
    level = [value]
    for _ in range(limit):
        level = [c for v in level if isinstance(v, CONTAINERS) for c in (v.values() if isinstance(v, MAPPINGS) else v)]
        if not level:
            return False
    return any(isinstance(v, CONTAINERS) for v in level)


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
