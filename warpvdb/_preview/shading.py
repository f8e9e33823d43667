"""A shaded picture from what parallel rays hit: three lights, and shade in hollows from the depths."""

from dataclasses import dataclass

import numpy as np
import warp as wp
from PIL import Image

from warpvdb._runtime.launch import FORWARD_ONLY, launch
from warpvdb._runtime.memory import empty, upload
from warpvdb._runtime.optional import is_given

wp.set_module_options(FORWARD_ONLY)

_SAMPLES = 2  # along each side of a pixel
_BACK_FACE = wp.constant(wp.vec3(0.85, 0.045, 0.03))
_WHITEST = wp.constant(0.72)  # so that a white part in full light still stands out from a white background
_GOLDEN_ANGLE = wp.constant(2.3999632)
_HOLLOW_REACH = wp.constant(0.045)  # of the picture's width
_GAMMA = wp.constant(2.2)


@wp.struct
class _Scene:
    depth: wp.array[float]
    normal: wp.array2d[float]
    outline: wp.array[wp.bool]  # for each ray, whether it is on a dark line; or empty
    axes: wp.mat33
    color: wp.vec3
    colors: wp.array[wp.vec4]  # for each ray, with alpha, in place of `color`; or empty
    shading_normals: wp.array[wp.vec3]  # with `colors`
    side: int
    step: float  # between samples, in the units of `depth`
    taps: int
    two_sided: bool


