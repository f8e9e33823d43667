"""The HTML report of a folder run. Users' text goes in as JSON, and the page's script sets it as text."""

import base64
import heapq
import json
import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from warpvdb._io.atomic import whole_file
from warpvdb._jobs.manifest import Record, read_records
from warpvdb._jobs.seals import is_remnant

_PAGE = Path(__file__).with_name("report.html")
_RANKS = {"failed": 0, "doubtful": 1, "ok": 2}
_MOST_ROWS = 100_000
_MOST_EMBEDDED = 1000  # rows whose pictures are inside the page, so that a small report can be sent alone


def write_report(
    path: Path, title: str, options: dict[str, Any], manifest: Path, thumbnails: Callable[[str], Path]
) -> None:
    counts: Counter[str] = Counter()

    def rows() -> Iterator[Record]:
        for record in read_records(manifest):
            row = _row(record)
            counts[row["status"]] += 1
            yield row

    shown = heapq.nsmallest(_MOST_ROWS, rows(), key=lambda row: (_RANKS.get(row["status"], 0), row["input"]))
    for number, row in enumerate(shown):
        for side in row.pop("thumbnails"):
            picture = Path(f"{thumbnails(row['input'])}-{side}.jpg")
            with suppress(OSError, ValueError):
                if number < _MOST_EMBEDDED:
                    row[side] = "data:image/jpeg;base64," + base64.b64encode(picture.read_bytes()).decode()
                else:
                    row[side] = quote(os.fsencode(Path(os.path.relpath(picture, path.parent)).as_posix()))
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    data: dict[str, object] = {"title": title, "options": given, "ranks": _RANKS, "rows": shown}
    data |= {status: counts[status] for status in _RANKS}
    page = _PAGE.read_text(encoding="utf-8")
    with whole_file(path) as file:
        file.write(page.replace("@DATA@", json.dumps(data).replace("<", "\\u003c")).encode())


def is_report(path: Path) -> bool:
    """Whether a file is an earlier report, or what a crash left of one."""
    if not path.is_file():
        return False
    content = path.read_bytes()
    return b'"ranks": {"failed": 0' in content or is_remnant(path, _PAGE)


def _row(record: Record) -> Record:
    warnings = record.get("warnings", ())
    lines = [*warnings, *record.get("notes", ()), *record.get("repairs", ())]
    if "error_share" in record:
        lines.append("Convex parts: {parts:,}. Error: {error:.3g}, or {error_share:.2%} of the size.".format(**record))
    return {
        "input": record["input"],
        "status": "doubtful" if warnings else record["status"],
        "size_in": record.get("input_faces", record.get("input_voxels", record.get("input_points"))),
        "size_out": record.get("faces", record.get("voxels", record.get("samples"))),
        "seconds": record.get("seconds"),
        "details": record.get("cause") or "\n".join(lines),
        "thumbnails": record.get("thumbnails", ()),
    }
