"""The Python worker of the chaos test. worker/main.go describes its methods."""

import os
import sys
import time

sys.path.insert(0, os.path.join(os.path.dirname(__file__), "../../../sdk/python"))

from wproto import Cancelled, Job, JobError, Worker

worker = Worker()
ledger = os.open("ledger", os.O_WRONLY | os.O_APPEND)
pid = os.getpid()
token = int.from_bytes(os.urandom(5), "big")
hoard = []


def record(job, id, pid):
    os.write(ledger, f"\n{id} {job.attempt} {pid} {pid} {token} ".encode())


def begin(job, id):
    record(job, id, pid)
    return [id, job.attempt, pid]


@worker.handle
def run(job: Job, id: int, act: str, n: int):
    at = begin(job, id)
    if job.attempt >= 3:
        return at
    if act == "fail":
        raise RuntimeError(f"job {id} failed")
    if act == "exit":
        os._exit(3)
    if act == "linger":
        time.sleep(n / 1000)
        record(job, id, 0)
        return at
    if act == "flood":
        noise = "".join(f'{{"jsonrpc":"2.0","id":{i},"result":[-1,-1]}}\n' for i in range(2000)) + "x" * 200_000
        sys.stdout.write(noise)
        sys.stderr.write(noise)
    if act == "print":
        sys.stdout.write(f"out {id}\n" * n)
        sys.stderr.write(f"err {id}\n" * n)
        return at
    if act == "hog":
        hoard.append(b"x" * (100 << 20))
    while act == "hang":
        try:
            time.sleep(600)
        except Cancelled:
            continue
    if n > 0:
        job.sleep(n / 1000)
    return at


@worker.handle
def mirror(job: Job, id: int, data: bytes):
    return {"at": begin(job, id), "data": data}


@worker.handle
def stream(job: Job, id: int, count: int, data: bytes):
    begin(job, id)
    for index in range(count):
        yield {"id": id, "index": index, "data": data}


def outcome(nested):
    try:
        return {"result": nested.result()}
    except JobError as error:
        return {"error": {**error.data, "code": error.code, "message": str(error)}}


@worker.handle
def nest(job: Job, id: int, act: str, n: int, calls: list):
    at = begin(job, id)
    started = [job.start(call["method"], call["params"], pool=call["pool"]) for call in calls]
    if not act:
        return {"at": at, "children": [outcome(nested) for nested in started]}
    job.sleep(n / 1000)
    if act == "exit":
        os._exit(3)
    return {"at": at}


@worker.handle
def hold(job: Job, id: int, ballast: list):
    begin(job, id)
    job.sleep(600)


if __name__ == "__main__":
    worker.run()
