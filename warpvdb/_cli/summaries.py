"""What a command did, in words."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from warpvdb._io.meshes.data import counted

_NOUNS = {"parts": "convex part", "faces": "face", "voxels": "voxel", "samples": "sample", "points": "point"}


def of_file(facts: dict[str, Any]) -> list[str]:
    def size(prefix: str) -> str:
        return next((counted(facts[prefix + key], noun) for key, noun in _NOUNS.items() if prefix + key in facts), "")

    spacing = f" at voxel size {facts['voxel_size']:.4g}" if "voxel_size" in facts else ""
    seconds = sum(facts["timings"].values())
    made = f"{size('') or 'a picture'}{spacing}, from {size('input_')}, in {seconds:.2f} s on {facts['device']}"
    repairs = facts["repairs"] or ["nothing to repair"] if "repairs" in facts else []
    notes = [note for note in facts.get("notes", ()) if note not in facts.get("warnings", ())]
    lines = [f"{facts['output']}: {made}", *notes, *repairs]
    if "array_origin" in facts:
        lines.append("entry (0, 0, 0) lies at ({:.9g}, {:.9g}, {:.9g})".format(*facts["array_origin"]))
    for name, link in facts.get("links", {}).items():
        lines.append(f"{name!r}: {counted(link['parts'], 'part')}, error {link['error']:.3g} m")
    if "error" in facts:
        lines.append("error {error:.3g}: the parts reach {error_share:.2%} of the size from the solid".format(**facts))
    if "fit" in facts:
        fit = facts["fit"]
        lines.append(f"{1 - fit['lost_points']:.1%} of the points lie within {fit['within']:.3g} of the surface")
    if "mass" in facts:
        lines.append(
            "mass {:.6g} kg, centred at ({:.6g}, {:.6g}, {:.6g}) m".format(facts["mass"], *facts["center_of_mass"])
        )
    if "to_input" in facts:
        matrix = np.array(facts["to_input"])
        turn = "" if matrix[1, 1] else "to (x, z, -y), " if matrix[1, 2] > 0 else "to (x, -z, y), "
        shift = "({:.9g}, {:.9g}, {:.9g})".format(*matrix[:3, 3])
        lines.append(f"back to the input: {turn}times {matrix[0, 0]:.9g}, plus {shift}")
    return lines + [f"warning: {sentence}" for sentence in facts.get("warnings", ())]


def of_comparison(source: str, surface: str, found: Mapping[str, float]) -> list[str]:
    return [
        f"{surface} against {source}",
        "distance to the source: mean {mean_distance:.4g}, largest {largest_distance:.4g}".format_map(found),
        "farther than {within:.4g}: new area {new_area:.1%}, lost area {lost_area:.1%}".format_map(found),
        "growth {growth:.4g} beyond the source's box, volume {volume:.6g}".format_map(found),
        "both ways: Chamfer distance {chamfer:.4g}, F-score {f_score:.3f}".format_map(found),
        "normal consistency {normal_consistency:.3f}, IoU {iou:.3f}".format_map(found),
    ]


def of_folder(facts: dict[str, Any]) -> list[str]:
    lines = ["{done:,} done, {skipped:,} up to date, {failed:,} failed, in {seconds:,.1f} s".format(**facts)]
    if facts["doubtful"]:
        lines.append(f"{counted(facts['doubtful'], 'doubtful result')}: the manifest and --report have the warnings")
    if busy := sum(facts["timings"].values()):
        lines.append(", ".join(f"{stage} {seconds / busy:.0%}" for stage, seconds in facts["timings"].items()))
    if ignored := sorted(facts["ignored"].items(), key=lambda pair: -pair[1]):
        kinds = ", ".join(f"{count:,} {extension or 'with no extension'}" for extension, count in ignored[:6])
        lines.append(f"not inputs: {kinds}" + ", and others" * (len(ignored) > 6))
    return lines + [f"{name}: {facts[name]}" for name in ("manifest", "report") if facts[name]]
