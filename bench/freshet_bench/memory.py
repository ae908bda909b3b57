"""Follows the memory of a process."""

import math
import time
from collections import defaultdict
from pathlib import Path
from threading import Event, Thread
from typing import NamedTuple


class Resident(NamedTuple):
    """In megabytes."""

    anonymous: float
    file_backed: float
    total: float


def resident(pid: int) -> Resident:
    """Zero once the process has ended."""
    try:
        lines = Path("/proc", str(pid), "status").read_text().splitlines()
    except OSError:
        lines = []

    def megabytes(*fields: str) -> float:
        return sum(int(line.split()[1]) / 1024 for line in lines if line.startswith(fields))

    # A mapped file counts as RssShmem if its file system is in memory.
    return Resident(megabytes("RssAnon:"), megabytes("RssFile:", "RssShmem:"), megabytes("VmRSS:"))


def anonymous_megabytes(pid: int) -> float:
    """RssAnon, which leaves out mapped files. Zero once the process has ended."""
    return resident(pid).anonymous


class ResidentSamples:
    """Samples taken every `interval` seconds, until closed or until `seconds` have passed."""

    def __init__(self, pid: int, interval: float, seconds: float = math.inf) -> None:
        self._samples = [(0.0, resident(pid))]
        self._done = Event()
        self._thread = Thread(target=self._poll, args=(pid, interval, seconds))
        self._thread.start()

    def _poll(self, pid: int, interval: float, seconds: float) -> None:
        began = time.monotonic()
        while not self._done.wait(interval) and (elapsed := time.monotonic() - began) < seconds:
            self._samples.append((elapsed, resident(pid)))

    def first(self) -> Resident:
        return self._samples[0][1]

    def peak(self) -> Resident:
        """Each figure's own peak, so the parts need not add up to the total."""
        return Resident(*map(max, zip(*(sample for _, sample in self._samples), strict=True)))

    def by_minute(self) -> dict[int, list[Resident]]:
        minutes = defaultdict(list)
        for elapsed, sample in self._samples:
            minutes[int(elapsed // 60)].append(sample)
        return minutes

    def close(self) -> None:
        self._done.set()
        self._thread.join()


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
