"""The worker's one event loop, on which async handlers and hooks run."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Hashable
from typing import Any

from ._channel import Channel
from ._errors import Cancelled
from ._exits import end_child
from ._job import Job
from ._leftovers import LAST_MOMENT, Services
from ._process import Spoiled, Watched

_CANCEL_WAIT = 1.0  # seconds that cancelled tasks have to end
_owner: contextvars.ContextVar[object] = contextvars.ContextVar("wproto_owner")  # tasks and timers inherit it


class Loop:
    def __init__(self, channel: Channel, touched: set[str]) -> None:
        self._channel, self._touched = channel, touched
        self._loop = loop = asyncio.new_event_loop()
        self._services = Services()
        self._mark: object = None  # stands for the running job in _owner, once it has used the loop
        self._tasks: set[asyncio.Future[Any]] = set()  # of the running job; some may have ended
        self._sweep_at = 64  # the size of _tasks at which those are dropped
        self._calls: set[object] = set()  # of the running job, that other threads have yet to finish
        self._create_task, self._run_in_executor = loop.create_task, loop.run_in_executor
        close = Watched(loop.close, touched)
        vars(loop).update(create_task=self._add_task, run_in_executor=self._add_call, close=close)

    @property
    def closed(self) -> bool:
        return self._loop.is_closed()

    def complete(self, awaitable: Awaitable[Any], job: Job | None = None) -> Any:
        """Runs an awaitable to its end. With a job, its cancellation cancels the task."""
        loop, channel, wire = self._loop, self._channel, self._channel.wire
        if self._mark is None and channel.running and channel.running._started:
            self._mark = object()
            self._touched.add("loop")
            _owner.set(self._mark)
        task = loop.create_task(self._guard(awaitable))
        if job is None:
            return loop.run_until_complete(task)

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

    def end_job(self) -> list[str]:
        """Cancels the work that the job left behind, and returns the names of what a later job could miss or meet."""
        if self.closed:
            raise Spoiled("it closed the worker's event loop")
        if self._mark is None:
            return []
        try:
            return self._cancel_leftovers()
        finally:
            self._mark = None
            self._tasks.clear()
            self._calls = set()

    def close(self) -> None:
        if not self.closed:
            self._loop.run_until_complete(self._loop.shutdown_asyncgens())
            self._loop.close()

    async def _guard(self, awaitable: Awaitable[Any]) -> Any:
        """Keeps a forked child from going back to the loop, whose tasks and selector are its parent's."""
        try:
            value = await awaitable
        except BaseException as error:
            if self._channel.forked:
                end_child(error)
            raise
        if self._channel.forked:
            end_child(None)
        return value

    def _in_job(self) -> bool:
        return self._mark is not None and _owner.get(None) is self._mark

    def _add_task(self, coro: Any, **options: Any) -> asyncio.Future[Any]:
        task = self._create_task(coro, **options)
        if self._in_job():
            self._tasks.add(task)
            if len(self._tasks) >= self._sweep_at:
                self._tasks = set(self._pending())
                self._sweep_at = 2 * len(self._tasks) + 64
        return task

    def _add_call(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:
        """Cancelling the future does not stop a call that has begun, so the call itself says when it is over."""
        if executor is not None or not self._in_job():
            return self._run_in_executor(executor, func, *args)
        calls = self._calls

        def call() -> Any:
            calls.add(token := object())
            try:
                return func(*args)
            finally:
                calls.discard(token)

        return self._run_in_executor(None, call)

    def _cancel_leftovers(self) -> list[str]:
        if getattr(self._loop, "_ready", None):  # as when an async generator was dropped, and has to be closed
            self._loop.run_until_complete(asyncio.sleep(0))
        # What gather() was waiting for was plainly the job's own, and no later job can need it.
        gathered = [task for task in self._pending() if _is_gathered(task)]
        self._cancel(gathered)
        self._wait(self._unknown(self._pending()), LAST_MOMENT)
        work = self._unknown(self._pending()) | self._unknown(self._timers())
        strays = self._services.strays(work)
        names = [_name(each) for each in {*strays, *(task for task in gathered if not task.done())}]
        self._cancel(strays)
        if self._calls:
            self._loop.run_until_complete(asyncio.sleep(LAST_MOMENT))
        return [*names, "a call in another thread"] if self._calls else names

    def _pending(self) -> list[asyncio.Future[Any]]:
        return [task for task in self._tasks if not task.done()]

    def _timers(self) -> list[asyncio.TimerHandle]:
        """Returns the job's timers, apart from asyncio's own, which only wake tasks. Asyncio has no public list."""
        return [
            timer
            for timer in getattr(self._loop, "_scheduled", ())
            if not timer.cancelled()
            and timer._context.get(_owner) is self._mark
            and not str(getattr(timer._callback, "__module__", "")).startswith("asyncio.")
        ]

    def _unknown(self, work: list[Any]) -> dict[Any, Hashable]:
        return {each: kind for each in work if (kind := _name(each)) not in self._services.kinds}

    def _cancel(self, work: list[Any]) -> None:
        for each in work:
            each.cancel()
        self._wait(work, _CANCEL_WAIT)

    def _wait(self, work: Any, seconds: float) -> None:
        tasks = [each for each in work if asyncio.isfuture(each)]
        if tasks:
            self._loop.run_until_complete(asyncio.wait(tasks, timeout=seconds))


def _is_gathered(task: asyncio.Future[Any]) -> bool:
    callbacks = getattr(task, "_callbacks", None) or ()
    return any(getattr(callback, "__qualname__", "").startswith("gather.") for callback, _ in callbacks)


def _name(work: Any) -> str:
    what, code = ("task", work.get_coro()) if asyncio.isfuture(work) else ("timer", work._callback)  # type: ignore[attr-defined]
    code = getattr(code, "func", code)
    return f"the {what} {getattr(code, '__qualname__', type(code).__qualname__)}"
