"""Ctrl-C, fork, exit and the command, each in a process of its own."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import reqflow

COMMAND = Path(sys.executable).with_name("reqflow")


@pytest.mark.parametrize(
    "call",
    [
        "reqflow.Client().send(URL + '/hold')",
        "reqflow.Client().all([URL + '/hold'])",
        "list(reqflow.Client().stream(iter(lambda: URL + '/hold', None)))",
        "reqflow.Client().all(url or threading.Event().wait() for url in [URL + '/hold', ''])",
        "asyncio.run(reqflow.AsyncClient().all([URL + '/hold']))",
        "reqflow.run([URL + '/hold'], output='out.jsonl')",
        "list(reqflow.run(url or threading.Event().wait() for url in [URL + '/hold', '']))",
    ],
)
def test_ctrl_c_does_not_wait_for_gets(server, python, call):
    child = python(call)
    server.wait_for(1)
    child.send_signal(signal.SIGINT)
    assert child.communicate(timeout=30)[1].endswith("KeyboardInterrupt\n")


STOPPED_BY_CTRL_C = """
    client = reqflow.Client(concurrency=2)
    post = reqflow.Request("POST", URL + "/hold")

    def tell_of_the_stop():
        while client.stats()["errors"].get("cancelled") != 2:
            threading.Event().wait(0.001)
        print("stopped")

    threading.Thread(target=tell_of_the_stop).start()
    try:
        client.all([post, URL + "/hold", post])
    except KeyboardInterrupt as interrupt:
        print([outcome.ok for outcome in interrupt.outcomes])
