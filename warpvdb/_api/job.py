"""What the stages of one run hand to each other."""

from collections.abc import Sequence

from warpvdb._api.mesh import Mesh
from warpvdb._solid.build import build_solid
from warpvdb._solid.findings import Findings, findings_of
from warpvdb._solid.lattice import Lattice
from warpvdb._solid.options import SolidOptions
from warpvdb._solid.solid import Solid


class Job:
    """Meshes on their way through a pipeline. Two stages need their solid, and the job finds it once for both."""

    def __init__(self, meshes: Sequence[Mesh], lattices: Sequence[Lattice], options: SolidOptions) -> None:
        self.meshes, self.lattices, self.options = meshes, lattices, options
        self.arrays = [mesh._arrays for mesh in meshes]
        self._found: tuple[list[Lattice], Solid] | None = None

    def solid_on(self, lattices: Sequence[Lattice]) -> Solid:
        """A stage that replaces the grid may ask for other lattices than the job's own."""
        if self._found is None or self._found[0] != list(lattices):
            self._found = list(lattices), build_solid(self.arrays, lattices, self.options)
        return self._found[1]

    @property
    def solid(self) -> Solid | None:
        """The one that was found last."""
        return self._found and self._found[1]

    def finish(self) -> list[Findings]:
        """Frees the solid, so that the surface can have its memory."""
        found, self._found = self._found, None
        if found is None:
            return [Findings() for _ in self.meshes]
        return findings_of(found[1].tallies, [mesh.notes for mesh in self.meshes])


class JobMesh(Mesh):
    """The one mesh of a job. A stage that a user wrote takes a `Mesh`, and hands it on to ours with its job."""

    _job: Job

    @classmethod
    def of(cls, job: Job) -> "JobMesh":
        (mesh,), given = job.meshes, cls.__new__(cls)
        vars(given).update(vars(mesh), _job=job)
        return given
