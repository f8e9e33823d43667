"""Notebook display for every class that can draw itself."""

import base64
import html
import io
from typing import TYPE_CHECKING, Any

_SIZE = 320


class Shown:
    """Shows `preview()` above `repr()` in a notebook."""

    __slots__ = ()

    if TYPE_CHECKING:

        def preview(self, path: Any = None, size: int = 512) -> Any: ...

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.preview(size=_SIZE).save(buffer, "PNG")
        return buffer.getvalue()

    def _repr_html_(self) -> str:
        picture = base64.b64encode(self._repr_png_()).decode()
        return f'<div><img src="data:image/png;base64,{picture}" alt=""><pre>{html.escape(repr(self))}</pre></div>'
