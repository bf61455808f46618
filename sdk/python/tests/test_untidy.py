"""What a handler does to its process, in each kind of handler, under a real host."""

import asyncio
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from host import ASYNC_MODES, HERE, MODES, WPROTO, Host

CHANGES = (
    *("chdir", "imported chdir", "chdir in C", "deleted directory", "umask"),
    *("handlers", "blocked signal", "wakeup", "alarm", "timer"),
    *("close streams", "close raw stream", "wrap stdout", "detach stdout", "reopen stdout", "reopen and close"),
    *("replace streams", "reconfigure", "close descriptors", "close by number", "redirect descriptor"),
)


class UntidyTest(unittest.TestCase):
    def assert_stays(self, host, pid):
        self.assertEqual(host.result("pid"), pid)
        self.assertEqual(host.output, "")

    def assert_retires(self, host, pid, reason):
        self.assertRegex(host.output, f"the worker retires, since .*{reason}")
        self.assertNotEqual(host.result("pid"), pid)

    def run_by_hand(self, request):
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile(buffering=0) as requests:
            requests.write(request)
            requests.seek(0)
            command, env = [sys.executable, HERE / "untidy_worker.py"], {"PYTHONPATH": str(HERE.parent)}
            return subprocess.run(command, stdin=requests, capture_output=True, cwd=folder, env=env, timeout=120)

    def test_forks_a_child_that_leaves_the_handler(self):
        host = Host(self)
        pid = host.result("pid")
        ways = {"raise ValueError('oops')": (1, "oops"), "sys.exit(7)": (7, ""), "sys.exit('why')": (1, "why")}
        for mode in MODES:
            for code, (status, text) in ways.items():
                with self.subTest(mode=mode, code=code):
                    self.assertEqual(host.result("fork", code, mode=mode), status)
                    self.assertIn(text, host.output)
            self.assertEqual(host.result("fork", "pass", mode=mode), int(mode.endswith("generator")))
        self.assertEqual(set((host.folder / "hooks").read_text().split()), {str(pid)})

    def test_forks_a_child_that_uses_the_job(self):
        host = Host(self)
        code = "job.log('info', 'hello'); job.progress(1, 1); job.sleep(0.001); job.call('plain', ['pid'])"
        for mode in MODES:
            self.assertEqual(host.result("fork", code, mode=mode), 1)
            self.assertEqual(host.notes, [])
            self.assertRegex(host.output, "(?s)info: hello.*only in the worker's own process")
        wire = "sys.exit(not all(os.path.sameopenfile(n, 0) for n in (3, 4, 5, 6)))"
        self.assertEqual(host.result("fork", wire), 0)

    def test_uses_multiprocessing(self):
        host = Host(self)
        for method in ("fork", "spawn", "forkserver"):
            self.assertEqual(host.result("map_in_processes", method), [1, 4, 9])
        for mode in MODES:
            self.assertEqual(host.result("terminate_at_once", mode=mode), -signal.SIGTERM)
        self.assertIn("another process", host.error("run", "import pickle; pickle.dumps(job)")["message"])
        self.assertTrue(host.result("evaluate", "(p := __import__('pickle')).loads(p.dumps(os.chdir)) is os.chdir"))

    def test_uses_multiprocessing_in_the_starter(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        subprocess.run([WPROTO, "init", "python", folder], check=True, capture_output=True)
        script = folder / "worker.py"
        handler = """
@worker.handle
def sums():
    import multiprocessing
    with multiprocessing.Pool(2) as pool:
        return pool.starmap(add, [(1, 2), (3, 4)])

"""
        script.write_text(script.read_text().replace("if __name__", handler + "if __name__"))
        command = [WPROTO, "call", "sums", "--", sys.executable, script]
        self.assertEqual(subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=120), b"[3,7]\n")

    def test_has_over_1024_open_files(self):
        host = Host(self, "many-files")
        for mode in MODES:
            self.assertIsNone(host.result("run", "job.sleep(0.001)", mode=mode))

    def test_runs_out_of_files(self):
        host = Host(self)
        pid = host.result("pid")
        self.assertIn("Too many open files", host.error("leak_files")["message"])
        self.assert_retires(host, pid, "run out of file descriptors")

    def test_exits_with_live_threads(self):
        host = Host(self)
        ways = (("sys.exit('bad config')", "bad config", 1), ("exit(3)", "3", 3), ("sys.exit()", "SystemExit", 0))
        ways += (("raise KeyboardInterrupt", "KeyboardInterrupt", 130),)
        for mode, (code, text, status) in zip(MODES, ways, strict=True):
            error = host.error("exit_with_threads", code, mode=mode)
            self.assertEqual((error["code"], error["data"]["exit_code"]), (-32050, status))
            self.assertIn(text, error["message"])

    def test_exits_with_live_threads_and_no_host_to_kill_it(self):
        request = b'{"jsonrpc":"2.0","id":1,"method":"plain","params":["exit_with_threads","sys.exit(3)"]}\n'
        self.assertEqual(self.run_by_hand(request).returncode, 3)

    def test_awaits_with_requests_from_a_file(self):
        request = b'{"jsonrpc":"2.0","id":1,"method":"async","params":["use_shared_client",3]}\n'
        self.assertIn(b'"result":[9,false]', self.run_by_hand(request).stdout)

    def test_raises_what_is_no_exception(self):
        host = Host(self)
        pid = host.result("pid")
        for mode in MODES:
            for kind in ("GeneratorExit", "asyncio.CancelledError", "BaseException"):
                with self.subTest(mode=mode, kind=kind):
                    error = host.error("run", f"raise {kind}", mode=mode)
                    self.assertEqual((error["code"], error["data"]["type"]), (-32000, kind.split(".")[-1]))
        self.assert_stays(host, pid)

    def test_exits_in_a_hook(self):
        host = Host(self)
        pid = host.result("pid")
        self.assertIsNone(host.result("run", "kept['exit in hook'] = True"))
        self.assertIn("SystemExit: 5", host.output)
        self.assertNotEqual(host.result("pid"), pid)

    def test_changes_the_process(self):
        host = Host(self, "settle")
        before = host.result("state")
        self.assertEqual((before["cwd"], before["umask"]), (str(host.folder / "home"), 0o027))
        for mode in MODES:
            for name in CHANGES:
                with self.subTest(mode=mode, name=name):
                    host.result("change", name, mode=mode)
                    self.assertEqual(host.result("state"), before)
                    self.assertEqual(sorted(host.output.split()), ["café", "logged", "one", "two"])

    def test_starts_a_child_at_start_up(self):
        self.assertNotEqual(Host(self, "settle").result("evaluate", "kept['inherited']"), 0)

    def test_sets_a_variable_that_later_jobs_need(self):
        host = Host(self)
        host.result("run", "os.environ['LOADED_LAZILY'] = 'yes'")
        self.assertEqual(host.result("evaluate", "os.environ['LOADED_LAZILY']"), "yes")

    def test_gives_a_standard_descriptor_to_a_file(self):
        host = Host(self)
        pid = host.result("pid")
        host.result("run", "os.close(1); kept['file'] = open('data', 'w')")
        self.assert_retires(host, pid, "closed descriptor 1")

    def test_closes_the_stream_that_start_up_chose(self):
        host = Host(self, "own-stdout")
        pid = host.result("pid")
        host.result("run", "sys.stdout.close()")
        self.assert_retires(host, pid, "closed the stream")

    def test_closes_the_wire(self):
        host = Host(self)
        self.assertEqual(host.error("exit_with_threads", "os.closerange(3, 7)")["code"], -32050)
        host.result("pid")

    def test_runs_a_loop_of_its_own(self):
        host = Host(self)
        pid = host.result("pid", mode="async")
        closed = "loop = asyncio.new_event_loop(); asyncio.set_event_loop(loop); loop.close()"
        for code in ("asyncio.run(asyncio.sleep(0))", closed):
            host.result("run", code)
            self.assertEqual(host.result("pid", mode="async"), pid)

    def test_stops_or_closes_the_workers_loop(self):
        host = Host(self)
        pid = host.result("pid")
        error = host.error("evaluate", "asyncio.get_running_loop().stop() or linger()", mode="async")
        self.assertIn("Event loop stopped", error["message"])
        self.assertIn("ended", host.output)
        host.result("run", "kept['loop'] = asyncio.get_running_loop()", mode="async")
        pid = host.result("pid")
        host.result("run", "kept['loop'].close()")
        self.assert_retires(host, pid, "closed the worker's event loop")

    def test_fails_in_gather_or_drops_an_async_generator(self):
        host = Host(self)
        pid = host.result("pid")
        for mode in ASYNC_MODES:
            for call in (["fail_in_gather"], ["leave_generator", False], ["leave_generator", True]):
                with self.subTest(mode=mode, call=call):
                    host.reply(*call, mode=mode)
                    self.assertEqual(host.output, "ended\n")
                    self.assert_stays(host, pid)

    def test_leaves_async_work_behind(self):
        host = Host(self)
        works = {"task": "task linger", "client": "task Client.serve", "timer": "timer print"}
        works |= {"stubborn_task": "deaf", "call_in_thread": "call in an executor", "eager_task": "task linger"}
        works |= {"cache": "task Cache.beat.*timer dict.pop"}
        for number, (work, reason) in enumerate(works.items()):
            with self.subTest(work=work):
                pid = host.result("pid")
                host.reply(f"leave_{work}", mode=ASYNC_MODES[number % 2])
                self.assert_retires(host, pid, reason)

    def test_starts_a_service_that_later_jobs_need(self):
        host = Host(self, "service")
        pid = host.result("pid")
        for mode in ASYNC_MODES:
            self.assertEqual(host.result("use_shared_client", 3, mode=mode), [9, False])
            self.assertEqual(host.result("use_service", mode=mode), "served")
            host.result("finish_everything", mode=mode)
        for mode in MODES:
            self.assertEqual(host.result("use_shared_executor", mode=mode), [1, 4, 9])
            host.result("run", "threading.Thread(target=forever, daemon=True).start()", mode=mode)
            self.assertEqual(host.result("use_shared_processes", mode=mode), 9)
        self.assertEqual(host.result("pid"), pid)

    def test_keeps_an_object_that_does_not_store_its_work(self):
        host = Host(self)
        pid = host.result("pid")
        host.result("run", "kept['cache'] = Cache()", mode="async")
        self.assertEqual(host.output, "")
        host.result("evaluate", "kept['cache'].await_beats()", mode="async")
        self.assert_stays(host, pid)

    def test_leaves_calls_in_a_shared_executor(self):
        host = Host(self)
        for kind in ("ThreadPoolExecutor", "ProcessPoolExecutor"):
            pid = host.result("pid")
            host.error("fail_in_shared_executor", kind)
            self.assert_retires(host, pid, "a call in an executor")

    def test_keeps_a_call_for_later_jobs(self):
        host = Host(self)
        pid = host.result("pid")
        host.result("run", "pool = concurrent.futures.ThreadPoolExecutor(); call = pool.submit(forever)")
        self.assert_stays(host, pid)

    def test_imports_a_module_that_sets_up_the_process(self):
        code = """import io, os, signal, sys, threading
signal.signal(signal.SIGALRM, print); os.umask(0o027); os.chdir('/'); sys.stdin = io.StringIO('x')
threading.Thread(target=threading.Event().wait).start()"""
        for mode in ("plain", "async"):
            host = Host(self)
            before = host.result("state")
            host.result("run", f"signal.signal(signal.SIGUSR1, print); import_code('late', {code!r})", mode=mode)
            host.result("run", "signal.signal(signal.SIGALRM, signal.SIG_IGN); os.chdir('/usr')")
            before["handlers"][signal.SIGALRM - 1] = repr(print)
            self.assertEqual(host.result("state"), before | {"cwd": "/", "umask": 0o027, "stdin": "x"})

    def test_imports_a_module_that_builds_on_the_jobs_change(self):
        host = Host(self)
        pid = host.result("pid")
        host.result("run", "os.umask(0o001); import_code('late', 'import os; os.umask(0o003)')")
        self.assert_retires(host, pid, "the import of late")

    def test_asyncio_has_the_private_names_that_the_loop_reads(self):
        """They are read with defaults, for other loops' sake, so a new name would turn a check off."""

        async def check():
            loop = asyncio.get_running_loop()
            task = asyncio.create_task(asyncio.sleep(0))
            self.assertTrue(loop._ready)
            self.assertTrue(loop.call_later(100, print)._scheduled)
            self.assertTrue(task._log_destroy_pending)
            gathered = asyncio.gather(asyncio.sleep(0))
            (child,) = asyncio.all_tasks() - {task, asyncio.current_task()}
            self.assertFalse(child._log_destroy_pending)
            await gathered

        asyncio.run(check())

    def test_starts_a_service_that_only_its_handler_holds(self):
        host = Host(self, "local")
        pid = host.result("pid")
        self.assertEqual([host.ask("own client", [])["result"] for _ in range(2)], [9, 9])
        self.assert_stays(host, pid)

    def test_fails_in_gather_beside_a_task_that_later_jobs_need(self):
        host = Host(self)
        host.error("fail_beside_shared_task", mode="async")
        self.assertFalse(host.result("release_shared_task", mode="async"))

    def test_leaves_a_task_that_exits(self):
        host = Host(self)
        for mode in ASYNC_MODES:
            pid = host.result("pid")
            host.result("start_exiting_task", mode=mode)
            self.assertFalse(host.result("release_shared_task", mode=mode))
            self.assert_retires(host, pid, "an earlier job started has raised SystemExit")

    def test_exits_in_a_task_of_its_own(self):
        error = Host(self).error("exit_in_task", mode="async")
        self.assertEqual((error["code"], error["message"]), (-32050, "the process was ended by SystemExit: now"))

    def test_leaves_a_thread_behind(self):
        host = Host(self)
        codes = ("threading.Thread(target=forever).start()", "concurrent.futures.ThreadPoolExecutor().submit(forever)")
        for mode, code in zip(MODES, codes * 2, strict=True):
            pid = host.result("pid")
            host.result("run", code, mode=mode)
            self.assert_retires(host, pid, "the thread 'Thread")

    def test_leaves_a_daemon_thread_that_fails(self):
        host = Host(self)
        pid = host.result("pid")
        host.result("start_failing_daemon")
        self.assertIsNone(host.result("run", "kept['go'].set(); kept['thread'].join()"))
        self.assert_retires(host, pid, "an earlier job started")

    def test_uses_the_job_from_threads(self):
        host = Host(self)
        for mode in MODES:
            self.assertEqual(host.result("report_from_threads", mode=mode), [False] * 4)
            self.assertEqual(sorted(note["fields"]["number"] for note in host.notes), sorted([0, 1, 2, 3] * 5))
        self.assertIn("handler's thread", host.error("in_thread", "job.call('plain', ['pid'])")["message"])

    def test_uses_a_job_that_has_ended(self):
        host = Host(self)
        host.result("run", "old = job; nested = job.start('plain', ['pid'])")
        for mode in MODES:
            self.assertTrue(host.result("evaluate", "old.cancelled", mode=mode))
            host.result("run", "old.progress(1, 1); old.log('info', 'late')", mode=mode)
            self.assertEqual((host.notes, host.output), ([], "info: late\n"))
            for code in ("old.check()", "old.sleep(100)", "old.call('plain')", "nested.result()"):
                error = host.error("run", code, mode=mode)
                self.assertEqual(error["code"], -32000)
                self.assertIn("has ended", error["message"])

    def test_logs_fields_that_cannot_be_sent(self):
        host = Host(self)
        host.result("run", "job.log('info', 'hello', good=1, bad=[{2}])")
        fields = {"good": 1, "bad": "<the value has no JSON form: bad[0] has the type set>"}
        self.assertEqual(host.notes[0]["fields"], fields)
