"""Shapes, and seeded ways to spoil them. A shape is a (vertices, faces) pair."""

import numpy as np
import trimesh


def arrays(mesh):
    return np.array(mesh.vertices), np.array(mesh.faces)


def ball(radius=1.0, at=(0, 0, 0), level=3):
    return arrays(trimesh.creation.icosphere(level, radius).apply_translation(at))


def box(size=(1, 1, 1), at=(0, 0, 0)):
    return arrays(trimesh.creation.box(size).apply_translation(at))


def rod(radius, start, end, sections=16):
    return arrays(trimesh.creation.cylinder(radius, segment=[start, end], sections=sections))


def sheet(corner, a, b):
    corner, a, b = np.array([corner, a, b], float)
    return np.array([corner, corner + a, corner + a + b, corner + b]), np.array([[0, 1, 2], [0, 2, 3]])


def join(*shapes):
    starts = np.cumsum([0] + [len(vertices) for vertices, _ in shapes])
    return np.concatenate([v for v, _ in shapes]), np.concatenate([f + starts[i] for i, (_, f) in enumerate(shapes)])


def inward(shape):
    return shape[0], shape[1][:, ::-1]


def where(shape, test):
    """The faces whose centres pass `test(x, y, z)`."""
    return shape[0], shape[1][test(*shape[0][shape[1]].mean(axis=1).T)]


def turned(shape, seed=0):
    return shape[0] @ trimesh.transformations.random_rotation_matrix(np.random.default_rng(seed).random(3))[
        :3, :3
    ], shape[1]


def volume(shape):
    return trimesh.Trimesh(*shape, process=False).volume


def vase(mouth, wall=0.05):
    """A closed, hollow unit ball whose mouth has this radius."""
    angles = np.linspace(-np.pi / 2, np.arccos(mouth), 30)
    arc = np.c_[np.cos(angles) * (angles > -np.pi / 2), np.sin(angles)]
    return turned(arrays(trimesh.creation.revolve(np.r_[arc, (1 - wall) * arc[::-1]], sections=48)))


def slabs(gap):
    """Six slabs that overlap to make a unit box, but for a slit along one side of the lid."""
    walls = [box(1 - 0.9 * axis, 0.45 * way * axis) for axis in np.eye(3) for way in (-1, 1)]
    return join(*walls[:5], box((0.9 - gap, 1, 0.1), (0.05 + gap / 2, 0, 0.45)))


def book(degrees):
    """Two unit sheets that share an edge."""
    turn = np.radians(degrees)
    return join(sheet((0, 0, 0), (1, 0, 0), (0, 0, 1)), sheet((0, 0, 0), (0, 0, 1), (np.cos(turn), np.sin(turn), 0)))


def terrain(size=40, height=0.1):
    x, y = np.mgrid[0 : 1 : size * 1j, 0 : 1 : size * 1j].reshape(2, -1)
    cells = np.arange(size * size).reshape(size, size)[:-1, :-1].reshape(-1, 1)
    return np.c_[x, y, height * np.sin(7 * x) * np.cos(5 * y)], np.r_[cells + [0, size, 1], cells + [1, size, size + 1]]


def fine(shape, times):
    for _ in range(times):
        shape = trimesh.remesh.subdivide(*shape)
    return shape


def double_wall(thickness):
    return join(ball(level=4), inward(turned(ball(1 - thickness, level=4))))


def blob(random):
    """A closed, smooth, lumpy body, or a ring."""
    if random.random() < 0.25:
        return turned(arrays(trimesh.creation.torus(1, random.uniform(0.35, 0.5), 48, 24)), random.integers(1000))
    vertices, faces = ball()
    bumps = sum(np.sin(vertices @ random.normal(0, 2, 3) + random.uniform(0, 6)) for _ in range(4))
    return vertices * (1 + 0.08 * bumps)[:, None] * random.uniform(0.7, 1.3, 3), faces


def unweld(shape, random):
    return shape[0][shape[1]].reshape(-1, 3), np.arange(shape[1].size).reshape(-1, 3)


def flip(shape, random):
    return shape[0], np.where(random.random((len(shape[1]), 1)) < 0.5, shape[1][:, ::-1], shape[1])


def repeat(shape, random):
    vertices, faces = shape
    return vertices, random.permutation(np.r_[faces, faces[random.random(len(faces)) < 0.4, ::-1], faces[::5]])


def degenerate(shape, random):
    return shape[0], np.r_[shape[1], shape[1][::9][:, [0, 1, 1]]]


def punch_holes(shape, random):
    vertices, faces = shape
    spots = vertices[random.choice(faces[:, 0], 3)]
    return vertices, faces[np.linalg.norm(vertices[faces].mean(axis=1)[:, None] - spots, axis=2).min(axis=1) > 0.17]


def drop_faces(shape, random):
    return shape[0], shape[1][random.random(len(shape[1])) > 0.06]


def slit(shape, random):
    corners = shape[0][shape[1]]
    middles = corners.mean(axis=1, keepdims=True)
    return (middles + (corners - middles) * 0.97).reshape(-1, 3), unweld(shape, random)[1]


def jitter(shape, random):
    vertices, faces = unweld(shape, random)
    return vertices + random.normal(0, 3e-4, vertices.shape), faces


def t_junctions(shape, random):
    chosen = random.random(len(shape[1])) < 0.3
    return join((shape[0], shape[1][~chosen]), trimesh.remesh.subdivide(shape[0], shape[1][chosen]))


def bury_junk(shape, random):
    """A small part and a loose sheet just under the surface."""
    vertices, faces = shape
    a, b, c = vertices[faces[0]]
    normal = np.cross(b - a, c - a)
    spot = a - 0.25 * normal / np.linalg.norm(normal)
    return join(shape, ball(0.08, spot, 1), sheet(spot, (0.1, 0, 0), (0, 0.07, 0.07)))


# In an order in which each still makes sense after those before it.
SPOILERS = [bury_junk, punch_holes, t_junctions, drop_faces, slit, jitter, flip, repeat, unweld, degenerate]


def dirty_mesh(seed):
    """A spoilt shape, the clean one, and the names of what was done."""
    random = np.random.default_rng(seed)
    shape = clean = blob(random)
    spoilers = [spoiler for spoiler in SPOILERS if random.random() < 0.35]
    for spoiler in spoilers:
        shape = spoiler(shape, random)
    return shape, clean, [spoiler.__name__ for spoiler in spoilers]
