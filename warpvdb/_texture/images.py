"""Decoding textures' images, on all cores, into one array of texels on the device."""

import logging
from collections.abc import Collection

import numpy as np
import warp as wp

from warpvdb._errors import InputError, LimitError
from warpvdb._io.meshes.materials import Texture
from warpvdb._limits import MAX_ROWS
from warpvdb._runtime.host_memory import require_host_memory
from warpvdb._runtime.memory import copy, empty, upload
from warpvdb._runtime.threads import map_in_threads

_log = logging.getLogger("warpvdb")


def upload_images(textures: Collection[Texture], device: wp.Device) -> tuple[wp.array, list[tuple[int, int, int]]]:
    """All texels, and each texture's first texel, width and height. A damaged image has none, and gets a warning."""
    distinct = {id(texture.source): texture for texture in textures}
    declared = sum(texture._declared_texels() for texture in distinct.values())
    if declared > MAX_ROWS:
        raise LimitError(f"the textures have {declared:,} texels and the limit is {MAX_ROWS:,}; scale them down")
    require_host_memory(12 * declared, "decoding the textures")
    files = {key: texture for key, texture in distinct.items() if isinstance(texture.source, bytes)}
    images = dict(zip(files, map_in_threads(_pixels, files.values()), strict=True))
    images |= {key: _pixels(texture) for key, texture in distinct.items() if key not in files}

    texels, layouts, start = empty(sum(image.size // 4 for image in images.values()), wp.vec4ub, device), {}, 0
    for key, image in images.items():
        if count := image.size // 4:
            copy(texels, upload(image.reshape(-1, 4), wp.vec4ub, device), 0, count, start)
        layouts[key], start = (start, image.shape[1], image.shape[0]), start + count
    return texels, [layouts[id(texture.source)] for texture in textures]


def _pixels(texture: Texture) -> np.ndarray:
    try:
        return texture.pixels()
    except InputError as error:
        _log.warning("warpvdb: %s, and was left out", error)
        return np.zeros((0, 0, 4), np.uint8)
