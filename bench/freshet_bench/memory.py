"""Follows the memory of a process."""

from pathlib import Path
from threading import Event, Thread


class PeakMemory:
    """The highest RssAnon seen. The kernel's own peak, VmHWM, would count mapped files too."""

    def __init__(self, pid: int) -> None:
        self.megabytes = 0.0
        self._status = Path("/proc", str(pid), "status")
        self._done = Event()
        self._thread = Thread(target=self._poll)
        self._thread.start()

    def _poll(self) -> None:
        while not self._done.wait(0.02):
            try:
                lines = self._status.read_text().splitlines()
            except OSError:
                return
            for line in lines:
                if line.startswith("RssAnon:"):
                    self.megabytes = max(self.megabytes, int(line.split()[1]) / 1024)

    def close(self) -> None:
        self._done.set()
        self._thread.join()
