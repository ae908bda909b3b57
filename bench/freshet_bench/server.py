"""Starts and stops `freshet serve`."""

import os
import subprocess
from pathlib import Path

from .engines import EngineStoppedError
from .protocol import PASSWORD

GREETING = "Freshet is listening on "
SECONDS_TO_STOP = 60


class Server:
    """Listens on a free port of loopback, and keeps its store and its log in `folder`."""

    def __init__(self, binary: str, folder: Path, memory: str) -> None:
        self._log = folder / "server.log"
        flags = [f"--data={folder / 'store'}", f"--memory={memory}", "--listen=127.0.0.1:0"]
        with self._log.open("w") as errors:
            self._child = subprocess.Popen(
                [binary, "serve", *flags],
                env={**os.environ, "FRESHET_ADMIN_PASSWORD": PASSWORD},
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
            )
        assert self._child.stdout is not None
        line: str = self._child.stdout.readline()
        if not line.startswith(GREETING):
            self._child.kill()
            self._child.communicate()
            raise EngineStoppedError(f"the server did not start: {line}{self._last_words()}")
        self.url = line.removeprefix(GREETING).strip()
        self.pid = self._child.pid

    def close(self) -> None:
        self._child.terminate()
        try:
            self._child.communicate(timeout=SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.communicate()
            raise EngineStoppedError("the server did not stop on SIGTERM, and was killed") from None
        if status := self._child.returncode:
            raise EngineStoppedError(f"the server ended with status {status}: {self._last_words()}")

    def _last_words(self) -> str:
        """The end of the log, whose folder is about to be deleted."""
        return "\n".join(self._log.read_text().splitlines()[-5:])
