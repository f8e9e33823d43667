"""The right answers that ../shared/inputs lists for its mesh files."""

import pytest

import warpvdb as wv

SHAPES = {
    "skin_bind_pose.gltf": ("volume", 1.2),
    "hidden_node.gltf": ("volume", 1),
    "duck_draco.glb": ("area", 7.02),
    "duck_meshopt.glb": ("area", 7.02),
    **dict.fromkeys(["box.obj.gz", "end_solid.stl", "wrapped.off", "nan_vertex.ply"], ("volume", 6)),
    **dict.fromkeys(["qnan.ply", "ncoff.off"], ("volume", 1)),
    "fuze_ascii.ply": ("area", 0.04472),
}
COLORS = {
    **dict.fromkeys(["ncoff.off", "alpha_opaque.gltf", "diffuse_red.ply"], [1, 0, 0]),
    **dict.fromkeys(["wrap_clamp.gltf", "mtl_scale.obj"], [0, 0, 1]),
    "grey16.gltf": [0.25] * 3,
    "product.gltf": [0.032] * 3,
    "shapenet/models/model_normalized.obj": [1, 0, 0],
}


@pytest.mark.parametrize("name", SHAPES)
def test_shapes(shared, name):
    if name.startswith("duck_"):
        pytest.importorskip("DracoPy" if "draco" in name else "meshopt")
    measure, wanted = SHAPES[name]
    assert getattr(wv.load_mesh(shared / "inputs" / name).inspect(), measure) == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize("name", COLORS)
def test_colours(shared, name):
    mesh = wv.load_mesh(shared / "inputs" / name, asset_root=shared / "inputs")
    colors = wv.remesh(mesh, 6, keep_colors=True).attributes["color"].numpy()
    assert colors.mean(axis=0) == pytest.approx([*COLORS[name], 1], abs=0.002)
