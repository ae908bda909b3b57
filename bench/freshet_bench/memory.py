"""Follows the memory of a process."""

from pathlib import Path
from threading import Event, Thread


def anonymous_megabytes(pid: int) -> float:
    """RssAnon, which leaves out mapped files. Zero once the process has ended."""
    try:
        lines = Path("/proc", str(pid), "status").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) / 1024 for line in lines if line.startswith("RssAnon:"))


class PeakMemory:
    """The highest RssAnon seen. The kernel's own peak, VmHWM, would count mapped files too."""

    def __init__(self, pid: int) -> None:
        self.megabytes = 0.0
        self._pid = pid
        self._done = Event()
        self._thread = Thread(target=self._poll)
        self._thread.start()

    def _poll(self) -> None:
        while not self._done.wait(0.02):
            self.megabytes = max(self.megabytes, anonymous_megabytes(self._pid))

    def close(self) -> None:
        self._done.set()
        self._thread.join()
