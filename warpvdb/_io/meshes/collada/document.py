"""A COLLADA file's elements by their ids.

pycollada's own loader is not used: it loads every library at once, in float32, and loses a whole geometry to a material
that it does not know. Its classes load the primitives and skins that the scene uses.
"""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import collada
import numpy as np
from collada.common import DaeUnsupportedError
from collada.source import FloatSource, Source

from warpvdb._errors import InputError
from warpvdb._io.meshes.side_files import SideFiles, broken_reference
from warpvdb._io.text import without_padding
from warpvdb._limits import TEXT_MEMORY_RATIO
from warpvdb._runtime.host_memory import require_host_memory


class Document:
    def __init__(self, content: bytes, side: SideFiles) -> None:
        require_host_memory(TEXT_MEMORY_RATIO * len(content), "reading this much text")
        try:
            self.root = ElementTree.fromstring(without_padding(content).lstrip(b" \t\r\n"))
        except ElementTree.ParseError as error:
            raise InputError(f"it is not a COLLADA file, or is damaged or cut short ({error})") from None
        self.side = side
        self.notes: list[str] = []
        self._by_id: dict[tuple[str, str], Element] = {}
        for element in self.root.iter():
            element.tag = element.tag.rpartition("}")[2]  # each version of the format has a namespace of its own
            if name := element.get("id"):
                self._by_id.setdefault((element.tag, name), element)
        if self.root.tag != "COLLADA":
            raise InputError("it is not a COLLADA file")
        self.loader = collada.Collada(ignore=[DaeUnsupportedError])
        self.loader.tag = str

    def find(self, tag: str, url: str | None) -> Element | None:
        return self._by_id.get((tag, (url or "").strip().removeprefix("#")))

    def target(self, tag: str, url: str | None) -> Element | None:
        """The same, with a note if there is none."""
        if (found := self.find(tag, url)) is None:
            self.side.leave_out(tag, url or "", "it is not in this file")
        return found

    def shape(self, tag: str, url: str | None) -> Element:
        """The same for a node, a geometry or a controller, which the model cannot do without."""
        if (found := self.find(tag, url)) is None:
            raise broken_reference(url or "", "it is not in this file; export the scene as one file")
        return found

    def sources(self, owner: Element) -> dict[str, Source]:
        found = {}
        for each in owner.iterfind("source"):
            name, accessor = each.get("id", ""), each.find("technique_common/accessor")
            if each.find("Name_array") is not None or each.find("IDREF_array") is not None:
                found[name] = Source.load(self.loader, {}, each)
            elif accessor is not None:
                array = each.find("float_array")
                values = numbers(self.find("float_array", accessor.get("source")) if array is None else array)
                stride, start = int(accessor.get("stride", 1)), int(accessor.get("offset", 0))
                if stride > max(len(values), 16):
                    raise InputError(f"the source {name[:80]!r} has fewer numbers than its stride")
                rows = values[start:][: (len(values) - start) // stride * stride].reshape(-1, stride)
                named = [k for k, param in enumerate(accessor.iterfind("param")) if param.get("name")]
                rows = rows[:, named] if 1 < len(named) < stride and named[-1] < stride else rows
                found[name] = FloatSource(name, rows, ("WEIGHT",) * rows.shape[1], each)
        return found


def numbers(element: Element | None) -> np.ndarray:
    text = "" if element is None else element.text or ""
    return np.array(text.replace(",", ".").split(), np.float64)  # some exporters follow their user's decimal comma
