"""Writing OpenVDB files, as format version 224: float, vec3s and bool grids with active-mask compression."""

import struct
import uuid
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from warpvdb._errors import InputError
from warpvdb._io.binary import Cursor, compress
from warpvdb._io.volumes.data import Header, Nodes, Traits, Tree, count_bits, pack, unpack
from warpvdb._io.volumes.nanovdb.grid import is_index, read_head, read_tree
from warpvdb._io.volumes.nanovdb.layout import TREE_START
from warpvdb._io.volumes.vdb.reader import ACTIVE_MASK, BLOSC, MAGIC, ONE_OTHER, OUTSIDE, TWO_SIGNS, ZIP

_FLAGS = {"none": 0, "zip": ZIP, "blosc": BLOSC}
_TYPES = {0: "bool", 1: "float", 3: "vec3s"}
_WORTH_COMPRESSING = 128  # bytes


def write(file: BinaryIO, grids: dict[str, tuple[np.ndarray, Traits]], compression: str) -> None:
    """`grids` holds the bytes of NanoVDB grids, whose trees have the shape that OpenVDB's do."""
    file.write(MAGIC + struct.pack("<III?", 224, 8, 0, True) + str(uuid.uuid4()).encode())
    file.write(_metadata({"creator": ("string", b"warpvdb")}) + struct.pack("<I", len(grids)))
    for name, (grid, traits) in grids.items():
        tree = read_tree(grid, with_values=not is_index(grid))
        tree.header.traits = traits  # NanoVDB holds only some of them
        channels = tree.root.values.shape[2]
        if channels not in _TYPES:
            raise InputError(f"a .vdb file holds 1 or 3 channels, not {channels}; use .npz")
        file.write(_text(name) + _text(f"Tree_{_TYPES[channels]}_5_4_3") + _text(""))
        preamble = struct.pack("<I", _FLAGS[compression] | ACTIVE_MASK) + _describe(name, grid, tree)
        topology = preamble + _transform(tree.header) + b"".join(_topology(tree, compression))
        buffers = b"".join(_buffers(tree, compression))
        start = file.tell() + 24
        file.write(struct.pack("<qqq", start, start + len(topology), start + len(topology) + len(buffers)))
        file.writelines([topology, buffers])


def _text(text: str) -> bytes:
    return struct.pack("<I", len(text.encode())) + text.encode()


def _metadata(entries: dict[str, tuple[str, bytes]]) -> bytes:
    parts = [_text(name) + _text(kind) + struct.pack("<I", len(data)) + data for name, (kind, data) in entries.items()]
    return struct.pack("<I", len(entries)) + b"".join(parts)


def _describe(name: str, grid: np.ndarray, tree: Tree) -> bytes:
    """Blender and Houdini show the box and the count before they load a grid."""
    head = read_head(grid)
    box = bytes(Cursor(grid, TREE_START + int(head["node_offsets"][3])).take(24))
    traits, of_vectors = tree.header.traits, {}
    if traits.vector_type != "invariant":
        of_vectors["vector_type"] = "string", traits.vector_type.encode()
    if traits.local_space:
        of_vectors["is_local_space"] = "bool", b"\1"
    return _metadata(
        {
            "class": ("string", b"level set" if tree.header.distance else traits.grid_class.encode()),
            "file_bbox_max": ("vec3i", box[12:]),
            "file_bbox_min": ("vec3i", box[:12]),
            "file_voxel_count": ("int64", struct.pack("<q", head["voxel_count"])),
            "name": ("string", name.encode()),
            **of_vectors,
        }
    )


def _transform(header: Header) -> bytes:
    size = header.voxel_size
    numbers = np.concatenate([header.origin, size, size, 1 / size, 1 / size**2, 0.5 / size])
    return _text("Uniform" * bool((size == size[0]).all()) + "ScaleTranslateMap") + numbers.astype("<f8").tobytes()


def _node_values(nodes: Nodes, header: Header, compression: str) -> Iterator[bytes]:
    """For each node: the signs of its inactive slots, if any is negative, and its active values."""
    active = unpack(nodes.active)
    values = nodes.values[active].astype("<f4").tobytes() if nodes.values.size else b""
    ends = (4 * nodes.values.shape[2] * np.cumsum(count_bits(nodes.active))).tolist()
    inside = np.zeros_like(nodes.active)
    if header.distance:
        inside = pack(np.signbit(nodes.values[:, :, 0]) & ~active)
        inside &= ~nodes.children if nodes.children.size else 255
    interior = header.traits.interior
    with np.errstate(over="ignore"):
        two_values = (
            bytes([TWO_SIGNS]) if interior is None else bytes([ONE_OTHER]) + np.array(interior, "<f4").tobytes()
        )
    for start, end, mixed, outside in zip([0, *ends], ends, count_bits(inside), ~inside, strict=False):
        signs = two_values + outside.tobytes() if mixed else bytes([OUTSIDE])
        yield signs + _chunk(values[start:end], compression)


def _chunk(values: bytes, compression: str) -> bytes:
    if compression == "none":
        return values
    if len(values) >= _WORTH_COMPRESSING and len(packed := compress(values, compression)) < len(values):
        return struct.pack("<q", len(packed)) + packed
    return struct.pack("<q", -len(values)) + values


def _topology(tree: Tree, compression: str) -> Iterator[bytes]:
    root, (uppers, lowers, leaves) = tree.root, tree.levels
    background = np.full(root.values.shape[2], tree.header.background, "<f4").tobytes() or b"\0"
    yield struct.pack("<I", 1) + background + struct.pack("<II", len(root.corners), len(uppers.corners))
    for corner, value in zip(root.corners, root.values, strict=True):
        yield struct.pack("<3i", *corner) + value.astype("<f4").tobytes() + b"\0"
    lower_values, lower, leaf = _node_values(lowers, tree.header, compression), 0, 0
    for upper, values in enumerate(_node_values(uppers, tree.header, compression)):
        yield struct.pack("<3i", *uppers.corners[upper])
        yield uppers.children[upper].tobytes() + uppers.active[upper].tobytes() + values
        for _ in range(count_bits(uppers.children[upper])):
            count = int(count_bits(lowers.children[lower]))
            yield lowers.children[lower].tobytes() + lowers.active[lower].tobytes() + next(lower_values)
            yield leaves.active[leaf : leaf + count].tobytes()
            lower, leaf = lower + 1, leaf + count


def _buffers(tree: Tree, compression: str) -> Iterator[bytes]:
    leaves = tree.levels[-1]
    if not leaves.values.shape[2]:  # a bool leaf is its mask, its corner, and a bit for each value
        corners = leaves.corners.astype("<i4").view(np.uint8)
        yield np.concatenate([leaves.active, corners, leaves.active], axis=1).tobytes()
        return
    for mask, values in zip(leaves.active, _node_values(leaves, tree.header, compression), strict=True):
        yield mask.tobytes() + values
