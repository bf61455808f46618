"""A worker whose jobs misbehave. Each method runs the function that its first param names, in one kind of handler."""

import asyncio
import codecs
import concurrent.futures
import ctypes
import inspect
import io
import logging
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from os import chdir

import wproto

worker = wproto.Worker()
logging.basicConfig(format="%(message)s")
kept = {}
job = None


@worker.handle
def plain(current: wproto.Job, name, *params):
    return globals()[name](*params)


@worker.handle("async")
async def coroutine(name, *params):
    value = globals()[name](*params)
    return await value if inspect.isawaitable(value) else value


@worker.handle
def generator(name, *params):
    yield globals()[name](*params)


@worker.handle
async def async_generator(name, *params):
    yield await coroutine(name, *params)


@worker.before_job
def remember(current):
    global job
    job = current


@worker.after_job
def note_hook(_):
    with open(os.path.join(HOME, "hooks"), "a") as file:
        print(os.getpid(), file=file)
    if kept.pop("exit in hook", False):
        sys.exit(5)


@worker.on_start
def start(_):
    if "settle" in sys.argv:
        os.mkdir("home")
        os.chdir("home")
        os.umask(0o027)
        signal.signal(signal.SIGUSR1, print)
        kept["inherited"] = os.system("[ -e /dev/fd/3 ] || [ -e /dev/fd/4 ] || [ -e /dev/fd/5 ] || [ -e /dev/fd/6 ]")
    if "own-stdout" in sys.argv:
        sys.stdout = open("stdout", "a")
    if "service" in sys.argv:
        return start_service()


def pid():
    return os.getpid()


def run(code):
    exec(code, globals())


def evaluate(code):
    return eval(code)


def state():
    """Returns all that the SDK restores, and prints in each way."""
    print("café", flush=True)
    logging.error("logged")
    os.write(1, b"one\n")
    os.write(2, b"two\n")
    umask = os.umask(0)
    os.umask(umask)
    wakeup = signal.set_wakeup_fd(-1)
    signal.set_wakeup_fd(wakeup)
    return {
        "pid": os.getpid(),
        "cwd": os.getcwd(),
        "umask": umask,
        "handlers": [repr(signal.getsignal(number)) for number in range(1, 32)],
        "blocked": list(signal.pthread_sigmask(signal.SIG_BLOCK, ())),
        "wakeup": wakeup,
        "timers": [signal.getitimer(timer) for timer in (signal.ITIMER_REAL, signal.ITIMER_PROF)],
        "stdin": sys.stdin.read(),
    }


SLOWLY = "; time.sleep(0.005)"  # a change that no watched function makes is undone only every 2 ms
CHANGES = {
    "chdir": "os.chdir('/')",
    "imported chdir": "chdir('/')",
    "chdir in C": "ctypes.CDLL(None).chdir(b'/')" + SLOWLY,
    "deleted directory": "os.mkdir('gone'); os.chdir('gone'); os.rmdir('../gone')",
    "umask": "os.umask(0o777)",
    "handlers": "[signal.signal(each, signal.SIG_IGN) for each in (signal.SIGTERM, signal.SIGCHLD, signal.SIGUSR1)]",
    "blocked signal": "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])",
    "wakeup": "signal.set_wakeup_fd(-1)",
    "alarm": "signal.alarm(100)",
    "timer": "signal.setitimer(signal.ITIMER_PROF, 100)",
    "close streams": "sys.stdin.close(); sys.stdout.close(); sys.stderr.close()",
    "close raw stream": "sys.stdout.buffer.raw.close()",
    "wrap stdout": "print('x', file=io.TextIOWrapper(sys.stdout.buffer))",
    "detach stdout": "sys.stdout = codecs.getwriter('utf-16')(sys.stdout.detach())",
    "reopen stdout": "sys.stdout = os.fdopen(sys.stdout.fileno(), 'w', 1)",
    "reopen and close": "open(sys.stderr.fileno(), 'w').close()",
    "replace streams": "sys.stdin = io.StringIO('x'); sys.stdout = io.StringIO(); sys.stderr = None",
    "reconfigure": "sys.stdout.reconfigure(encoding='ascii')",
    "close descriptors": "print('x', end=''); os.close(1); os.close(2)",
    "close by number": "open(1, 'w').close()" + SLOWLY,
    "redirect descriptor": "os.dup2(os.open(os.devnull, os.O_WRONLY), 1)",
}


def change(name):
    exec(CHANGES[name], globals(), {"codecs": codecs, "ctypes": ctypes, "io": io, "chdir": chdir})


def fork(code):
    """Returns the exit status of a child that runs the code, and then returns from the handler."""
    child = os.fork()
    if child == 0:
        exec(code)
        return "child"
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def map_in_processes(method):
    with multiprocessing.get_context(method).Pool(2) as pool:
        return pool.map(square, [1, 2, 3])


def square(number):
    return number * number


def terminate_at_once():
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[100])
    child.start()
    child.terminate()
    child.join()
    return child.exitcode


def open_many_files():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4096), most))
    kept["files"] = [os.open(os.devnull, os.O_RDONLY) for _ in range(1100)]


def leak_files():
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
    while True:
        os.open(os.devnull, os.O_RDONLY)


def forever():
    threading.Event().wait()


def exit_with_threads(code):
    threading.Thread(target=forever).start()
    concurrent.futures.ThreadPoolExecutor().submit(forever)
    exec(code)


def use_shared_executor():
    if "executor" not in kept:
        kept["executor"] = concurrent.futures.ThreadPoolExecutor(2)
    return list(kept["executor"].map(square, [1, 2, 3]))


def use_shared_processes():
    if "processes" not in kept:
        kept["processes"] = concurrent.futures.ProcessPoolExecutor(1)
    return kept["processes"].submit(square, 3).result()


