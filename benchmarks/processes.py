"""Start the measured processes, and turn their crashes and hangs into failures."""

import json
import os
import select
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.contenders import Job

ROOT = Path(__file__).resolve().parent.parent
CHILD = [sys.executable, "-m", "benchmarks.child"]
TFGRAPH2NET = str(Path(sys.executable).with_name("tfgraph2net"))


class Failure(Exception):
    """A contender gave no answer, or a wrong one."""


class Usage(NamedTuple):
    start: float  # on time.monotonic's clock, which all processes share
    end: float
    peak_bytes: int


def environment() -> dict[str, str]:
    """Every library gets its default threads and its compiled bytecode, whatever the calling shell says."""
    kept = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    kept.pop("PYTHONDONTWRITEBYTECODE", None)
    return kept | {"ORT_DISABLE_TELEMETRY": "1", "TF_CPP_MIN_LOG_LEVEL": "2"}


def launch(command: Sequence[str], time_limit: int) -> Usage:
    launcher = [sys.executable, "-S", "-m", "benchmarks.launcher", str(time_limit), *command]
    done = subprocess.run(launcher, cwd=ROOT, env=environment(), capture_output=True, text=True, errors="replace")
    last_words = done.stderr.strip().rpartition("\n")[2]
    if done.returncode:
        raise Failure(f"did not start: {last_words}")
    status, start, end, peak_bytes = map(float, done.stdout.split())
    if status:
        raise Failure(f"timed out after {time_limit} s" if end - start >= time_limit else f"failed: {last_words}")
    return Usage(start, end, int(peak_bytes))


class Workers:
    """One long-lived process per library, for measurements that leave start-up out."""

    def __init__(self, time_limit: int) -> None:
        self.time_limit = time_limit
        self.running: dict[str, subprocess.Popen[str]] = {}

    def ask(self, action: str, job: Job, seconds: float = 0) -> float:
        name = job["contender"].partition("_")[0]
        if name not in self.running:
            pipe, discard = subprocess.PIPE, subprocess.DEVNULL
            self.running[name] = subprocess.Popen(
                CHILD, cwd=ROOT, env=environment(), stdin=pipe, stdout=pipe, stderr=discard, text=True
            )
        worker = self.running[name]
        assert worker.stdin and worker.stdout
        print(json.dumps([action, job, seconds]), file=worker.stdin, flush=True)
        ready, _, _ = select.select([worker.stdout], [], [], self.time_limit)
        if not ready or not (line := worker.stdout.readline()):
            self.stop(name)
            raise Failure("crashed" if ready else f"timed out after {self.time_limit} s")
        reply = json.loads(line)
        if isinstance(reply, str):
            raise Failure(f"failed: {reply}")
        return float(reply)

    def stop(self, name: str) -> None:
        worker = self.running.pop(name)
        worker.kill()
        worker.communicate()

    def close(self) -> None:
        for name in list(self.running):
            self.stop(name)