@wp.kernel
def _aim(first: int, side: int, corner: wp.vec3, right: wp.vec3, down: wp.vec3, origins: wp.array[wp.vec3]) -> None:
    ray = first + wp.tid()
    origins[ray] = corner + (float(ray % side) + 0.5) * right + (float(ray // side) + 0.5) * down


@wp.func
def _openness(scene: _Scene, x: int, y: int, normal: wp.vec3) -> float:
    """1 in the open, less where nearby samples rise above this one's tangent plane."""
    reach, depth = _HOLLOW_REACH * float(scene.side), scene.depth[y * scene.side + x]
    phase = float(x % 2 + 2 * (y % 2)) / 4.0  # a pixel's samples use different taps, and their mean is smooth
    hidden = float(0.0)
    heading = wp.vec2(wp.cos(2.0 * wp.pi * phase), wp.sin(2.0 * wp.pi * phase))
    turn = wp.mat22(wp.cos(_GOLDEN_ANGLE), -wp.sin(_GOLDEN_ANGLE), wp.sin(_GOLDEN_ANGLE), wp.cos(_GOLDEN_ANGLE))
    for tap in range(scene.taps):
        offset = heading * (1.5 + reach * (float(tap) + phase) / float(scene.taps))
        heading = turn * heading
        u, v = x + int(offset[0]), y + int(offset[1])
        if u >= 0 and v >= 0 and u < scene.side and v < scene.side:
            other = scene.depth[v * scene.side + u]
            if wp.isfinite(other):
                to = wp.vec3(float(u - x), float(y - v), (depth - other) / scene.step)
                length = wp.length(to)
                hidden += wp.max(wp.dot(to, normal) / length - 0.1, 0.0) * wp.min(1.5 * reach / length, 1.0)
    return wp.max(1.0 - 2.2 * hidden / float(scene.taps), 0.25)


@wp.func
def _shade(scene: _Scene, x: int, y: int) -> wp.vec3:
    ray = y * scene.side + x
    normal = scene.axes * wp.vec3(scene.normal[ray, 0], scene.normal[ray, 1], scene.normal[ray, 2])
    color = scene.color
    is_back = normal[2] < 0.0
    normal = wp.where(is_back, -normal, normal)
    openness = _openness(scene, x, y, normal)
    if is_given(scene.colors):
        color = _WHITEST * wp.vec3(scene.colors[ray][0], scene.colors[ray][1], scene.colors[ray][2])
        normal = scene.axes * scene.shading_normals[ray]
    color = wp.where(is_back and not scene.two_sided, _BACK_FACE, color)
    if is_given(scene.outline):
        color *= wp.where(scene.outline[ray], 0.55, 1.0)
    key, fill = wp.normalize(wp.vec3(-0.5, 0.7, 0.6)), wp.normalize(wp.vec3(0.8, -0.1, 0.5))
    light = 0.16 + 0.07 * normal[1] + 0.9 * wp.max(wp.dot(normal, key), 0.0) + 0.2 * wp.max(wp.dot(normal, fill), 0.0)
    gloss = 0.14 * wp.pow(wp.max(wp.dot(normal, wp.normalize(key + wp.vec3(0.0, 0.0, 1.0))), 0.0), 36.0)
    return (light * color + wp.vec3(gloss)) * openness


@wp.kernel
def _paint(first: int, scene: _Scene, samples: int, pixels: wp.array2d[wp.uint8]) -> None:
    pixel, size = first + wp.tid(), scene.side // samples
    total, hits = wp.vec3(), float(0.0)
    for sample in range(samples * samples):
        x, y = pixel % size * samples + sample % samples, pixel // size * samples + sample // samples
        if wp.isfinite(scene.depth[y * scene.side + x]):
            alpha = float(1.0)
            if is_given(scene.colors):
                alpha = scene.colors[y * scene.side + x][3]
            total += alpha * _shade(scene, x, y)
            hits += alpha
    for channel in range(3):
        pixels[pixel, channel] = wp.uint8(
            255.0 * wp.pow(wp.min(total[channel] / wp.max(hits, 1e-6), 1.0), 1.0 / _GAMMA)
        )
    pixels[pixel, 3] = wp.uint8(255.0 * hits / float(samples * samples))


@dataclass(frozen=True)
class Film:
    """A square of `size` pixels and `width` units around `center`, facing along the third of the camera's `axes`."""

    axes: np.ndarray
    center: np.ndarray
    width: float
    size: int
    device: wp.Device

    @property
    def num_rays(self) -> int:
        return (self.size * _SAMPLES) ** 2

    def rays(self, nearest: float) -> tuple[wp.array, wp.array]:
        """Origins, which lie `nearest` along the third axis, and the one direction."""
        (right, up, toward), side = self.axes, self.size * _SAMPLES
        corner = self.center + (nearest - self.center @ toward) * toward + self.width / 2 * (up - right)
        origins, step = empty((self.num_rays, 3), wp.float32, self.device), self.width / side
        aim = map(wp.vec3, (corner, step * right, -step * up))
        launch(_aim, self.num_rays, self.device, side, *aim, origins.view(wp.vec3))
        return origins, upload(-toward[None], wp.float64, self.device)

    def develop(
        self,
        depth: wp.array,
        normal: wp.array,
        color: tuple[int, ...],
        *,
        outline: wp.array | None = None,
        shaded: tuple[wp.array, wp.array] | None = None,
        two_sided: bool = False,
    ) -> Image.Image:
        """An RGBA picture of the rays' hits. `shaded` has their own colours and normals, in place of `color`.

        Unless the surface is `two_sided`, its back is red.
        """
        scene, side = _Scene(), self.size * _SAMPLES
        scene.depth, scene.normal, scene.outline = depth.flatten(), normal, outline
        scene.axes, scene.color = wp.mat33(self.axes), wp.vec3((np.array(color) / 255) ** _GAMMA)
        scene.side, scene.step, scene.taps, scene.two_sided = side, self.width / side, 12, two_sided
        if shaded:
            scene.colors, scene.shading_normals = shaded
        pixels = empty((self.size**2, 4), wp.uint8, self.device)
        launch(_paint, self.size**2, self.device, scene, _SAMPLES, pixels, grain=256)
        return Image.fromarray(pixels.numpy().reshape(self.size, self.size, 4).copy())
