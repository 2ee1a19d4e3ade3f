"""The `lvmesh` command: argument parsing and terminal output only.

Commands import what they need when they run, so that `--help` is instant.
"""

import gc
import io
import os
import sys

from lvmesh.errors import format_error


def main() -> None:
    # As `limit_blas_threads`, but this also saves starting the BLAS threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports create many long-lived objects. Scanning them for cycles, now and at exit, frees nothing.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    from lvmesh.cli.app import app

    try:
        app(prog_name="lvmesh")
    except Exception as error:
        if os.environ.get("LVMESH_DEBUG"):
            raise
        sys.exit(f"lvmesh: {format_error(error)}")
    finally:
        gc.freeze()
