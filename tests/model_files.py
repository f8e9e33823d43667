"""Small model files, as other programs write them."""

import io
import zipfile

import numpy as np
from PIL import Image

CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T.astype(np.float32)
QUADS = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
FACES = QUADS[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def png(color):
    file = io.BytesIO()
    Image.new("RGB", (2, 2), color).save(file, "png")
    return file.getvalue()


def listed(values, between=" "):
    return between.join(map(str, np.ravel(values).tolist()))


def fbx():
    """A cube in centimetres: once as it is, once mirrored and twice as wide, and once below a hidden node."""
    return f"""; FBX 7.4.0 project file
FBXHeaderExtension: {{ FBXVersion: 7400
}}
GlobalSettings: {{ Properties70: {{ P: "UnitScaleFactor", "double", "Number", "",1
}} }}
Objects: {{
Geometry: 1, "Geometry::", "Mesh" {{
Vertices: *24 {{ a: {listed(100 * CORNERS, ",")} }}
PolygonVertexIndex: *24 {{ a: {listed(np.c_[QUADS[:, :3], ~QUADS[:, 3]], ",")} }}
LayerElementColor: 0 {{
MappingInformationType: "ByPolygon"
ReferenceInformationType: "Direct"
Colors: *24 {{ a: {listed([[1, 0, 0, 1]] + [[0, 0, 1, 1]] * 5, ",")} }}
}}
}}
Model: 2, "Model::a", "Mesh" {{ }}
Model: 3, "Model::b", "Mesh" {{ Properties70: {{ P: "Lcl Scaling", "Lcl Scaling", "", "A",-2,1,1
}} }}
Model: 4, "Model::c", "Null" {{ Properties70: {{ P: "Visibility", "Visibility", "", "A",0
}} }}
Model: 5, "Model::d", "Mesh" {{ }}
Material: 6, "Material::paint", "" {{ ShadingModel: "lambert"
}}
Texture: 7, "Texture::t", "" {{ RelativeFilename: "C:\\art\\green.png"
}}
}}
Connections: {{
{chr(10).join(f'C: "OO",{a},{b}' for a, b in [(2, 0), (3, 0), (4, 0), (5, 4), (1, 2), (1, 3), (1, 5), (6, 2)])}
C: "OP",7,6, "DiffuseColor"
}}
"""


def dae(nodes, library=""):
    return f"""<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema"><asset><unit meter="0.5"/></asset>
<library_geometries><geometry id="cube"><mesh><!-- a comment -->
<source id="p"><float_array>{listed(2 * CORNERS)}</float_array><technique_common><accessor stride="3"/>
</technique_common></source><vertices id="v"><input semantic="POSITION" source="#p"/></vertices>
<polylist material="m"><input semantic="VERTEX" source="#v" offset="0"/><vcount>4 4 4 4 4 4</vcount>
<p>{listed(QUADS)}</p></polylist></mesh></geometry></library_geometries>{library}
<library_visual_scenes><visual_scene id="s">{nodes}</visual_scene></library_visual_scenes></COLLADA>"""


CORE = "http://schemas.microsoft.com/3dmanufacturing"


def cube_3mf(faces=FACES, corners=CORNERS):
    vertices = "".join('<vertex x="{}" y="{}" z="{}"/>'.format(*row) for row in corners)
    triangles = "".join('<triangle v1="{}" v2="{}" v3="{}"/>'.format(*row) for row in faces)
    return f"<mesh><vertices>{vertices}</vertices><triangles>{triangles}</triangles></mesh>"


def three_mf(resources, build='<item objectid="1"/>', other=None, members=(), unit="centimeter"):
    def model(resources, build):
        return (
            f'<model unit="{unit}" xmlns="{CORE}/core/2015/02" xmlns:p="{CORE}/production/2015/06">'
            f"<resources>{resources}</resources><build>{build}</build></model>"
        )

    def relation(target):
        return (
            '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
            f'<Relationship Target="{target}" Id="r" Type="{CORE}/2013/01/3dmodel"/></Relationships>'
        )

    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(
            "[Content_Types].xml",
            '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">'
            '<Default Extension = "rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
            '<Default Extension="model" ContentType="application/vnd.ms-package.3dmanufacturing-3dmodel+xml"/></Types>',
        )
        archive.writestr("_rels/.rels", relation("/3D/3dmodel.model"))
        archive.writestr("3D/3dmodel.model", model(resources, build))
        if other:
            archive.writestr("3D/_rels/3dmodel.model.rels", relation("/3D/Objects/a.model"))
            archive.writestr("3D/Objects/a.model", model(other, ""))
        for name, content in members:
            archive.writestr(name, content)
    return file.getvalue()


def usda(body, settings=""):
    return f"#usda 1.0\n(\n{settings}\n)\n{body}\n"


def usd_box(name, sides, more=""):
    points = list(map(tuple, (CORNERS * sides).tolist()))
    return f"""def Mesh "{name}" {{
    int[] faceVertexCounts = {[4] * 6}
    int[] faceVertexIndices = {QUADS.ravel().tolist()}
    point3f[] points = {points}
    {more}
}}"""
