import gc
import os
import socket
import threading
import unittest

from wproto._wire import Wire

SIZE = 70_000


def line(number, other=b"0", size=SIZE):
    ref = b'"0123456789abcdef"'
    return b'{"id":%d,"params":[%b,%b],"blobs":[{"ref":%b,"size":%d}],"meta":{}}\n' % (number, ref, other, ref, size)


class WireTest(unittest.TestCase):
    def read(self, messages, bulk):
        """Sends each line and its blob, and returns the first param or the refusal's code of each that arrives."""
        (ours, source), (our_bulk, their_bulk), alarm = pairs = [socket.socketpair() for _ in range(3)]
        wire = Wire(source.fileno(), -1, alarm[0].fileno())
        wire.codec.blob = SIZE
        if bulk:
            wire.bulk = their_bulk.makefile("rb")
            self.addCleanup(wire.bulk.close)
        for pair in pairs:
            for end in pair:
                self.addCleanup(end.close)

        def host():
            for text, blob in messages:
                ours.sendall(text)
                (our_bulk if bulk else ours).sendall(blob)
            ours.close()
            our_bulk.close()

        threading.Thread(target=host, daemon=True).start()
        got = []
        while not wire.ended:
            wire.receive(None, lambda message, refusal: got.append(refusal.code if refusal else message["params"][0]))
        return got

    def test_blobs_of_a_refused_request_reach_no_other(self):
        wanted = os.urandom(SIZE)
        messages = [
            (line(1, other=b'"\\ud800"'), b"a" * SIZE),
            (line(2, other=b"[" * 30_000 + b"]" * 30_000), b"b" * SIZE),
            (line(3, size=SIZE + 1), b"c" * (SIZE + 1)),
            (line(4), wanted),
            (line(5), b"cut short"),
        ]
        for bulk in (False, True):
            self.assertEqual(self.read(messages, bulk), [-32700, -32055, -32055, wanted])

    def test_a_long_line_leaves_the_collector_as_it_was(self):
        self.addCleanup(gc.enable)
        for switch, enabled in ((gc.enable, True), (gc.disable, False)):
            switch()
            self.assertEqual(self.read([(b"x" * SIZE + b"\n", b"")], False), [-32700])
            self.assertEqual(gc.isenabled(), enabled)
