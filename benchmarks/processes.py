"""A process for each contender in a row. It stays for the row's variants, and so compiles once."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from benchmarks.runner import DONE


class Runners:
    def __init__(self, workload: str) -> None:
        self.workload = workload
        self._processes: dict[str, subprocess.Popen[str]] = {}

    def run(self, name: str, folder: Path, budget: float) -> dict[str, Any]:
        """This contender's result on the task in `folder`."""
        process = self._processes.pop(name, None) or self._start(name)
        assert process.stdin
        assert process.stdout
        deadline = threading.Timer(30 + 13 * budget, process.kill)
        deadline.start()
        try:
            print(json.dumps([str(folder), budget]), file=process.stdin, flush=True)
            last = "out of time or memory"
            for line in map(str.strip, process.stdout):
                if line.endswith(DONE):
                    self._processes[name] = process
                    return json.loads((folder / "result.json").read_text())
                last = line or last
        finally:
            deadline.cancel()
        process.communicate()
        return {"problem": f"failed: {last[:90]}"}

    def close(self) -> None:
        for process in self._processes.values():
            process.communicate()

    def _start(self, name: str) -> "subprocess.Popen[str]":
        # A peer with conflicting requirements can have its own interpreter, such as ADELIE_PYTHON.
        python = os.environ.get(f"{name.split()[0].upper()}_PYTHON", sys.executable)
        return subprocess.Popen(
            [python, "-m", "benchmarks.runner", self.workload, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