"""


def test_ctrl_c_lets_posts_finish_and_keeps_their_replies(server, python):
    child = python(STOPPED_BY_CTRL_C)
    server.wait_for(2)
    child.send_signal(signal.SIGINT)
    assert child.stdout.readline() == "stopped\n"
    server.release.set()
    assert child.communicate() == ("[True, False, False]\n", "")
    assert len(server.seen) == 2


def test_a_second_ctrl_c_waits_for_nothing(server, python):
    child = python(STOPPED_BY_CTRL_C)
    server.wait_for(2)
    child.send_signal(signal.SIGINT)
    assert child.stdout.readline() == "stopped\n"
    child.send_signal(signal.SIGINT)
    assert child.communicate(timeout=30)[0] in ("[]\n", "[False]\n", "[False, False]\n")


def test_ctrl_c_at_any_moment_loses_no_outcome(python):
    child = python("""
        import itertools
        from reqflow.testing import Mock, Reply

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for round in range(100):
            client = reqflow.Client(transport=Mock().on(URL, Reply()))

            def source():
                yield URL
                signal.setitimer(signal.ITIMER_REAL, 0.001 + round / 20_000)
                yield from itertools.repeat(URL)

            try:
                client.all(source())
            except KeyboardInterrupt as interrupt:
                stats = client.stats()
                assert len(interrupt.outcomes) == stats["succeeded"] + stats["failed"]
    """)
    assert child.communicate() == ("", "")


def test_ctrl_c_leaves_a_frame_with_the_replies_to_its_posts(server, python):
    child = python("""
        import polars
        try:
            frame = polars.DataFrame({"n": range(10_000)})
            reqflow.run(frame, url=URL + "/hold", method="POST", concurrency=2, quiet=True)
        except KeyboardInterrupt as interrupt:
            print(len(interrupt.records), interrupt.records["ok"].sum())
    """)
    server.wait_for(2)
    child.send_signal(signal.SIGINT)
    server.release.set()
    assert child.communicate()[0] == f"10000 {len(server.seen)}\n"
    assert len(server.seen) < 10_000


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_job_that_is_stopped_resumes_and_sends_nothing_twice(server, python, stop):
    rows = [{"url": f"{server.url}/hold{n}", "json": n} for n in range(20)]
    child = python(f"reqflow.run({rows}, concurrency=2, output='out.jsonl')")
    server.wait_for(2)
    child.send_signal(stop)
    server.release.set()
    assert child.wait() == -stop
    records = list(reqflow.run(rows, output="out.jsonl", resume=True))
    assert sorted(record["line"] for record in records) == list(range(1, 21))
    assert len(set(server.paths())) == len(server.paths())
    assert stop == signal.SIGKILL or all(record["ok"] for record in records)


def test_after_fork_old_objects_say_why_not_and_new_ones_work(python):
    child = python("""
        import warnings; warnings.simplefilter("ignore", DeprecationWarning)

        def work(client, throttle):
            for _ in range(2):
                throttle(client.send)(URL)
            asyncio.run(reqflow.AsyncClient().send(URL))
            print([record["ok"] for record in reqflow.run([URL], quiet=True)])

        client, throttle = reqflow.Client(), reqflow.Throttle("100/s")
        work(client, throttle)
        stream = client.stream([URL] * 3)
        next(stream)
        if os.fork() == 0:
            for use in [lambda: client.send(URL), lambda: next(stream), throttle(print)]:
                try:
                    use()
                except RuntimeError as error:
                    print("make a new Client" in str(error))
            work(reqflow.Client(), reqflow.Throttle("100/s"))
            sys.exit()
        print(os.wait()[1], [outcome.ok for outcome in stream], client.send(URL).status)
    """)
    said = "[True]\nTrue\nTrue\nTrue\n[True]\n0 [True, True] 200\n"
    assert child.communicate() == (said, "")


@pytest.mark.parametrize(
    "code",
    [
        "stream = reqflow.Client().stream(endless); next(stream)",
        "next(it := reqflow.Client().stream([URL, reqflow.Request('POST', URL + '/hold')]))",
        "stream = reqflow.Client(classify=lambda _: None).stream(endless); next(stream)",
        "reply = reqflow.Client().send_streaming(URL)",
        "records = reqflow.run(endless, quiet=True); next(records)",
        """
        stream = reqflow.Client().stream(endless)
        next(stream)
        threading.Thread(target=list, args=[stream], daemon=True).start()
        """,
        """
        async def source():
            for url in endless:
                yield url
        async def main():
            global stream
            stream = reqflow.AsyncClient().stream(source())
            await anext(stream)
        asyncio.run(main())
        """,
    ],
)
def test_the_interpreter_exits_cleanly_with_work_open(python, code):
    indent = "        " * code.startswith("\n")
    child = python(f"{indent}endless = (URL for _ in iter(int, 1))\n{code}")
    assert (child.communicate(timeout=30), child.returncode) == (("", ""), 0)


def test_the_wheel_installs_the_command(server):
    done = subprocess.run([COMMAND, server.url + "/status/404"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, f"404 {server.url}/status/404\n")
    done = subprocess.run([sys.executable, "-m", "reqflow", "--version"], capture_output=True)
    assert done.stdout.decode() == f"reqflow {reqflow.__version__}\n"


def test_the_command_keeps_its_own_rules_for_ctrl_c(server):
    with subprocess.Popen([COMMAND, "-q", server.url + "/hold"], stderr=subprocess.PIPE) as child:
        server.wait_for(1)
        child.send_signal(signal.SIGINT)
        assert (child.communicate(), child.returncode) == ((None, b""), 130)


def test_the_command_and_run_resume_each_others_jobs(server):
    Path("in.csv").write_text("n\n" + "".join(f"{n}\n" for n in range(6)))
    options = {"url": server.url, "json": {"n": "{{n}}"}, "output": "out.jsonl", "resume": True}
    reqflow.run("in.csv", take=2, **options)
    arguments = ["--url", server.url, "--json", '{"n":"{{n}}"}', "-o", "out.jsonl", "--resume"]
    subprocess.run([COMMAND, "in.csv", "--take", "2", *arguments], check=True)
    records = list(reqflow.run(Path("in.csv"), **options))
    assert records == [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert sorted(request["json"]["n"] for request in server.seen) == list("012345")


def test_a_terminal_gets_a_progress_bar(server, python):
    screen, terminal = pty.openpty()
    python("reqflow.run([URL, URL + '/hold'], output='out.jsonl')", stderr=terminal)
    shown = b""
    for awaited in ["━─.* 50%  1/2", "2 ok, 0 failed"]:
        while not re.search(awaited, shown.decode(errors="replace")):
            shown += os.read(screen, 4096)
        server.release.set()
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize(
    "read",
    [
        "list(reqflow.Client(classify=dawdle).stream([URL]))",
        "list(reqflow.Client(retries=dawdle).stream([URL + '/status/503']))",
        "list(reqflow.Client().stream(iter(dawdle, None)))",
        "list(reqflow.Client().stream(dawdle() for _ in 'a'))",
        "list(reqflow.Client().stream([URL], parse=dawdle))",
    ],
)
def test_the_interpreter_exits_cleanly_while_another_thread_is_in_a_callback(python, read):
    child = python(f"""
        import time
        entered = threading.Event()

        def dawdle(*_):
            entered.set()
            while True:
                time.sleep(0.001)

        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.1)

        sys.modules["slow_exit"] = SlowExit()
        threading.Thread(target=lambda: {read}, daemon=True).start()
        entered.wait()
    """)
    assert (child.communicate(timeout=30), child.returncode) == (("", ""), 0)


def test_a_forked_child_leaves_the_parents_rows_alone(python, tmp_path):
    code = """
        import warnings; warnings.simplefilter("ignore", DeprecationWarning)

        records = reqflow.run([URL] * 3, quiet=True)
        next(records)
        if os.fork() == 0:
            sys.exit()
        print(os.wait()[1], len(os.listdir()), len(list(records)), os.listdir())
    """
    child = python(code, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert child.communicate(timeout=30) == ("0 1 2 []\n", "")


def test_ctrl_c_under_asyncio_has_the_outcomes_in_its_context(server, python):
    child = python("""
        try:
            asyncio.run(reqflow.AsyncClient().all([URL + "/hold"]))
        except KeyboardInterrupt as interrupt:
            print([outcome.error.kind for outcome in interrupt.__context__.outcomes])
    """)
    server.wait_for(1)
    child.send_signal(signal.SIGINT)
    assert child.communicate(timeout=30) == ("['cancelled']\n", "")
