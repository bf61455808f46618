"""The worker's one event loop, on which async handlers and hooks run."""

import asyncio
import contextlib
import contextvars
import weakref
from collections.abc import Awaitable, Callable, Hashable
from typing import Any

from ._channel import Channel
from ._errors import Cancelled
from ._exits import end_child
from ._job import Job
from ._leftovers import FINISH_WAIT, Services
from ._process import CannotUndo, Watched

_CANCEL_WAIT = 1.0  # seconds that cancelled tasks have to end
_owner: contextvars.ContextVar[object] = contextvars.ContextVar("wproto_owner")  # tasks and timers inherit it


class Loop:
    def __init__(self, channel: Channel, touched: set[str], services: Services, retire: Callable[[str], None]) -> None:
        self._channel, self._touched, self._services, self._retire = channel, touched, services, retire
        self._loop = loop = asyncio.new_event_loop()
        self._listening = False
        self._mark: object = None  # stands for the running job in _owner, once it has used the loop
        self._calls: set[object] = set()  # of the running job, that other threads have yet to finish
        self._earlier: weakref.WeakSet[asyncio.Task[Any]] = weakref.WeakSet()  # tasks that outlived their jobs
        self._run_in_executor = loop.run_in_executor
        vars(loop).update(run_in_executor=self._add_call, close=Watched(loop.close, touched))

    @property
    def closed(self) -> bool:
        return self._loop.is_closed()

    def complete(self, awaitable: Awaitable[Any], job: Job | None = None) -> Any:
        """Runs an awaitable to its end. With a job, its cancellation cancels the task."""
        loop, channel = self._loop, self._channel
        if self._mark is None and channel.running and channel.running._started:
            self._mark = object()
            self._touched.add("loop")
            _owner.set(self._mark)
        raised: list[BaseException] = []
        task = loop.create_task(self._guard(awaitable, raised))
        if job is None:
            return self._finish(task, raised)

        def watch() -> None:
            if job._cancelled:
                channel.on_input.discard(watch)
                loop.call_soon(task.cancel)

        if not self._listening:
            self._listen()
        channel.on_input.add(watch)
        try:
            watch()
            return self._finish(task, raised)
        except asyncio.CancelledError:
            if job._cancelled:
                raise Cancelled from None
            raise
        finally:
            channel.on_input.discard(watch)

    def end_job(self) -> list[str]:
        """Cancels the work that the job left behind, and returns the names of what a later job could miss or meet."""
        if self.closed:
            raise CannotUndo("it closed the worker's event loop")
        if self._mark is None:
            return []
        try:
            return self._cancel_leftovers()
        finally:
            self._mark = None
            self._calls = set()

    def close(self) -> None:
        if not self.closed:
            self._loop.run_until_complete(self._loop.shutdown_asyncgens())
            self._loop.close()

    def _listen(self) -> None:
        """Has the loop read the wire from now on. It waits for the first job, since the handshake can move the wire."""
        wire = self._channel.wire

        def receive() -> None:
            self._channel.receive(0)
            if wire.ended:
                self._loop.remove_reader(wire.source)

        self._listening = True
        self._loop.add_reader(wire.alarm, self._channel.receive, 0)
        if not wire.ended:
            with contextlib.suppress(PermissionError):  # the requests come from a regular file, which epoll refuses
                self._loop.add_reader(wire.source, receive)

    async def _guard(self, awaitable: Awaitable[Any], raised: list[BaseException]) -> Any:
        """Keeps a forked child from going back to the loop, whose tasks and selector are its parent's.

        An error goes in `raised`. In the task it would make a cycle, and the handler's variables would outlive the job.
        """
        value = None
        try:
            value = await awaitable
        except BaseException as error:
            raised.append(error)
        if self._channel.forked:
            end_child(raised[0] if raised else None)
        return value

    def _finish(self, task: asyncio.Future[Any], raised: list[BaseException]) -> Any:
        while not task.done():
            try:
                self._loop.run_until_complete(task)
            except (SystemExit, KeyboardInterrupt) as error:  # asyncio lets these out of any task
                ended = [each for each in self._earlier if each.done() and not each.cancelled()]
                if not any(each.exception() is error for each in ended):
                    raise
                self._retire(f"a task that an earlier job started has raised {error!r}")
        if raised:
            raise raised.pop()
        return task.result()

    def _add_call(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:
        """Cancelling the future does not stop a call that has begun, so the call itself says when it is over."""
        if executor is not None or self._mark is None or _owner.get(None) is not self._mark:
            return self._run_in_executor(executor, func, *args)
        calls = self._calls

        def call() -> Any:
            token = object()
            calls.add(token)
            try:
                return func(*args)
            finally:
                calls.discard(token)

        return self._run_in_executor(None, call)

    def _cancel_leftovers(self) -> list[str]:
        if getattr(self._loop, "_ready", None):  # as when an async generator was dropped, and has to be closed
            self._loop.run_until_complete(asyncio.sleep(0))
        names = self._cancel_strays() if self._pending() or self._timers() else []
        if self._calls:
            self._loop.run_until_complete(asyncio.sleep(FINISH_WAIT))
        return [*names, "a call in another thread"] if self._calls else names

    def _cancel_strays(self) -> list[str]:
        # gather() clears this flag on the tasks that it makes itself. No later job can have a hold on those.
        gathered = [task for task in self._pending() if not getattr(task, "_log_destroy_pending", True)]
        self._cancel(gathered)
        self._wait(self._unknown(self._pending()), FINISH_WAIT)
        strays = self._services.strays(self._unknown([*self._pending(), *self._timers()]))
        names = [_name(each) for each in {*strays, *(task for task in gathered if not task.done())}]
        self._cancel(strays)
        self._earlier.update(self._pending())
        return names

    def _pending(self) -> list[asyncio.Task[Any]]:
        return [task for task in asyncio.all_tasks(self._loop) if task.get_context().get(_owner) is self._mark]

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


def _name(work: Any) -> str:
    what, code = ("task", work.get_coro()) if asyncio.isfuture(work) else ("timer", work._callback)  # type: ignore[attr-defined]
    code = getattr(code, "func", code)
    return f"the {what} {getattr(code, '__qualname__', type(code).__qualname__)}"
