"""The number of usable CPU cores, and the limit on BLAS threads."""

import os
import threading
from contextlib import AbstractContextManager, nullcontext

from threadpoolctl import threadpool_limits


def count_available_cores() -> int:
    """Return the size of the process's CPU affinity mask, which SLURM or taskset can restrict."""
    return os.process_cpu_count() or 1


def limit_blas_threads() -> AbstractContextManager[object]:
    """Limit BLAS to one thread. The matrices are small, so more would only compete with lvmesh's threads.

    The limit is global. Only the main thread sets it, since overlapping contexts would never restore it.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    return threadpool_limits(1, "blas") if is_main_thread else nullcontext()
