"""Damaged files load, or fail with one of our errors on one line."""

import importlib.util
import io
import re
import struct
import tracemalloc
import zipfile

import numpy as np
import pytest
from shapes import field_of, scattered, sphere

import warpvdb as wv
from warpvdb._io.volumes import numpy_files

FORMS = [(".nvdb", "none"), (".nvdb", "zip"), (".vdb", "none"), (".vdb", "zip"), (".npz", "none"), (".npz", "zip")]
FORMS += [(".npy", None), (".binvox", None)]
FORMS += [(".nvdb", "blosc"), (".vdb", "blosc")] * bool(importlib.util.find_spec("blosc"))
SUFFIXES = sorted({suffix for suffix, _ in FORMS})
EXTREMES = [b"\xff" * 4, b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"\0" * 8, b"\xff" * 7 + b"\x7f", b"\0\0\0\0\0\0\xf0\x7f"]


def originals(path, compression):
    ball = field_of(sphere(0.3, (0.6, 0.6, 0.6)), 0.1, band=2)
    vectors = scattered(0, (3,), 20).clip(0, 9)
    for item in [ball.grid] if path.suffix == ".binvox" else [ball, ball.grid, vectors]:
        item.save(path, compression=compression)
        yield path.read_bytes()


def damaged(content, rng):
    """Most of a tree is empty tables, so changes aim near the bytes that differ from those a word before."""
    raw, changed = np.frombuffer(content, np.uint8), bytearray(content)
    telling = np.flatnonzero(raw[8:] != raw[:-8])
    for _ in range(rng.integers(1, 4)):
        at = int(rng.choice(telling[: rng.choice([60, 400, len(telling)])])) + int(rng.integers(0, 9))
        patch = EXTREMES[rng.integers(len(EXTREMES))] if rng.random() < 0.4 else rng.bytes(1)
        changed[at : at + len(patch)] = patch
    return bytes(changed)


def with_damaged_member(content, rng):
    """A checksum guards each array, so damage must go in before it is worked out."""
    made = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(made, "w") as new:
        victim = rng.choice(old.namelist())
        for name in old.namelist():
            new.writestr(name, damaged(old.read(name), rng) if name == victim else old.read(name))
    return made.getvalue()


def refusal(path, content):
    path.write_bytes(content)
    try:
        wv.load(path)
    except wv.Error as error:
        assert "\n" not in str(error) and path.name in str(error)
        return str(error)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("suffix", "compression"), FORMS)
def test_damage(tmp_path, suffix, compression, rounds=60, seed=0):
    path, rng = tmp_path / f"a{suffix}", np.random.default_rng(seed)
    for content in originals(path, compression):
        for length in [0, 5, len(content) - 1, *rng.integers(len(content), size=10)]:
            assert refusal(path, content[:length])
        harm = with_damaged_member if (suffix, compression) == (".npz", "none") else damaged
        assert sum(bool(refusal(path, harm(content, rng))) for _ in range(rounds)) > 0


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_foreign_files(tmp_path, suffix):
    for other in set(SUFFIXES) - {suffix}:
        assert "not a" in refusal(tmp_path / f"a{suffix}", next(originals(tmp_path / f"b{other}", None)))
    assert "git lfs pull" in refusal(tmp_path / f"a{suffix}", b"version https://git-lfs.github.com/spec/v1\n")


def test_claims_of_huge_sizes_and_pickles(tmp_path):
    np.save(path := tmp_path / "a.npy", np.zeros((2, 2, 2)))
    assert "cut short" in refusal(
        path, path.read_bytes().replace(b"(2, 2, 2), }" + b" " * 12, b"(99999, 99999, 99999), }")
    )
    np.save(path, np.array([[[print]]]), allow_pickle=True)
    assert "not one of numbers" in refusal(path, path.read_bytes())
    assert "damaged" in refusal(tmp_path / "a.binvox", b"#binvox 1\ndim 99999 99999 99999\ndata\n\1\xff")
    content = next(originals(path := tmp_path / "a.nvdb", "zip"))
    assert "limit" in refusal(path, content[:16] + struct.pack("<Q", 2**50) + content[24:])
    np.savez(path := tmp_path / "a.npz", warpvdb_version=2)
    assert re.search("version 2.*upgrade", refusal(path, path.read_bytes()))


def test_npz_arrays_are_judged_before_they_are_unpacked(tmp_path, monkeypatch):
    scattered(0).save(path := tmp_path / "a.npz")
    arrays = dict(np.load(path))
    for name in ("warpvdb_version", "leaf_corners", "voxel_size", "values"):
        np.savez_compressed(path, **{**arrays, name: np.zeros((1 << 20, 3), arrays[name].dtype)})
        tracemalloc.start()
        message, peak = refusal(path, path.read_bytes()), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert "does not fit" in message and peak < 1 << 21
    monkeypatch.setattr(numpy_files, "MAX_FILE_BYTES", 1 << 20)
    with pytest.raises(wv.LimitError, match="unpacks to"):
        wv.load(path)
