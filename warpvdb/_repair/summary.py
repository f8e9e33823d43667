"""What a repair did, in numbers and in words."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from warpvdb._io.meshes.data import counted


@dataclass
class Work:
    """Each is a count, so that those of several parts add up."""

    given_faces: int = 0
    whole_faces: int = 0  # of those, the ones that are in the result uncut
    turned_faces: int = 0
    crossings: int = 0  # pairs of faces
    holes: int = 0
    sheet_faces: int = 0
    voids_filled: int = 0
    plugged: int = 0  # meshes that had leaks into chambers
    resampled: int = 0  # meshes of which some or all went through voxels
    widened: int = 0  # meshes that went from float32 to float64
    pieces_dropped: int = 0
    area: float = 0.0
    given_area: float = 0.0  # of that, what lies on the input's own faces

    @staticmethod
    def total(works: Sequence["Work"]) -> "Work":
        return Work(*(sum(getattr(work, each.name) for work in works) for each in fields(Work)))

    @property
    def untouched(self) -> float:
        return self.given_area / self.area if self.area else 0.0

    def sentences(self, thickness: float) -> list[str]:
        counts = [
            (self.turned_faces, "face", "turned outward"),
            (self.crossings, "pair of faces", "cut where they cross or touch"),
            (self.holes, "hole", "capped"),
            (self.sheet_faces, "face of sheets", f"given a second side, {thickness:.3g} away"),
            (self.voids_filled, "enclosed pocket", "filled"),
            (self.pieces_dropped, "small piece", "dropped"),
        ]
        done = [
            f"{counted(count, noun)} {'was' if count == 1 else 'were'} {fate}." for count, noun, fate in counts if count
        ]
        if self.plugged:
            done.append("Leaks between its parts were plugged, and the space behind them filled.")
        if self.resampled:
            done.append("Faces that were too tangled to cut went through voxels.")
        if self.widened:
            done.append("It is now in float64, since float32 is too coarse this far from the origin.")
        if not done and self.whole_faces == self.given_faces:
            return ["It was sound already."]
        fate = "were not cut" if self.pieces_dropped else "are there uncut"
        kept = f"{self.whole_faces:,} of its {counted(self.given_faces, 'face')} {fate}"
        # Rounded down, so that 100% means all of it.
        return [*done, f"{int(1000 * self.untouched) / 10:g}% of the surface lies on the input's triangles; {kept}."]
