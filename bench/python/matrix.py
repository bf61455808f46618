import sys
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "sdk/python"))

from wproto import Worker


def mirror(text: str, kids: list) -> dict:
    return {"text": text, "kids": kids}


def receipts(count: int) -> Iterator[dict]:
    for i in range(count):
        yield {"id": i, "total": 3 * i}


worker = Worker()
worker.handle(mirror)
worker.handle("echo", lambda data: data)
worker.handle(receipts)
worker.run()
