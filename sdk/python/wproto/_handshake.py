"""What the worker and its host agree on in rpc.initialize."""

import os
import stat
from collections.abc import Callable
from typing import Any

from ._channel import Channel
from ._job import LEVELS
from ._streams import flush_all
from ._wire import Wire

TICKETS, _PIPE_IN, _PIPE_OUT, _BULK = 3, 4, 5, 6


def speaks_our_version(params: Any) -> bool:
    return bool(_member(params, "protocol", 0) >= 1)


def agree(params: dict[str, Any], wire: Wire) -> list[str]:
    """Returns the capabilities that are offered and usable, and keeps the host's descriptors from children."""
    offered = _member(params, "capabilities", [])

    def holds(name: int, descriptor: int | None = None, kind: Callable[[int], bool] = stat.S_ISFIFO) -> bool:
        try:
            found = os.fstat(name if descriptor is None else descriptor)
        except OSError:
            return False
        return kind(found.st_mode) and str(found.st_ino) == _member(params.get("inodes"), str(name), "")

    wire.descriptors = [each for each in (TICKETS, _PIPE_IN, _PIPE_OUT) if holds(each)]
    if holds(_BULK, kind=stat.S_ISSOCK):
        wire.descriptors.append(_BULK)
    for descriptor in wire.descriptors:
        os.set_inheritable(descriptor, False)
    pipes = "pipes" in offered and holds(_PIPE_IN) and holds(_PIPE_OUT)
    usable = dict.fromkeys(("cancel", "items", "progress", "log", "blobs", "nested"), True)
    usable.update(pipes=pipes, tickets=holds(TICKETS), output=pipes and holds(1, wire.sink) and holds(2))
    usable.update(bulk=pipes and "blobs" in offered and _BULK in wire.descriptors)
    return [name for name in usable if usable[name] and name in offered]


def apply(params: dict[str, Any], capabilities: list[str], channel: Channel) -> None:
    """Puts the agreement into effect, once the handshake is answered."""
    wire = channel.wire
    channel.capabilities = capabilities
    for limit in ("line", "depth", "blob"):
        if (value := _member(params.get("limits"), limit, 0)) > 0:
            setattr(wire.codec, limit, value)
    if params.get("log_level") in LEVELS:
        channel.log_level = LEVELS.index(params["log_level"])
    wire.codec.use_blobs = "blobs" in capabilities
    if "bulk" in capabilities:
        wire.bulk = open(_BULK, "rb", closefd=False)
    if "pipes" in capabilities:
        flush_all()
        os.dup2(wire.sink, 1)
        os.close(wire.source)
        os.close(wire.sink)
        wire.source, wire.sink = _PIPE_IN, _PIPE_OUT


def _member(value: Any, name: str, default: Any) -> Any:
    """Returns an object's member if it has the type of the default."""
    member = value.get(name) if isinstance(value, dict) else None
    return member if type(member) is type(default) else default
