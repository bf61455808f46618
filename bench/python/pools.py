"""Runs orders on a standard pool. Reads orders and receipts, then answers each duration with a count of jobs."""

import json
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from total import total


def run(order: dict) -> dict:
    return total(**order)


if __name__ == "__main__":
    imap = sys.argv[1] == "multiprocessing.Pool.imap"
    with (multiprocessing.Pool if imap else ProcessPoolExecutor)(2) as pool:
        given = json.loads(sys.stdin.readline())
        orders, receipts = given["orders"] * 2, given["receipts"] * 2
        for line in sys.stdin:
            jobs, deadline = 0, time.monotonic() + float(line)
            while not jobs or time.monotonic() < deadline:
                if list((pool.imap if imap else pool.map)(run, orders)) != receipts:
                    sys.exit("wrong result")
                jobs += len(orders)
            print(jobs, flush=True)
