"""The standard streams, which every job shares."""

import io
from typing import Any


def write_whole(stream: object) -> None:
    """Under PYTHONUNBUFFERED, Python drops the rest of a write that a signal or a pause cuts short. This goes on."""
    raw: Any = getattr(stream, "buffer", None)
    if not isinstance(raw, io.FileIO):
        return
    write_some = raw.write

    def write(data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        while rest:
            rest = rest[write_some(rest) or 0 :]
        return len(whole)

    vars(raw)["write"] = write
