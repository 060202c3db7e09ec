"""Starting servers on loopback, and running the command with or without kills."""

import json
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PATIENCE = 600


def expect(holds: object, otherwise: str) -> None:
    """Unlike `assert`, it cannot be turned off."""
    if not holds:
        raise SystemExit(f"FAILED: {otherwise}")


def wait_until(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        expect(time.monotonic() < deadline, f"gave up waiting until {what}")
        time.sleep(0.002)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(command: list[str | Path], port: int, log: Path) -> Iterator[None]:
    """Runs a server whose standard output, one line for each request, goes to `log`."""

    def is_listening() -> bool:
        expect(server.poll() is None, f"{command[0]} did not start: {errors.read_text()}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    errors = log.with_suffix(".errors")
    with log.open("ab") as stdout, errors.open("ab") as stderr:
        server = subprocess.Popen(command, stdout=stdout, stderr=stderr)
    try:
        wait_until(f"{command[0]} listens", is_listening)
        yield
    finally:
        server.terminate()
        server.wait()


@dataclass
class Run:
    """What came of a job, over all its processes."""

    records: list[dict[str, Any]]
    # The lines that it added to the server's log.
    requests: list[str]


@dataclass
class Rig:
    """A folder to work in, and how often each job is killed before it may end."""

    reqflow: Path
    folder: Path
    kills: int

    @property
    def log(self) -> Path:
        return self.folder / "server.log"

    def requests(self) -> list[str]:
        return self.log.read_text().splitlines()

    def run(self, output: str, arguments: list[str], requests: int, failures: bool = False) -> Run:
        """Runs a job of about that many `requests` to its end. Kills may leave `failures`."""
        command = [self.reqflow, *arguments, "--quiet", "--resume", "-o", output]
        before = len(self.requests())
        chance = random.Random(output)
        for _ in range(self.kills):
            # Timed by the server, so that each kill lands in the work on any machine.
            self.kill_after(command, chance.randint(2, requests // (2 * self.kills)), chance)
        status = subprocess.run(command, cwd=self.folder, timeout=PATIENCE).returncode
        expect(status == 0 or (status == 1 and failures and self.kills), f"{command}: {status}")
        records = (self.folder / output).read_text().splitlines()
        return Run([json.loads(record) for record in records], self.requests()[before:])

    def kill_after(self, command: list[str | Path], requests: int, chance: random.Random) -> None:
        goal = len(self.requests()) + requests
        process = subprocess.Popen(command, cwd=self.folder)
        try:
            wait_until(
                "it is time to kill",
                lambda: len(self.requests()) >= goal or process.poll() is not None,
            )
            time.sleep(chance.uniform(0, 0.02))
        finally:
            process.kill()
        expect(process.wait() == -signal.SIGKILL, f"{command} ended before its kill")
