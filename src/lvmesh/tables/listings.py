"""The table data of each result directory, cached until one of its files changes."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import msgspec

from lvmesh.atomic import write_atomically
from lvmesh.errors import InputError, LvmeshError
from lvmesh.outputs.file_names import MEASUREMENTS, REPORT, THUMBNAIL
from lvmesh.outputs.table import format_csv
from lvmesh.storage.summary import BACKUP, Summary, read_json, read_summary
from lvmesh.tables.curves import encode_curves
from lvmesh.tables.files import STATE_DIRECTORY
from lvmesh.tables.rows import COLUMNS, SEGMENT_COLUMNS, build_failed_row, build_row, build_segment_values
from lvmesh.version import __version__

PENDING_EDIT_MESSAGE = "The labels were edited after these numbers were measured: run `lvmesh fit` on them."
UNREADABLE_MESSAGE = f"Its {MEASUREMENTS} is damaged, or from a newer lvmesh."
HASH_LENGTH = 16
MAX_UNCACHED_FRACTION = 0.002
"""Reading this fraction of the results again takes less time than rewriting a large cohort's cache."""
_METADATA_KINDS = ("BodySize", "Demographics", "SignOff")
_CACHE_PATH = f"{STATE_DIRECTORY}/rows.json"


@dataclass(frozen=True)
class Listing:
    """The data that the tables need from one result directory."""

    stamp: str
    """Sizes, modification times and inodes of its files when they were read."""
    values: list[Any]
    """In the order of `COLUMNS`."""
    segments: str = ""
    """Rows of `SEGMENT_COLUMNS` as CSV text, which is fast both to load and to join into `segments.csv`."""
    curves: str = ""
    """As `encode_curves` gives them."""
    has_contour_corrections: bool = False
    """Unlike the column `corrected`, it ignores `_METADATA_KINDS` and supplied labels."""
    document_hash: str = ""
    input_hash: str = ""
    """Hash of the files that contained the images."""
    image_identity: str = ""
    """Hash of the grey values."""
    fingerprint: str = ""
    """Hash of all files of the input."""
    label_files: str = ""
    """Relative paths of the editable label files, one a line."""
    has_report: bool = False
    has_thumbnail: bool = False


_CACHE_KEY = [__version__, *COLUMNS, *SEGMENT_COLUMNS, *(field.name for field in fields(Listing))]


def read_listings(directory: Path) -> dict[str, Listing]:
    """Return the listings by name. The cache needs no lock, because every stamp is verified on reading."""
    try:
        names = [name for name in os.listdir(directory) if name != STATE_DIRECTORY]  # noqa: PTH208
    except OSError as error:
        raise InputError(f"Cannot read the cohort {directory}: {error.strerror}.") from error
    cache = _read_cache(directory)
    listings = {}
    for name in names:
        cached = cache.get(name)
        if cached and cached.stamp == _compute_stamp(
            f"{directory}/{name}", [MEASUREMENTS, BACKUP, *cached.label_files.splitlines()]
        ):
            listings[name] = cached
        elif listing := read_listing(directory / name):
            listings[name] = listing
    changed_count = sum(
        listing != cache.get(name) for name, listing in listings.items() if listing is not cache.get(name)
    )
    if changed_count > MAX_UNCACHED_FRACTION * len(listings) or cache.keys() - listings.keys():
        stored = {name: list(vars(listing).values()) for name, listing in listings.items()}
        # There is no cache in a read-only cohort or a plain directory, or if a name is not valid Unicode.
        with suppress(OSError, UnicodeEncodeError):
            write_atomically(directory / _CACHE_PATH, msgspec.json.encode([_CACHE_KEY, stored]))
    return listings


def read_listing(directory: Path) -> Listing | None:
    """Return None if `directory` holds no result, and a failed row if its result cannot be read."""
    # Each stamp is taken before its file is read, so that a concurrent save invalidates the listing.
    stamp = _compute_stamp(str(directory), [MEASUREMENTS, BACKUP])
    with suppress(LvmeshError, OSError, ValueError, KeyError, TypeError, AttributeError):
        if summary := read_summary(directory):
            return _build_listing(summary, stamp + _compute_stamp(str(directory), summary.label_file_names))
        # Valid JSON without lvmesh's keys belongs to another program.
        if not (directory / MEASUREMENTS).exists() or read_json(directory / MEASUREMENTS):
            return None
    return Listing("", list(build_failed_row(directory.name, UNREADABLE_MESSAGE).values()))


def _build_listing(summary: Summary, stamp: str) -> Listing:
    directory, source = summary.directory, summary.document["input"]
    row = build_row(summary.document, directory.name)
    if summary.has_pending_edit():
        row |= {"status": "review", "reasons": f"{PENDING_EDIT_MESSAGE} {row['reasons'] or ''}".strip()}
    content = (directory / (BACKUP if summary.is_from_backup else MEASUREMENTS)).read_bytes()
    return Listing(
        stamp,
        list(row.values()),
        format_csv(build_segment_values(summary.document)),
        encode_curves(summary.document),
        bool(summary.document.get("corrected_frames"))
        or any(item["kind"] not in _METADATA_KINDS for item in summary.document["corrections"]),
        document_hash=hashlib.sha256(content).hexdigest()[:HASH_LENGTH],
        input_hash=source["sha256"][:HASH_LENGTH],
        image_identity=source.get("identity", source["sha256"])[:HASH_LENGTH],
        fingerprint=(summary.batch or {}).get("input", source["sha256"]),
        label_files="\n".join(summary.label_file_names),
        has_report=(directory / REPORT).is_file(),
        has_thumbnail=(directory / THUMBNAIL).is_file(),
    )


def _compute_stamp(directory: str, names: Iterable[str]) -> str:
    """Encode the status of the files `names`. Paths are strings for speed: this runs for every study."""
    stamp = ""
    for name in names:
        try:
            status = os.stat(f"{directory}/{name}")  # noqa: PTH116
            stamp += f"{status.st_mtime_ns:x}.{status.st_size:x}.{status.st_ino:x} "
        except OSError:
            stamp += "absent "
    return stamp


def _read_cache(directory: Path) -> dict[str, Listing]:
    with suppress(OSError, ValueError, TypeError, AttributeError):
        key, stored = msgspec.json.decode((directory / _CACHE_PATH).read_bytes())
        if key == _CACHE_KEY:
            return {name: Listing(*values) for name, values in stored.items()}
    return {}
