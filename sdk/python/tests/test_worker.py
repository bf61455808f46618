import asyncio
import unittest
from typing import TYPE_CHECKING

from wproto import Error, Job, JobError, Worker
from wproto.testing import call

if TYPE_CHECKING:
    from decimal import Decimal

    import wproto


def run(handler, params=None, **options):
    worker = Worker()
    worker.handle("it", handler)
    return call(worker, "it", params, **options)


class WorkerTest(unittest.TestCase):
    def failure(self, *args):
        with self.assertRaises(JobError) as caught:
            run(*args)
        return caught.exception

    def test_binding(self):
        def handler(a: int, /, job: Job, b: float | None = None, *rest: str, **more: bool):
            return [a, b, rest, more, job.attempt]

        self.assertEqual(run(handler, {"a": 1, "x": True}, meta={"attempt": 2}), [1, None, [], {"x": True}, 2])
        self.assertEqual(run(handler, [1, 2, "c"]), [1, 2.0, ["c"], {}, 1])

    def test_annotations_that_only_a_type_checker_can_evaluate(self):
        def lazy(job: wproto.Job | None, count: int, price: Decimal, rest: list[Decimal]) -> Decimal:
            return [job.attempt, count, price, rest]

        def quoted(job: "Job", count: "int", price: "Decimal", rest: "asyncio.Missing"):  # noqa: UP037
            return [job.attempt, count, price, rest]

        for handler in (lazy, quoted):
            self.assertEqual(run(handler, [2, "1.10", ["3"]]), [1, 2, "1.10", ["3"]])
            self.assertEqual(self.failure(handler, ["2", "1.10", []]).data["param"], "count")

    def test_invalid_params_name_the_parameter(self):
        def handler(a: int, b: list[str] = ()):
            self.fail("ran")

        for params, name in (({}, "a"), ([True], "a"), ([1, [2]], "b"), ({"a": 1, "c": 2}, "c"), ([1, [], 3], None)):
            error = self.failure(handler, params)
            self.assertEqual((error.code, error.data.get("param")), (-32602, name))

    def test_kinds_of_handler(self):
        async def coroutine(data: bytes):
            await asyncio.sleep(0)
            return data[::-1]

        def generator(data: bytes):
            yield from data

        async def async_generator(data: bytes):
            yield data

        self.assertEqual(run(coroutine, [b"\0\xff"]), b"\xff\0")
        self.assertEqual(run(generator, [b"\0\xff"]), [0, 255])
        self.assertEqual(run(async_generator, [b"\0\xff"]), [b"\0\xff"])

    def test_errors(self):
        def handler(sendable: bool):
            raise Error("no", code=7, details=[1] if sendable else object()) from KeyError("why")

        error = self.failure(handler, [True])
        self.assertEqual((error.code, error.data["details"], error.data["cause"]["type"]), (7, [1], "KeyError"))
        self.assertEqual(self.failure(handler, [False]).code, 7)
        self.assertEqual(self.failure(lambda: {1}).code, -32044)

    def test_each_place_of_failure_has_its_own_trace(self):
        def handler(early: bool):
            if early:
                raise ValueError("early")
            raise ValueError("late")

        early, late, again = (self.failure(handler, [flag]).data for flag in (True, False, True))
        self.assertEqual((late["line"], again), (early["line"] + 1, early))
        self.assertIn('ValueError("late")', late["trace"])

    def test_hooks_surround_a_job_that_fails(self):
        worker, events = Worker(), []
        worker.on_start(events.append)
        worker.before_job(lambda job: events.append(job.method))
        worker.after_job(lambda job: events.append("after"))

        @worker.on_shutdown
        async def stop():
            events.append("stop")

        @worker.handle
        def divide():
            return 1 / 0

        with self.assertRaisesRegex(JobError, "division"):
            call(worker, "divide", args="args")
        self.assertEqual(events, ["args", "divide", "after", "stop"])
