"""Writes reference.md from the public docstrings: `python docs/make_reference.py`."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import warpvdb

OPERATORS = {"__call__", "__len__", "__getitem__", "__contains__", "__or__", "__and__", "__sub__"}
MESH_LIKE = (
    "The type of an argument that takes a mesh: a `Mesh`, a path, a `trimesh.Trimesh` or `Scene`, a `wp.Mesh`, "
    "or a `(vertices, faces)` tuple."
)


def signature(function: Any) -> str:
    plain = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return str(inspect.Signature(plain))


def prose(thing: Any) -> str:
    """A docstring as Markdown, with its "Args:" as a list."""
    text, _, arguments = inspect.cleandoc(thing.__doc__ or "").replace("Attributes:", "Args:").partition("Args:\n")
    return text + re.sub(r"^    (\w[\w, ]*):", r"- `\1`:", arguments, flags=re.MULTILINE).replace("\n      ", "\n")


def source(kind: type) -> str:
    """A public class gives `warpvdb` as its module, where `inspect` would look for it in vain."""
    text = inspect.getsource(import_module(f"warpvdb.{warpvdb._HOMES[kind.__name__]}"))
    return text[re.search(rf"^class {kind.__name__}\b", text, re.MULTILINE).start() :]


def members(kind: type) -> Iterator[str]:
    for name in getattr(kind, "__annotations__", ()):
        if not name.startswith("_"):
            told = re.search(rf'\n    {name}: .*\n    """(.*)"""', source(kind))
            if told or "Attributes:" not in (kind.__doc__ or ""):  # else the signature and the list have it
                yield f"**`.{name}`** {told[1] if told else ''}"
    for name, member in vars(kind).items():
        if name.startswith("_") and name not in OPERATORS:
            continue
        if isinstance(member, property | cached_property):
            yield f"**`.{name}`** {prose(member)}"
        elif inspect.isfunction(function := getattr(member, "__func__", member)):
            owner = kind.__name__ if isinstance(member, classmethod) else ""
            yield f"**`{owner}.{name}{signature(function)}`**\n\n{prose(function)}"


def describe(name: str, thing: Any) -> Iterator[str]:
    yield f"## {name}"
    if name == "wv.MeshLike":
        yield MESH_LIKE
        return
    if not inspect.isclass(thing):
        function = getattr(thing, "func", thing)  # a wp.func wraps one
        if inspect.isfunction(function):
            yield from (f"**`{name}{signature(function)}`**", prose(function))
        else:
            yield prose(getattr(thing, "cls", thing))
        return
    # Users do not call the constructors of Grid, which takes `*_`, of Result or of Inspection.
    if "__init__" in vars(thing) and not re.search(r"\*_|^\((voxels|closed)", arguments := signature(thing.__init__)):
        yield f"**`{name}{arguments}`**"
    yield prose(thing)
    yield from members(thing)


def reference() -> str:
    parts = ["# Reference", "Every public name, from its docstring. `wv` is `warpvdb`."]
    for name in sorted(warpvdb.__all__, key=lambda name: (name.islower(), name)):
        parts += describe(f"wv.{name}", getattr(warpvdb, name))
    for path in sorted(Path(warpvdb.__file__).parent.glob("[a-z]*.py")):
        module = import_module(f"warpvdb.{path.stem}")
        for name in module.__all__:
            parts += describe(f"{module.__name__}.{name}", getattr(module, name))
    return "\n\n".join(part.strip() for part in parts if part.strip()) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), encoding="utf-8")
