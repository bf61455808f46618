"""Exceptions, and their form on the wire."""

import contextlib
import os
import traceback
from collections.abc import Iterator
from types import TracebackType
from typing import Any

NOT_JSON = -32700
INVALID_REQUEST = -32600
UNKNOWN_METHOD = -32601
INVALID_PARAMS = -32602
FAILED = -32000
NOT_STARTED = -32040
START_FAILED = -32041
BAD_VERSION = -32042
RESULT_TOO_LARGE = -32043
UNENCODABLE = -32044
CRASHED = -32050
CANCELLED = -32052
REQUEST_TOO_LARGE = -32055

_MEMBERS = 8  # how many of a group's exceptions are spelled out
_traces: dict[tuple[object, ...], dict[str, Any]] = {}


class Error(Exception):
    """Fails a job with more than a message. A code that the protocol reserves becomes -32000, apart from -32602."""

    code = FAILED
    permanent = False
    details: Any = None

    def __init__(self, message: str, *, code: int = FAILED, permanent: bool = False, details: Any = None) -> None:
        super().__init__(message)
        self.code, self.permanent, self.details = code, permanent, details


class JobError(Exception):
    """The error that another job ended with."""

    def __init__(self, error: dict[str, Any]) -> None:
        super().__init__(error.get("message", ""))
        self.code: int = error.get("code", FAILED)
        data = error.get("data")
        self.data: dict[str, Any] = data if isinstance(data, dict) else {}


class Cancelled(BaseException):
    """Stops a handler whose job was cancelled. As with asyncio's, `except Exception` lets it through."""


class Ended(Cancelled):
    """Stops work that uses a job after its end. In another job's handler it is an error, and no cancellation."""


class Refusal(Exception):
    """An error that the SDK itself answers with."""

    def __init__(self, code: int, message: str, **data: Any) -> None:
        super().__init__(message)
        self.code, self.data = code, data


def to_wire(error: BaseException) -> dict[str, Any]:
    """Returns the `error` member of a reply."""
    if isinstance(error, Refusal):
        return {"code": error.code, "message": clean(error), **({"data": error.data} if error.data else {})}
    members = _members(error)
    if all(isinstance(each, Cancelled) and not isinstance(each, Ended) for each in members):
        return {"code": CANCELLED, "message": "cancelled"}
    code, data, first = FAILED, _describe(error, causes=8), members[0]
    if isinstance(error, JobError):
        data["cause"] = _describe_cause(error, 0)
    if all(isinstance(each, Error) and each.permanent for each in members):
        data["permanent"] = True
    if isinstance(first, Error) and len(members) == 1:
        if _is_free_code(first.code):
            code = int(first.code)
        if first.details is not None:
            data["details"] = first.details
    return {"code": code, "message": _message(error) or type(error).__name__, "data": data}


def exit_to_wire(error: BaseException, status: int) -> dict[str, Any]:
    """Returns the `error` member for a SystemExit or a KeyboardInterrupt, which the process is about to die of."""
    reason = f": {text}" if (text := _message(error)) else ""
    data = {**_describe(error, causes=8), "pid": os.getpid(), "exit_code": status}
    return {"code": CRASHED, "message": f"the process was ended by {data['type']}{reason}", "data": data}


def shortened(error: dict[str, Any], line_limit: int) -> Iterator[dict[str, Any]]:
    """Yields the `error` member, and then forms of it that give up more and more to be sendable."""
    yield error
    data = error.get("data", {})
    yield {**error, "data": {name: value for name, value in data.items() if name != "details"}}
    brief = {name: data[name] for name in ("type", "permanent") if name in data}
    yield {**error, "message": error["message"][: line_limit // 16], "data": brief}


def clean(value: object) -> str:
    """Returns text that UTF-8 can hold."""
    try:
        return str(value).encode(errors="backslashreplace").decode()
    except BaseException:
        return f"<unprintable {type(value).__name__}>"


def _is_free_code(code: object) -> bool:
    if not isinstance(code, int):
        return False
    return code == INVALID_PARAMS or (0 < abs(code) < 2**63 and not -32768 <= code <= FAILED)


def _members(error: BaseException) -> list[BaseException]:
    """Returns the exceptions in a group and its subgroups, or else the error."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for each in error.exceptions for leaf in _members(each)]
    return [error]


def _message(error: BaseException) -> str:
    """Returns an error's text, with its notes, and with those of its members if it is a group."""
    text, members = clean(error), _members(error)
    if text.startswith("<unprintable "):
        with contextlib.suppress(Exception):
            text += f" {clean(BaseException.__repr__(error))}"
    if isinstance(error, BaseExceptionGroup):
        text += ": " + "; ".join(f"{type(each).__name__}: {_message(each)}" for each in members[:_MEMBERS])
    notes = vars(error).get("__notes__")
    return "\n".join([text, *map(clean, notes)]).lstrip("\n") if isinstance(notes, list) else text


def _describe(error: BaseException, causes: int) -> dict[str, Any]:
    data: dict[str, Any] = {"type": type(error).__name__}
    if error.__traceback__:
        with contextlib.suppress(Exception):  # it imports modules and reads files, and descriptors can have run out
            data |= _trace(error.__traceback__)
    cause = error.__cause__ if error.__suppress_context__ else error.__context__
    members = _members(error)
    if isinstance(error, BaseExceptionGroup):
        cause = members[0]
        for each in members[:_MEMBERS]:
            trace = _describe(each, 0).get("trace", "")
            data["trace"] = f"{data.get('trace', '')}\n{type(each).__name__}: {_message(each)}\n{trace}"
    if cause is not None and causes:
        data["cause"] = _describe_cause(cause, causes - 1)
    return data


def _trace(top: TracebackType) -> dict[str, Any]:
    """Returns `file`, `line` and `trace`. They take many times as long as a small job, so recent ones are kept."""
    places: list[object] = []
    step: TracebackType | None = top
    while step:
        code = step.tb_frame.f_code
        places += code.co_filename, code.co_name, step.tb_lineno, step.tb_lasti
        step = step.tb_next
    if (found := _traces.get(key := tuple(places))) is None:
        if len(_traces) >= 128:
            _traces.clear()
        found = {}
        if frames := traceback.extract_tb(top):  # none if sys.tracebacklimit is 0
            found.update(file=clean(frames[-1].filename), line=frames[-1].lineno, trace=clean("".join(frames.format())))
        _traces[key] = found
    return found


def _describe_cause(error: BaseException, causes: int) -> dict[str, Any]:
    data = {**error.data, "code": error.code} if isinstance(error, JobError) else _describe(error, causes)
    return {**data, "message": _message(error)}
