"""Runs untidy_worker.py under `wproto serve`, which `make build` puts in bin."""

import base64
import json
import os
import subprocess
import sys
import tempfile
import threading
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
WPROTO = os.environ.get("WPROTO_BIN") or HERE.parents[2] / "bin/wproto"
MODES = ("plain", "async", "generator", "async_generator")
ASYNC_MODES = ("async", "async_generator")


class Host:
    """A pool of one worker."""

    def __init__(self, test: unittest.TestCase, *worker_args: str):
        folder = tempfile.TemporaryDirectory()
        test.addCleanup(folder.cleanup)
        self.folder = Path(folder.name).resolve()
        worker = [sys.executable, HERE / "untidy_worker.py", *worker_args]
        with open(self.folder / "log", "w") as log:
            self._process = subprocess.Popen(
                [WPROTO, "serve", "-j", "1", "--grace", "100ms", "--dir", self.folder, "--", *worker],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**os.environ, "PYTHONPATH": str(HERE.parent), "PYTHONUNBUFFERED": ""},
            )
        self._watchdog = threading.Timer(120, self._process.terminate)
        self._watchdog.start()
        test.addCleanup(self.close)
        self._id = 0
        self.output, self.notes = "", []  # of the last job
        self.ask("rpc.initialize", {"protocol": 1, "capabilities": ["pool", "items", "output", "log", "progress"]})

    def reply(self, name, *params, mode="plain"):
        """Runs one of the worker's functions in a handler of the given kind."""
        reply = self.ask(mode, [name, *params], {"output": True, "credit": 1 << 30, "list": True})
        if mode.endswith("generator") and "result" in reply:
            (reply["result"],) = reply["result"]
        return reply

    def result(self, name, *params, mode="plain"):
        reply = self.reply(name, *params, mode=mode)
        assert "result" in reply, reply
        return reply["result"]

    def error(self, name, *params, mode="plain"):
        reply = self.reply(name, *params, mode=mode)
        assert "error" in reply, reply
        return reply["error"]

    def close(self):
        """Stops the pool, and returns its log."""
        if self._process.returncode is None:
            self._process.communicate()
            self._watchdog.cancel()
        return (self.folder / "log").read_text()

    def ask(self, method, params, meta=None):
        self._id += 1
        request = {"jsonrpc": "2.0", "id": self._id, "method": method, "params": params, "meta": meta or {}}
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        self._process.stdin.flush()
        self.output, self.notes = "", []
        for line in filter(bytes.strip, self._process.stdout):
            message = json.loads(line)
            if "id" in message:
                return message
            if message["method"] == "rpc.output":
                self.output += base64.b64decode(message["params"]["data"]).decode(errors="replace")
            else:
                self.notes.append(message["params"])
        raise AssertionError(f"the pool has ended: {self.close()}")
