"""The worker's one event loop, on which async handlers and hooks run."""

import asyncio
import contextlib
import weakref
from collections.abc import Awaitable, Callable, Hashable
from types import ModuleType
from typing import Any

from ._channel import Channel
from ._errors import Cancelled
from ._exits import end_child
from ._job import Job
from ._leftovers import FINISH_WAIT, Services, owner
from ._process import CannotUndo, Watched

_CANCEL_WAIT = 1.0  # seconds that cancelled tasks have to end


class Loop:
    def __init__(self, channel: Channel, touched: set[str], services: Services, retire: Callable[[str], None]) -> None:
        self._channel, self._touched, self._services, self._retire = channel, touched, services, retire
        self._loop = loop = asyncio.new_event_loop()
        self._listening = False
        self._mark: object = None  # stands for the running job in `owner`, once it has used the loop
        self._set_timers: weakref.WeakValueDictionary[int, asyncio.TimerHandle] = weakref.WeakValueDictionary()
        self._earlier: weakref.WeakSet[asyncio.Task[Any]] = weakref.WeakSet()  # tasks that outlived their jobs
        self._call_at = loop.call_at
        vars(loop).update(call_at=self._add_timer, close=Watched(loop.close, touched))

    @property
    def closed(self) -> bool:
        return self._loop.is_closed()

    def complete(self, awaitable: Awaitable[Any], job: Job | None = None) -> Any:
        """Runs an awaitable to its end. With a job, its cancellation cancels the task."""
        loop, channel = self._loop, self._channel
        if self._mark is None and channel.running and channel.running._started:
            self._mark = self._services.mark = object()
            self._touched.add("loop")
            owner.set(self._mark)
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
            if self._set_timers:
                self._set_timers.clear()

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

    def _add_timer(self, when: float, callback: Callable[..., Any], *args: Any, **options: Any) -> asyncio.TimerHandle:
        """Notes the job's timers, apart from asyncio's own, which only wake tasks."""
        timer = self._call_at(when, callback, *args, **options)
        if owner.get(None) is self._mark and not str(getattr(callback, "__module__", "")).startswith("asyncio."):
            self._set_timers[id(timer)] = timer
        return timer

    def _cancel_leftovers(self) -> list[str]:
        if getattr(self._loop, "_ready", None):  # as when an async generator was dropped, and has to be closed
            self._loop.run_until_complete(asyncio.sleep(0))
        return self._cancel_strays() if self._pending() or self._timers() else []

    def _cancel_strays(self) -> list[str]:
        # gather() clears this flag on the tasks that it makes itself. No later job can have a hold on those.
        gathered = [task for task in self._pending() if not getattr(task, "_log_destroy_pending", True)]
        self._cancel(gathered)
        self._wait(self._unknown(self._pending()), FINISH_WAIT)
        strays = self._services.strays(self._unknown([*self._pending(), *self._timers()]), _holder)
        names = [_name(each) for each in {*strays, *(task for task in gathered if not task.done())}]
        self._cancel(strays)
        self._earlier.update(self._pending())
        return names

    def _pending(self) -> list[asyncio.Task[Any]]:
        return [task for task in asyncio.all_tasks(self._loop) if task.get_context().get(owner) is self._mark]

    def _timers(self) -> list[asyncio.TimerHandle]:
        timers = self._set_timers.values() if self._set_timers else ()
        return [timer for timer in timers if getattr(timer, "_scheduled", False) and not timer.cancelled()]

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


def _code(work: Any) -> Any:
    code = work.get_coro() if isinstance(work, asyncio.Task) else work._callback
    return getattr(code, "func", code)


def _name(work: Any) -> str:
    code = _code(work)
    what = "task" if asyncio.isfuture(work) else "timer"
    return f"the {what} {getattr(code, '__qualname__', type(code).__qualname__)}"


def _holder(work: Any) -> object:
    """Returns the object whose method a task or a timer runs, or the `self` that its inner function uses, or None."""
    code = _code(work)
    frame = getattr(code, "cr_frame", None)
    if frame and frame.f_globals is not globals():  # the handler's own task belongs to the job
        scope = frame.f_code.co_qualname.rpartition(".")[0]
        is_method = scope and not scope.endswith("<locals>") and frame.f_code.co_argcount
        return frame.f_locals.get(frame.f_code.co_varnames[0] if is_method else "self")
    if hasattr(code, "__self__"):
        return None if isinstance(code.__self__, ModuleType) else code.__self__
    if getattr(code, "__closure__", None) and "self" in code.__code__.co_freevars:
        return code.__closure__[code.__code__.co_freevars.index("self")].cell_contents
    return None
