"""The worker's one event loop, on which async handlers and hooks run."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any

from ._channel import Channel
from ._errors import Cancelled
from ._job import Job

if TYPE_CHECKING:
    import asyncio  # imported on first use, since it doubles the time to start


class Loop:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._loop: asyncio.AbstractEventLoop | None = None

    def complete(self, awaitable: Awaitable[Any], job: Job | None = None) -> Any:
        """Runs an awaitable to its end. With a job, its cancellation cancels the task."""
        import asyncio

        loop = self._loop = self._loop or asyncio.new_event_loop()
        task = asyncio.ensure_future(awaitable, loop=loop)
        if job is None:
            return loop.run_until_complete(task)
        channel, wire = self._channel, self._channel.wire

        def watch() -> None:
            if wire.ended and wire.source in watched:
                loop.remove_reader(wire.source)
            if job._cancelled:
                channel.on_input.discard(watch)
                loop.call_soon(task.cancel)

        channel.on_input.add(watch)
        watched = [wire.alarm] if wire.ended else [wire.alarm, wire.source]
        for descriptor in watched:
            loop.add_reader(descriptor, channel.receive, 0)
        try:
            watch()
            return loop.run_until_complete(task)
        except asyncio.CancelledError:
            if job._cancelled:
                raise Cancelled from None
            raise
        finally:
            channel.on_input.discard(watch)
            for descriptor in watched:
                loop.remove_reader(descriptor)

    def close(self) -> None:
        if self._loop:
            self._loop.run_until_complete(self._loop.shutdown_asyncgens())
            self._loop.close()
