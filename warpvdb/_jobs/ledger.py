"""The state of a folder run: it turns inputs into jobs, and answers into lines of the manifest."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from warpvdb._errors import Error
from warpvdb._io.paths import identity, quoted
from warpvdb._jobs.groups import MOST_FILES
from warpvdb._jobs.history import History
from warpvdb._jobs.inputs import Inputs
from warpvdb._jobs.jobs import Answer, Job
from warpvdb._jobs.manifest import Manifest, Record
from warpvdb._jobs.plan import FolderPlan
from warpvdb._jobs.state import State

Progress = Callable[[Record, int, int], object]


@contextmanager
def writing_in(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"cannot write in {quoted(target)}: {error.strerror}; a rerun goes on from here") from None


class Ledger:
    def __init__(
        self, plan: FolderPlan, inputs: Inputs, manifest: Manifest, history: History, progress: Progress | None
    ) -> None:
        self._plan = plan
        self._inputs = inputs
        self._manifest = manifest
        self._history = history
        self._progress = progress
        self._state = State(plan.target)
        self._crowded: list[Job] = []  # those that may have failed for the memory that others held
        self.counts: Counter[str] = Counter()
        self.doubtful = 0
        self.timings = dict.fromkeys(("read", "compute", "write"), 0.0)

    def work_through(self) -> None:
        for name, cause in self._inputs.unreadable.items():
            self._note({"input": name, "status": "failed", "output": None, "cause": cause})
        most_files = MOST_FILES if self._plan.task.takes_batches else 1
        self._plan.runner.run(filter(None, map(self._job, self._inputs.names)), self._finish_or_defer, most_files)
        if self._crowded:
            self._plan.runner.run(self._crowded, self._finish, 1, alone=True)

    def _job(self, name: str) -> Job | None:
        """None if the input is settled without a worker."""
        plan = self._plan
        output = self._plan.output_of(name)
        line = self._manifest.last_good(name)
        if identity(plan.target / output) in self._inputs.identities:
            self._fail(
                name, f"its output {output!r} would replace an input, which a link leads to; choose another folder"
            )
            return None
        job = Job(
            name=name,
            command=plan.task.command,
            options=plan.task.options,
            function=plan.task.function,
            folder=str(plan.source),
            source=str(plan.source / name),
            target=str(plan.target / output),
            drafts=str(self._state.drafts),
            timeout=plan.timeout,
            thumbnails=str(self._state.thumbnails(name)) if plan.report else None,
            output_folder=str(plan.target),
        )
        if not plan.force and (current := self._history.up_to_date(line, output)):
            if current != self._manifest.get(name):
                self._add(current)
            if plan.report and "thumbnails" not in current:
                return job._replace(only_thumbnails=True)
            self._count("skipped", current)
            return None
        if plan.overwrite:
            return job
        if isinstance(replaceable := self._history.replaceable(name, line, output), str):
            self._fail(name, replaceable)
            return None
        return job._replace(replaceable=replaceable)

    def _finish_or_defer(self, job: Job, answer: Answer) -> None:
        if answer.get("retry"):
            self._crowded.append(job)
        else:
            self._finish(job, answer)

    def _finish(self, job: Job, answer: Answer) -> None:
        if job.only_thumbnails:
            line = self._manifest.last_good(job.name)
            return self._note(line | {"thumbnails": answer.get("thumbnails", [])}, "skipped")
        answer.pop("retry", None)
        for stage, seconds in answer.get("timings", {}).items():
            self.timings[stage] += seconds
        if "cause" not in answer:
            made = {"input": job.name, "status": "ok", "output": self._plan.output_of(job.name), "cause": None}
            return self._note(made | answer | self._history.recipe | {"source": str(self._plan.source)})
        if answer.pop("unreadable", False):
            self._set_aside(job)
        self._fail(job.name, answer.pop("cause").replace(repr(job.source), "it"), answer)  # the line names it

    def _set_aside(self, job: Job) -> None:
        """The output of what an input used to be must not pass for that of the broken file which it is now."""
        line = self._manifest.last_good(job.name)
        target = Path(job.target)
        if line and self._history.input_has_changed(line):
            replaceable = self._history.replaceable(job.name, line, self._plan.output_of(job.name))
            if not isinstance(replaceable, str) and target.name in replaceable:
                with suppress(OSError):
                    place = self._state.outdated / target.relative_to(self._plan.target)
                    place.parent.mkdir(parents=True, exist_ok=True)
                    os.replace(target, place)

    def _fail(self, name: str, cause: str, details: Answer | None = None) -> None:
        record = {"input": name, "status": "failed", "output": None, "cause": cause, **(details or {})}
        line = self._manifest.last_good(name)
        kept = {"kept": line} if line and os.path.lexists(self._plan.target / line["output"]) else {}
        self._note(record | self._history.recipe | kept)

    def _add(self, record: Record) -> None:
        with writing_in(self._plan.target):
            self._manifest.add(record)

    def _note(self, record: Record, counted_as: str | None = None) -> None:
        self._add(record)
        self._count(counted_as or record["status"], record)

    def _count(self, counted_as: str, record: Record) -> None:
        self.counts[counted_as] += 1
        self.doubtful += bool(record.get("warnings"))
        if self._progress:
            self._progress(record, self.counts.total(), len(self._inputs.names) + len(self._inputs.unreadable))
