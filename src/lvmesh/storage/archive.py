"""A record as a zip archive of one JSON document and compressed arrays. Nothing is pickled."""

import hashlib
import json
import zipfile
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from isal import isal_zlib

from lvmesh.arrays import Voxels
from lvmesh.outputs.file_names import FORMAT
from lvmesh.storage.migrations import upgrade_archive

JSON_MEMBER = "values.json"
COMPRESSION_LEVEL = 1
CHUNK_BYTES = 1 << 22
DIGEST_LENGTH = 16


class Archive:
    """An encoded value: records, arrays and JSON types in any nesting."""

    def __init__(self, value: object) -> None:
        self._arrays: dict[str, Voxels] = {}
        tree = msgspec.to_builtins(value, enc_hook=self._add_array)
        self._json = json.dumps({"format": FORMAT, "root": tree}, separators=(",", ":")).encode()
        self.digest = _hash_json(self._json)
        """Covers the arrays too, because their member names hold their CRCs."""

    def compress(self) -> bytes:
        """Return the content of the archive's file."""
        with zipfile.ZipFile(content := BytesIO(), "w") as archive:
            archive.writestr(zipfile.ZipInfo(JSON_MEMBER), self._json, zipfile.ZIP_DEFLATED)
            for name, array in self._arrays.items():
                with archive.open(zipfile.ZipInfo(name), "w") as member:
                    member.writelines(_compress_array(array))
        return content.getvalue()

    def _add_array(self, array: Voxels) -> dict[str, Any]:
        """Return the JSON reference to `array`. A broadcast scalar is stored as its value."""
        layout = {"dtype": array.dtype.str, "shape": array.shape}
        if array.size > 1 and not any(array.strides):
            return {"$array": None, "value": array.flat[0].item(), **layout}
        crc = 0
        for chunk in _iterate_chunks(array):
            crc = isal_zlib.crc32(chunk.data, crc)
        name = f"{crc:08x}-{array.size}x{array.itemsize}"
        self._arrays[name] = array
        return {"$array": name, **layout}


def read_archive[T](path: Path, record_type: type[T]) -> T:
    """Read an archive of any format as a `record_type`. The stem of `path` must end in its digest."""
    with zipfile.ZipFile(BytesIO(path.read_bytes())) as archive:
        content = archive.read(JSON_MEMBER)
        if not path.stem.endswith(digest := _hash_json(content)):
            raise ValueError(f"{path.name} has the digest {digest}")
        tree = upgrade_archive(json.loads(content))
        return msgspec.convert(
            tree, record_type, str_keys=True, dec_hook=lambda _, item: _read_array(archive, item)
        )


def _hash_json(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def _iterate_chunks(array: Voxels) -> Iterator[Voxels]:
    """Yield the bytes of `array` in C order, about `CHUNK_BYTES` at a time, to avoid a full copy."""
    for chunk in np.array_split(np.atleast_1d(array), 1 + array.nbytes // CHUNK_BYTES):
        yield np.ascontiguousarray(chunk).reshape(-1).view(np.uint8)


def _compress_array(array: Voxels) -> Iterator[bytes]:
    """Deflate `array` after a byte shuffle, which compresses better and faster than interleaved bytes."""
    compressor = isal_zlib.compressobj(COMPRESSION_LEVEL)
    for byte_index in range(array.itemsize):
        for chunk in _iterate_chunks(array):
            yield compressor.compress(np.ascontiguousarray(chunk[byte_index :: array.itemsize]).data)
    yield compressor.flush()


def _read_array(archive: zipfile.ZipFile, reference: dict[str, Any]) -> Voxels:
    dtype = np.dtype(reference["dtype"])
    if reference["$array"] is None:
        return np.broadcast_to(np.array(reference["value"], dtype), reference["shape"])
    shuffled = np.frombuffer(isal_zlib.decompress(archive.read(reference["$array"])), np.uint8)
    values: Voxels = np.stack(list(shuffled.reshape(dtype.itemsize, -1)), axis=1).reshape(-1).view(dtype)
    return values.reshape(reference["shape"])
