"""What was wrong with an input, and what was done about it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from warpvdb._solid.topology.patches import Patches

Tallies = dict[str, Sequence[float]]  # for some fields of Findings, a number for each mesh of a batch


@dataclass(frozen=True)
class Findings:
    """Counts are taken after welding vertices that lie within 1/512 voxel. `str()` gives the sentences."""

    duplicate_faces: int = 0
    degenerate_faces: int = 0
    flipped_faces: int = 0
    boundary_edges: int = 0
    nonmanifold_edges: int = 0
    holes_capped: int = 0
    sheets: int = 0
    thin_parts: int = 0
    overlaps: bool = False
    voids_kept: int = 0
    voids_filled: int = 0
    notes: tuple[str, ...] = ()

    def sentences(self) -> list[str]:
        """One for each thing found, the file reader's notes first; none for a clean mesh."""
        counted = [
            (self.duplicate_faces, "repeated face", "counted once"),
            (self.degenerate_faces, "degenerate face", "ignored"),
            (self.flipped_faces, "flipped face", "turned outward"),
            (self.boundary_edges, "open edge", ""),
            (self.nonmanifold_edges, "face side", "on non-manifold edges"),
            (self.holes_capped, "hole", "closed over"),
            (self.sheets, "open patch", "not taken as a solid's wall (a sheet, wide open, or buried)"),
            (self.thin_parts, "patch", "thickened where too thin for the voxels"),
            (self.voids_kept, "modelled void", "kept"),
            (self.voids_filled, "enclosed pocket", "filled"),
        ]
        lines = [f"{_count(number, noun)} {fate}".rstrip() for number, noun, fate in counted if number]
        return [*self.notes, *lines, *["overlapping parts were united"] * self.overlaps]

    def __str__(self) -> str:
        return "; ".join(self.sentences()) or "nothing to repair"


def patch_tallies(patches: Patches, weights: np.ndarray | None = None) -> Tallies:
    """What the patches alone tell. `weights` are those of `Walls`; without them, faces were taken as written."""
    by_patch = {"boundary_edges": patches.open_edges, "nonmanifold_edges": patches.crowded_edges}
    if weights is not None:
        flipped = np.where(weights > 0, patches.turned_faces, patches.faces - patches.turned_faces)
        by_patch |= {"flipped_faces": flipped * (weights != 0), "sheets": weights == 0}
    tallies: Tallies = {name: patches.by_mesh(values).tolist() for name, values in by_patch.items()}
    return tallies | {"duplicate_faces": patches.repeated_faces, "degenerate_faces": patches.collapsed_faces}


def findings_of(tallies: Tallies, notes: Sequence[tuple[str, ...]]) -> list[Findings]:
    """One for each mesh, with its reader's notes."""
    names = tuple(tallies)
    return [_findings(names, *row) for row in zip(notes, *tallies.values(), strict=True)]


@lru_cache(maxsize=256)
def _findings(names: tuple[str, ...], notes: tuple[str, ...], *numbers: float) -> Findings:
    """Most meshes of a list have the same."""
    counts = {name: int(number) for name, number in zip(names, numbers, strict=True)}
    return Findings(overlaps=bool(counts.pop("overlaps", 0)), notes=notes, **counts)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("ch") else "s")
