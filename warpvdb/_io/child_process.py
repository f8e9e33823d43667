"""A Python process that works for this one, so that its crash, hang or chatter never reaches ours.

The two exchange pickled messages over the child's standard streams. The child ends when its parent does.
"""

import os
import pickle
import pkgutil
import queue
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from warpvdb._errors import Error

_START = "import sys; sys.path[:] = sys.argv[2:]; from warpvdb._io.child_process import _serve; _serve(sys.argv[1])"
_LENGTH_BYTES = 8
_SIGKILL = 9  # how Linux ends a process when memory runs out; Windows has no name for it


class Ended(Exception):
    """The process at the other end is gone."""


class Channel:
    """One end of the conversation."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes], at_end: Callable[[], object] = lambda: None) -> None:
        self._outgoing = outgoing
        self._sending = threading.Lock()
        self._arrived: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(incoming, at_end), daemon=True).start()

    def send(self, message: object) -> None:
        """If the other end is gone, the next `receive` says so."""
        content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        with self._sending, suppress(OSError):
            self._outgoing.write(len(content).to_bytes(_LENGTH_BYTES, "little"))
            self._outgoing.write(content)
            self._outgoing.flush()

    def receive(self, seconds: float | None = None) -> Any:
        """The next message. It raises `TimeoutError` or `Ended` if none comes."""
        wait = None if seconds is None else min(max(seconds, 0), threading.TIMEOUT_MAX / 2)
        try:
            content = self._arrived.get(timeout=wait)
        except queue.Empty:
            raise TimeoutError from None
        if content is None:
            raise Ended
        return pickle.loads(content)

    def _listen(self, incoming: IO[bytes], at_end: Callable[[], object]) -> None:
        try:
            with incoming:
                while length := int.from_bytes(incoming.read(_LENGTH_BYTES), "little"):
                    if len(content := incoming.read(length)) < length:
                        break
                    self._arrived.put(content)
        finally:
            self._arrived.put(None)
            at_end()


class Child(Channel):
    """Runs the function that `entry` names as "module:function", and gives it a `Channel` to us."""

    def __init__(self, entry: str, environment: Mapping[str, str]) -> None:
        home = Path(__file__).parents[2]  # the child imports this same copy of the package
        paths = [*map(os.path.abspath, sys.path), str(home)]
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, entry, *paths],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1", **environment},
            )
        except OSError as error:
            raise Error(f"a child process could not start: {error.strerror}") from None
        assert self._process.stdin and self._process.stdout
        super().__init__(self._process.stdout, self._process.stdin)
        self._last_words: deque[bytes] = deque(maxlen=2)
        self._complaints = threading.Thread(target=self._hear_complaints, daemon=True)
        self._complaints.start()

    def _hear_complaints(self) -> None:
        assert self._process.stderr
        with self._process.stderr as lines:
            self._last_words.extend(lines)

    def kill(self) -> None:
        """From any thread."""
        self._process.kill()

    @property
    def was_killed(self) -> bool:
        return self._process.returncode == -_SIGKILL

    def stop(self) -> str:
        """End the process, and say how it ended."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(0.02)  # one that is ending by itself keeps its own status
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)  # one that is stuck on a dead disk cannot be waited for
        with suppress(OSError):
            self._outgoing.close()
        self._complaints.join(1)
        status = self._process.returncode or 0
        if status < 0:
            name = next((each.name for each in signal.Signals if each == -status), f"signal {-status}")
            return f"was killed by {name}" + ", most often for lack of memory" * self.was_killed
        words = b"".join(self._last_words).decode(errors="replace").strip().rpartition("\n")[2][:300]
        return f"ended with status {status}" + f": {words}" * bool(words)


def _serve(entry: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends its children itself
    if os.name == "posix":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # out of memory, Linux ends the child and not the parent
    outgoing = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not pass for a message
    pkgutil.resolve_name(entry)(Channel(open(0, "rb", closefd=False), outgoing, lambda: os._exit(0)))
    os._exit(0)
