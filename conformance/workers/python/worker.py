"""The Python SDK's test worker. With the argument "async", the methods that wait are coroutines."""

import asyncio
import itertools
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "sdk/python"))

from wproto import Error, Job, Worker

worker = Worker()
state = {"args": None, "spoiled": False}


def append(path, line):
    with open(path, "a", encoding="utf-8") as file:
        file.write(line + "\n")


def option(name):
    return state["args"].get(name) if isinstance(state["args"], dict) else None


@worker.on_start
def start(args):
    state["args"] = args
    if option("fail"):
        raise RuntimeError(option("fail"))


@worker.after_job
def reset(job):
    if state["spoiled"]:
        raise RuntimeError("cannot reset")


@worker.on_shutdown
def stop():
    if option("shutdown_file"):
        append(option("shutdown_file"), "shutdown")


worker.handle("echo", lambda value: value)
worker.handle("pid", lambda: os.getpid())
worker.handle("args", lambda: state["args"])
worker.handle("exit", lambda code: os._exit(code))
worker.handle("chdir", lambda path: os.chdir(path))
worker.handle("cwd", lambda: os.getcwd())


@worker.handle
def subtract(minuend: int, subtrahend: int):
    """Takes one number from another."""
    return minuend - subtrahend


@worker.handle
def fail(message: str, code: int = 0, permanent: bool = False):
    raise Error(message, code=code, permanent=permanent) from ValueError("root cause")


@worker.handle
def unencodable(kind: str):
    if kind == "error":
        raise ValueError("bad \ud800 text")
    nan = float("nan")
    return {"nan": nan, "infinity": float("inf"), "buried": {"rows": [{"price": nan}]}, "utf8": "\ud800"}[kind]


@worker.handle
def repeat(text: str, count: int):
    return text * count


@worker.handle
def nest(depth: int):
    value = []
    for _ in range(depth - 1):
        value = [value]
    return value


@worker.handle
def nest_item(depth: int):
    yield nest(depth)


@worker.handle
def nest_log(job: Job, depth: int):
    job.log("error", "nested", value=nest(depth) if depth else float("nan"))


@worker.handle
def nest_error(depth: int):
    raise Error("nested", details=nest(depth) if depth else float("nan"))


@worker.handle("print")
def print_text(stdout: str = "", stderr: str = "", count: int = 1):
    for _ in range(count):
        print(stdout, end="")
        print(stderr, end="", file=sys.stderr)
    return "printed"


@worker.handle
def block(ms: int):
    time.sleep(ms / 1000)


@worker.handle
def record(job: Job, path: str, line: str, ms: int = 0):
    append(path, line)
    job.sleep(ms / 1000)
    return line


@worker.handle
def context(job: Job):
    left = job.time_left
    labels = {name: getattr(job, name) for name in ("attempt", "name", "tag", "traceparent")}
    return {"timeout": None if left is None else int(left * 1000), **labels}


@worker.handle
def spoil():
    state["spoiled"] = True
    return "spoiled"


@worker.handle
def items(values: list):
    for value in values:
        yield float("nan") if value == "nan" else b"\x00\xff" if value == "blob" else value


@worker.handle
def progress(job: Job, steps: int):
    for step in range(1, steps + 1):
        job.progress(step, steps, f"step {step}")


@worker.handle
def log(job: Job, level: str, message: str, fields: dict | None = None, count: int = 1):
    for _ in range(count):
        job.log(level, message, **(fields or {}))


@worker.handle
def write(stdout: bytes, stderr: bytes):
    sys.stdout.buffer.write(stdout)
    sys.stderr.buffer.write(stderr)


@worker.handle
def reverse(data: bytes):
    return data[::-1]


@worker.handle
def mirror(data: bytes):
    return data


@worker.handle
def blobs(parts: list[bytes]):
    return {"sizes": [len(part) for part in parts], "parts": parts}


@worker.handle("bytes")
def make_bytes(size: int):
    return (bytes(range(251)) * (size // 251 + 1))[:size]


@worker.handle
def inherited():
    """Compares what a shell has on each descriptor with what this process has."""
    script = 'for n in 3 4 5 6; do [ /dev/fd/$n -ef /proc/$PPID/fd/$n ] && echo $n; done; true'
    shell = subprocess.run(["sh", "-c", script], close_fds=False, stdout=subprocess.PIPE, check=True)
    return [int(number) for number in shell.stdout.split()]


@worker.handle
def close_streams():
    sys.stdout.close()
    sys.stderr.close()


def fork():
    for raises in (True, False):
        child = os.fork()
        if child == 0 and raises:
            raise RuntimeError("raised in the child")
        if child == 0:
            return "child"
        os.waitpid(child, 0)
    return "parent"


async def fork_async():
    return fork()


def quit():
    threading.Thread(target=threading.Event().wait).start()
    sys.exit(3)


async def quit_async():
    quit()


def fail_late():
    raise RuntimeError("left behind")


def leave(ms: int):
    threading.Timer(ms / 1000, fail_late).start()


async def leave_async(ms: int):
    async def later():
        await asyncio.sleep(ms / 1000)
        fail_late()

    asyncio.ensure_future(later())


def reuse(count: int):
    buffer = bytearray(3)
    for number in range(count):
        buffer[:] = [number % 256] * 3
        yield buffer


async def reuse_async(count: int):
    for item in reuse(count):
        yield item


def sleep(job: Job, ms: int):
    job.sleep(ms / 1000)


async def sleep_async(ms: int):
    await asyncio.sleep(ms / 1000)


def count(to: int, fail: bool = False, pad: int = 0):
    for number in itertools.count() if to < 0 else range(to):
        yield "x" * pad if pad else number
    if fail:
        raise RuntimeError("failed after the last item")


async def count_async(to: int, fail: bool = False, pad: int = 0):
    for item in count(to, fail, pad):
        yield item


def delegate(job: Job, method: str, params=(), pool: str = "", copies: int = 1):
    started = [job.start(method, params, pool=pool) for _ in range(copies)]
    return [nested.result() for nested in started][-1]


async def delegate_async(job: Job, method: str, params=(), pool: str = "", copies: int = 1):
    return (await asyncio.gather(*(job.start(method, params, pool=pool) for _ in range(copies))))[-1]


for plain in (fork, quit, leave, reuse, sleep, count, delegate):
    worker.handle(plain.__name__, globals()[f"{plain.__name__}_async"] if "async" in sys.argv else plain)

if __name__ == "__main__":
    worker.run()
