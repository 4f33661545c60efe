"""The `ptxprobe` process that serves one block."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence

from ._errors import error_from
from ._install import command


class Session:
    """Its trace has no name, and the process ends with this one, so nothing can be left behind."""

    def __init__(self, words: Sequence[str]) -> None:
        self.trace = tempfile.TemporaryFile()  # noqa: SIM115
        own = ["--serve-parent", "-o", os.devnull, "--trace", f"/dev/fd/{self.trace.fileno()}"]
        self._printed: list[str] = []
        self._is_serving = False
        self._process = subprocess.Popen(
            [command(), *words, *own, "--", sys.executable or "python", *sys.argv[:1]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[self.trace.fileno()],
            start_new_session=True,  # Ctrl-C is for the program.
        )
        self._reader = threading.Thread(target=self._read_notices, name="ptxprobe", daemon=True)
        self._reader.start()
        assert self._process.stdout is not None
        try:
            with self._process.stdout as reply:
                invitation = reply.readline().split()
        except BaseException:
            self._process.kill()
            self._wait()
            raise
        if not invitation:
            self._wait()
            raise error_from("".join(self._printed))
        self.socket, self.needs = invitation[0], int(invitation[1])
        sys.stderr.writelines(self._printed)
        self._is_serving = True

    def _read_notices(self) -> None:
        assert self._process.stderr is not None
        with self._process.stderr as lines:
            for line in lines:
                text = line.decode(errors="replace")
                self._printed.append(text)
                if self._is_serving and not text.startswith("ptxprobe: error: "):
                    with contextlib.suppress(OSError, ValueError):
                        print(text, end="", file=sys.stderr, flush=True)

    def _wait(self) -> int:
        assert self._process.stdin is not None
        # Closing is not enough, since a forked worker has a copy.
        with contextlib.suppress(BrokenPipeError), self._process.stdin as request:
            request.write(b"\n")
        self._reader.join()
        return self._process.wait()

    def finish(self) -> Exception | None:
        """Follows the agent's detaching. The trace has what there was, even after a failure."""
        status = self._wait()
        errors = [each for each in self._printed if each.startswith("ptxprobe: error: ")]
        if status == 0:
            return None
        return error_from("".join(errors) or f"ptxprobe ended early, with status {status}")
