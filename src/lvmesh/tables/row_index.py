"""An index of the rows in the tables on disk, so that a refresh encodes only the studies that changed."""

import hashlib
import marshal
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import msgspec
from isal.isal_zlib import crc32

from lvmesh.atomic import write_atomically
from lvmesh.outputs.table import Sheet, encode_with_bom, format_csv
from lvmesh.storage.locking import create_staging_directory
from lvmesh.tables.files import STATE_DIRECTORY, WORKBOOK
from lvmesh.tables.reading import Cohort
from lvmesh.tables.rows import Row
from lvmesh.tables.workbook import encode_xlsx
from lvmesh.version import __version__

_INDEX_PATH = f"{STATE_DIRECTORY}/index.json"


class _Index(msgspec.Struct):
    digests: list[str] = []
    """By row, of everything that the tables hold of its study."""
    checksums: dict[str, int] = {}
    """By table, the CRC-32 of the content that this index describes."""
    offsets: dict[str, list[int]] = {}
    """By CSV table, the byte offset of each study's lines, and of the end."""


class IncrementalEncoder:
    """Its output equals that of encoding every row. The caller holds the cohort's lock."""

    def __init__(self, directory: Path, file_names: Mapping[str, str], cohort: Cohort) -> None:
        """`file_names` gives the file in `directory` that each table was last written to."""
        self._directory, self._file_names, self._rows = directory, file_names, cohort.rows
        self._old, self._new = _Index(), _Index(_compute_digests(cohort))
        with suppress(OSError, msgspec.DecodeError):
            self._old = msgspec.json.decode((directory / _INDEX_PATH).read_bytes(), type=_Index)
        pairs = enumerate(zip(self._old.digests, self._new.digests, strict=False))
        self._unchanged_indices = {index for index, (old, new) in pairs if old == new}

    def encode_csv(self, name: str, columns: Sequence[str], format_study: Callable[[Row], str]) -> bytes:
        """Return the table `name`, in which `format_study` gives the lines of each row of the cohort."""
        previous, unchanged_indices = self._read_previous(name)
        view, offsets = memoryview(previous), self._old.offsets.get(name, [])
        blocks: list[bytes | memoryview] = [encode_with_bom(format_csv([columns]))]
        blocks += [
            view[offsets[index] : offsets[index + 1]]
            if index in unchanged_indices
            else format_study(row).encode(errors="replace")
            for index, row in enumerate(self._rows)
        ]
        self._new.offsets[name] = list(accumulate(map(len, blocks)))
        return self._record_checksum(name, b"".join(blocks))

    def encode_workbook(self, sheets: Sequence[Sheet]) -> bytes:
        """The first of `sheets` has the rows of the cohort."""
        with create_staging_directory(self._directory / STATE_DIRECTORY) as staging_directory:
            content = encode_xlsx(sheets, staging_directory, *self._read_previous(WORKBOOK))
        return self._record_checksum(WORKBOOK, content)

    def write_index(self) -> None:
        write_atomically(self._directory / _INDEX_PATH, msgspec.json.encode(self._new))

    def _read_previous(self, name: str) -> tuple[bytes, set[int]]:
        """Return the table `name` and its reusable rows: none, unless the index describes that content."""
        with suppress(OSError, KeyError):
            content = (self._directory / self._file_names[name]).read_bytes()
            if crc32(content) == self._old.checksums[name]:
                return content, self._unchanged_indices
        return b"", set()

    def _record_checksum(self, name: str, content: bytes) -> bytes:
        self._new.checksums[name] = crc32(content)
        return content


def _compute_digests(cohort: Cohort) -> list[str]:
    # Up to version 2, marshal's output depends on values and types alone, not on object identity.
    shared = hashlib.sha256(marshal.dumps([__version__, cohort.keep, *map(list, cohort.rows[:1])], 2))
    digests = []
    for row in cohort.rows:
        listing, digest = cohort.listings.get(row["study"]), shared.copy()
        digest.update(marshal.dumps([*row.values(), listing and (listing.segments, listing.curves)], 2))
        digests.append(digest.hexdigest()[:32])
    return digests
