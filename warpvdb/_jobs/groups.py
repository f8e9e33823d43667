"""Cutting a run's jobs into groups. A worker takes a group at a time, and computes its files in batches."""

import math
import statistics
from collections import deque
from collections.abc import Iterable
from itertools import islice

from warpvdb._jobs.jobs import Answer, Job

MOST_FILES = 32
_SECONDS = 4.0  # for a group. Longer ones gain little, and an interruption loses more work


class Groups:
    """Groups start with one file, grow while files are quick, and shrink at the end so that all finish together."""

    def __init__(self, jobs: Iterable[Job], most_files: int) -> None:
        self._jobs = iter(jobs)
        self._most_files = most_files
        self._waiting: deque[Job] = deque()
        self._recent_seconds: deque[float] = deque(maxlen=2 * MOST_FILES)

    def waiting(self, most: int) -> int:
        """How many jobs are left, up to `most`."""
        self._waiting.extend(islice(self._jobs, max(most - len(self._waiting), 0)))
        return min(len(self._waiting), most)

    def take(self, workers: int) -> list[Job]:
        """The next group, which is empty at the end."""
        size = 1
        if known := len(self._recent_seconds):
            seconds = max(statistics.median(self._recent_seconds), 1e-6)  # not the mean: a first file loads kernels
            size = max(min(int(_SECONDS / seconds), known, self._most_files), 1)
        shares = 2 * workers
        return [self._waiting.popleft() for _ in range(math.ceil(self.waiting(size * shares) / shares))]

    def note(self, answer: Answer) -> None:
        if "cause" not in answer:
            self._recent_seconds.append(answer["seconds"])
