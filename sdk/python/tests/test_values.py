"""A value arrives exact or its job fails, and a failure has its real cause."""

import asyncio
import collections
import dataclasses
import datetime
import decimal
import enum
import json
import subprocess
import sys
import unittest

from host import HERE

from wproto import Cancelled, Error, JobError, Worker
from wproto.testing import call


def run(handler, params=None):
    worker = Worker()
    worker.handle("it", handler)
    return call(worker, "it", params)


def handlers(function):
    """Returns each kind of handler that gives what the function does, with the name of what it gives."""

    async def coroutine():
        return function()

    def generator():
        yield function()

    async def async_generator():
        yield function()

    return (function, "result"), (coroutine, "result"), (generator, "item"), (async_generator, "item")


@dataclasses.dataclass
class Point:
    x: int = 1


class ValuesTest(unittest.TestCase):
    def failure(self, *args):
        with self.assertRaises(JobError) as caught:
            run(*args)
        return caught.exception

    def raised(self, error):
        """Returns how the error arrives, which is the same from each kind of handler."""

        def fail():
            raise error

        first, *others = (self.failure(handler) for handler, _ in handlers(fail))
        for other in others:
            self.assertEqual((str(other), other.code), (str(first), first.code))
        return first

    def test_returns_what_json_cannot_carry(self):
        cycle = []
        cycle.append({"up": cycle})
        faults = [
            (float("nan"), " is NaN (float)"),
            (float("-inf"), " is infinite (float)"),
            ("ab\ud800", " is a str with half a surrogate pair at character 2"),
            ({"\udc80": 1}, " has a key that is a str with half"),
            (decimal.Decimal("1.10"), " has the type decimal.Decimal"),
            (datetime.date.min, " has the type datetime.date"),
            (Point(), f" has the type {__name__}.Point"),
            (type("bool", (), {"__module__": "numpy"})(), " has the type numpy.bool"),
            ({"a b": {1}}, "['a b'] has the type set"),
            (ValueError(), " has the type ValueError"),
            ({(1, 2): 3}, " has a key that has the type tuple"),
            (cycle, "[0].up contains itself"),
            (10**5000, " is an unusable int"),
            (frozendict(price=float("nan")), ".price is NaN"),
            (frozendict({1: 0, "1": 0}), " has the keys 1 and '1'"),
        ]
        for key in (1, -1, 1.5, 1e100, True, False, None):
            text = json.dumps(key)
            faults.append(({key: 0, "x": 0, text: 0}, f" has the keys {key!r} and {text!r}"))
            faults.append(({text: 0, key: 0}, f" has the keys {text!r} and {key!r}"))
        for value, fault in faults:
            for handler, root in handlers(lambda value=value: {"rows": [b"", [], {"cell": value}]}):
                with self.subTest(fault=fault, root=root):
                    error = self.failure(handler)
                    self.assertEqual(error.code, -32044)
                    self.assertIn(f"{root}.rows[2].cell{fault}", str(error))

    def test_returns_subclasses_and_large_numbers(self):
        def lying(base):
            return type("Lying", (base,), {"__repr__": lambda _: "0", "__str__": lambda _: "0"})

        ordered = collections.OrderedDict(a=1, b=2)
        ordered.move_to_end("a")
        value = [lying(int)(7), lying(float)(0.1), lying(str)("x"), enum.IntEnum("Size", "S").S, ordered, 2**200]
        value += [{1: "a", "b": 2, 3: "c"}, memoryview(b"abcd")[::2]]
        wanted = [7, 0.1, "x", 1, {"b": 2, "a": 1}, 2**200, {"1": "a", "b": 2, "3": "c"}, b"ac"]
        for handler, root in handlers(lambda: value):
            self.assertEqual(repr(run(handler)), repr(wanted if root == "result" else [wanted]))

    def test_returns_frozen_dicts(self):
        deep = frozendict()
        self.assertEqual(run(lambda: frozendict(a=frozendict(b=b"c"))), {"a": {"b": b"c"}})
        for _ in range(600):
            deep = frozendict(a=deep)
        self.assertEqual(self.failure(lambda: deep).code, -32043)

    def test_reuses_a_buffer(self):
        def generator():
            buffer, row = bytearray(1), []
            for number in range(3):
                buffer[0], row[:] = number, [number]
                yield [buffer, row]

        async def async_generator():
            for item in generator():
                yield item

        for handler in (generator, async_generator):
            self.assertEqual(run(handler), [[b"\0", [0]], [b"\1", [1]], [b"\2", [2]]])

    def test_takes_a_param_that_would_change(self):
        def handler(rows: list[dict[str, float]] | None):
            return rows

        self.assertEqual(run(handler, [[{"a": 2**53}]]), [{"a": 2.0**53}])
        for number in (1234567890123456800, -1234567890123456800, 10**23):  # as Go and JavaScript write floats
            self.assertEqual(run(handler, [[{"a": number}]]), [{"a": float(number)}])
        for number in (2**53 + 1, 1234567890123456801, 10**400):
            error = self.failure(handler, [[{}, {"a": number}]])
            self.assertEqual(error.code, -32602)
            self.assertIn("got an int that no float equals at rows[1].a", str(error))

    def test_takes_a_number_too_large_to_read(self):
        numbers = ["1e999", "9" * 5000]
        lines = "".join(f'{{"jsonrpc":"2.0","id":1,"method":"it","params":{{"a":[0,{n}]}}}}\n' for n in numbers)
        command = [sys.executable, "-c", "import wproto; wproto.Worker().run()"]
        output = subprocess.check_output(command, input=lines, text=True, cwd=HERE.parent)
        error = {"code": -32602, "message": "invalid params: params.a[1] is a number too large for Python to read"}
        self.assertEqual([json.loads(line)["error"] for line in output.strip().split("\n")], [error] * len(numbers))

    def test_raises_a_group(self):
        error = self.raised(BaseExceptionGroup("all", [KeyError("a"), BaseExceptionGroup("some", [OSError("b")])]))
        self.assertEqual(str(error), "all (2 sub-exceptions): KeyError: 'a'; OSError: b")
        self.assertEqual(error.data["cause"]["type"], "KeyError")
        self.assertEqual(self.raised(BaseExceptionGroup("all", [Cancelled()])).code, -32052)

        async def price():
            raise Error("no price", code=7, permanent=True, details=[1])

        async def handler():
            async with asyncio.TaskGroup() as group:
                group.create_task(price())

        error = self.failure(handler)
        self.assertEqual((error.code, error.data["permanent"], error.data["details"]), (7, True, [1]))
        self.assertIn('raise Error("no price"', error.data["trace"])

    def test_raises_an_odd_exception(self):
        class Unprintable(Exception):
            def __str__(self):
                raise SystemExit

        class Forgetful(Error):
            def __init__(self):
                pass

        noted = ValueError("bad row")
        noted.add_note("in orders.csv")
        self.assertEqual(str(self.raised(noted)), "bad row\nin orders.csv")
        self.assertIn("disk full", str(self.raised(Unprintable("disk full"))))
        self.assertEqual(str(self.raised(Forgetful())), "Forgetful")
        self.assertEqual(self.raised(Error("no", code="E7")).code, -32000)
        self.assertEqual(str(self.raised(ValueError("caf\udce9"))), "caf\\udce9")

    def test_raises_details_that_cannot_be_sent(self):
        deep = []
        for _ in range(600):
            deep = [deep]
        self.assertIn("details.at is NaN", self.raised(Error("no", details={"at": float("nan")})).data["details"])
        self.assertIn("depth limit", self.raised(Error("no", details=deep)).data["details"])

    def test_exits_at_start_up(self):
        worker = Worker()
        worker.on_start(lambda _: sys.exit("no config"))
        with self.assertRaisesRegex(JobError, "start-up failed: no config"):
            call(worker, "any")
