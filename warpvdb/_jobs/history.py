"""What earlier runs left in OUT: which outputs are up to date, and which files this run may replace."""

import hashlib
import os
from functools import cache
from pathlib import Path

from warpvdb._io.meshes.side_paths import side_stamp
from warpvdb._io.paths import stamp
from warpvdb._jobs.jobs import NOT_OURS, Replaceable, taken
from warpvdb._jobs.manifest import Manifest, Record
from warpvdb._jobs.plan import FolderPlan
from warpvdb._jobs.seals import is_remnant, renewed
from warpvdb._jobs.state import State
from warpvdb._version import __version__


class History:
    """`first_used` is that of the state before this run."""

    def __init__(self, plan: FolderPlan, manifest: Manifest, first_used: int | None) -> None:
        self._plan = plan
        self._state = State(plan.target)
        self._first_used = first_used
        self._former_sources = _former_places(plan.source, manifest)
        self._code_holds = cache(self._check_code)
        task = plan.task
        self.recipe = {"command": task.command, "options": task.options, "version": __version__, "build": _build()}

    def up_to_date(self, line: Record, output: str) -> Record | None:
        """The line as it should read now, if this run would make the same output of the same input."""
        same_recipe = all(line.get(key) == value for key, value in self.recipe.items())
        if not same_recipe or line["output"] != output or not line.get("seal"):
            return None
        source, folder = self._plan.source / line["input"], (self._plan.target / output).parent
        if stamp(source) != line["stamp"] or not (seal := renewed(source, line["seal"])):
            return None
        if any(side_stamp(source.parent / name) != was for name, was in line["side_files"].items()):
            return None
        files = {name: renewed(folder / name, was) for name, was in line["files"].items()}
        if not all(files.values()) or (self._plan.task.function and not self._code_holds(line.get("code"))):
            return None
        return line | {"source": str(self._plan.source), "seal": seal, "files": files}

    def replaceable(self, name: str, line: Record, output: str) -> Replaceable | str:
        """The files that this command wrote from this input; or why the output's place is taken."""
        path = self._plan.target / output
        if not os.path.lexists(path):
            is_own = line.get("output") == output and not self._objection(line, name)
            return self._own_files(line, path) if is_own else {}
        objections = []
        for claim in (line, *reversed(self._state.receipts(output))):
            if claim.get("output") == output and path.name in (files := self._own_files(claim, path)):
                if not (objection := self._objection(claim, name)):
                    return files
                objections.append(objection)
        # What has appeared since the first run may be left from a crash. The worker can tell, once it has the output.
        modified = (stamp(path) or [0, 0])[1]
        if not objections and self._first_used is not None and modified >= self._first_used:
            return {}
        return taken(output, objections[0] if objections else NOT_OURS)

    def input_has_changed(self, line: Record) -> bool:
        """Whether a line's input is known to have other content now."""
        same_input = bool(line.get("seal")) and not self._objection(line, line["input"])
        return same_input and not renewed(self._plan.source / line["input"], line["seal"])

    def _own_files(self, claim: Record, path: Path) -> Replaceable:
        """Those of a line's files that are as it wrote them, or blank."""
        if "files" in claim:
            own = [name for name, seal in claim["files"].items() if renewed(path.parent / name, seal)]
        else:  # before 0.2.0, a line had only the size, and none while its output was being replaced
            own = [path.name] if (times := stamp(path)) and claim.get("bytes", times[0]) == times[0] else []
        own += [path.name] if path.name not in own and is_remnant(path) else []
        return {name: stamp(path.parent / name, with_change_time=True) for name in own}

    def _objection(self, claim: Record, name: str) -> str | None:
        """Why a line is not one of this command and this input."""
        if "command" in claim and _maker(claim) != _maker(self.recipe):
            return f"was written by {_maker(claim)}"
        source = claim.get("source", str(self._plan.source))
        in_this_folder = source == str(self._plan.source) or source in self._former_sources
        if (in_this_folder and claim["input"] == name) or (
            claim.get("seal") and renewed(self._plan.source / name, claim["seal"])
        ):
            return None
        return f"was made from another input, {str(Path(source, claim['input']))!r}"

    def _check_code(self, digest: str | None) -> bool:
        from warpvdb._jobs.functions import code_is_unchanged

        return digest is not None and code_is_unchanged(self._state.code, digest)


def _maker(line: Record) -> str:
    function = line.get("options", {}).get("function")
    return f"the function {function!r}" if function else f"the command {line['command']!r}"


def _former_places(source: Path, manifest: Manifest) -> set[str]:
    """The folders that IN was moved from: they are gone, and at least one of their inputs is in IN as it was."""
    is_gone = cache(lambda folder: not os.path.isdir(folder))
    found: set[str] = set()
    for line in map(manifest.last_good, manifest.names()):
        if (folder := line.get("source")) and folder not in found and is_gone(folder):
            if line.get("seal") and renewed(source / line["input"], line["seal"]):
                found.add(folder)
    return found


@cache
def _build() -> str:
    """A digest of warpvdb's own code, which may differ between two clones of the same version."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:12]