def fail_in_shared_executor(kind):
    kept["pool"] = pool = getattr(concurrent.futures, kind)(1)
    for future in [pool.submit(time.sleep, seconds) for seconds in (-1, 100, 100)]:
        future.result()


def import_code(name, code):
    with open(f"{name}.py", "w") as file:
        file.write(code)
    sys.path.append(os.getcwd())
    __import__(name)


def start_failing_daemon():
    def fail(go):
        go.wait()
        raise ValueError("late")

    kept["go"] = threading.Event()
    kept["thread"] = threading.Thread(target=fail, args=[kept["go"]], daemon=True)
    kept["thread"].start()


def report_from_threads():
    def report(number):
        for _ in range(5):
            job.log("info", "x" * 70_000, number=number)
        return job.cancelled

    with concurrent.futures.ThreadPoolExecutor(4) as executor:
        return list(executor.map(report, range(4)))


def in_thread(code):
    with concurrent.futures.ThreadPoolExecutor(1) as executor:
        return executor.submit(evaluate, code).result()


async def linger():
    try:
        await asyncio.Event().wait()
    finally:
        print("ended")


async def refuse():
    raise ValueError("no")


async def fail_in_gather():
    await asyncio.gather(linger(), refuse())


async def leave_task():
    asyncio.ensure_future(linger())


async def leave_eager_task():
    asyncio.Task(linger(), loop=asyncio.get_running_loop(), eager_start=True)


async def leave_client():
    await Client().ask(1)


async def leave_timer():
    asyncio.get_running_loop().call_later(100, print, "late")


async def leave_stubborn_task():
    async def stubborn():
        while True:
            await asyncio.wait([asyncio.ensure_future(asyncio.sleep(100))])

    async def deaf():
        try:
            await asyncio.sleep(100)
        except asyncio.CancelledError:
            await stubborn()

    await asyncio.gather(deaf(), refuse())


async def leave_call_in_thread():
    began = threading.Event()
    task = asyncio.ensure_future(asyncio.to_thread(lambda: (began.set(), forever())))
    await asyncio.to_thread(began.wait)
    task.cancel()


async def leave_generator(fail):
    async def rows():
        try:
            yield 1
        finally:
            await asyncio.sleep(0)
            print("ended")

    opened = rows()
    await anext(opened)
    if fail:
        raise ValueError("no")


async def finish_everything():
    await asyncio.wait_for(asyncio.gather(asyncio.sleep(0), asyncio.to_thread(square, 2)), 100)
    child = await asyncio.create_subprocess_exec("true", stdout=subprocess.PIPE)
    await child.communicate()


class Client:
    """As in a connection pool, a task and a timer begin at first use."""

    def __init__(self):
        self.requests = asyncio.Queue()
        self.task = asyncio.ensure_future(self.serve())
        self.timer = asyncio.get_running_loop().call_later(100, self.task.cancel)

    async def serve(self):
        while True:
            number, answer = await self.requests.get()
            answer.set_result(number * number)

    async def ask(self, number):
        answer = asyncio.get_running_loop().create_future()
        self.requests.put_nowait((number, answer))
        return await answer


class Cache:
    """It stores neither its tasks nor its timers."""

    def __init__(self):
        async def inner():
            await self.beat()

        self.entries = {"a": 1, "b": 2}
        asyncio.ensure_future(self.beat())
        asyncio.ensure_future(inner())
        asyncio.get_running_loop().call_later(100, self.entries.pop, "a")
        asyncio.get_running_loop().call_later(100, lambda: self.entries.pop("b"))

    async def beat(self):
        while True:
            await asyncio.sleep(0.001)
            self.entries[asyncio.current_task()] = 1

    async def await_beats(self):
        self.entries.clear()
        while len(self.entries) < 2:
            await asyncio.sleep(0.001)


async def leave_cache():
    Cache()


async def use_shared_client(number):
    if "client" not in kept:
        kept["client"] = Client()
    return [await kept["client"].ask(number), kept["client"].timer.cancelled()]


def make_client_user():
    """Returns a handler whose client no module's variable leads to."""
    clients = []

    async def use_own_client():
        if not clients:
            clients.append(Client())
        return await clients[0].ask(3)

    return use_own_client


async def fail_beside_shared_task():
    kept["go"] = asyncio.Event()
    kept["task"] = asyncio.create_task(kept["go"].wait())
    await asyncio.gather(kept["task"], refuse())


async def start_exiting_task():
    async def leave():
        await kept["go"].wait()
        sys.exit("late")

    kept["go"] = asyncio.Event()
    kept["task"] = asyncio.create_task(leave())


async def release_shared_task():
    kept["go"].set()
    await asyncio.wait([kept["task"]])
    return kept["task"].cancelled()


async def exit_in_task():
    async def leave():
        sys.exit("now")

    await asyncio.gather(leave(), linger())


async def start_service():
    async def serve(requests):
        while True:
            answer = await requests.get()
            asyncio.ensure_future(linger())
            answer.set_result("served")

    kept["requests"] = asyncio.Queue()
    asyncio.ensure_future(serve(kept["requests"]))
    stopping = threading.Event()
    asyncio.get_running_loop().run_in_executor(None, stopping.wait)
    worker.on_shutdown(stopping.set)


async def use_service():
    answer = asyncio.get_running_loop().create_future()
    kept["requests"].put_nowait(answer)
    return await answer


HOME = os.getcwd()
if "many-files" in sys.argv:
    open_many_files()
if "local" in sys.argv:  # as when a function makes the worker
    worker.handle("own client", make_client_user())
    globals().pop("worker").run()
worker.run()  # with no guard, so that multiprocessing's children come here too
