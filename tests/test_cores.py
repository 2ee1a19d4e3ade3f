"""The limit on BLAS threads."""

from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info, threadpool_limits

from lvmesh.cores import limit_blas_threads


def get_blas_thread_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def get_limited_thread_counts():
    with limit_blas_threads():
        return get_blas_thread_counts()


def test_only_the_main_thread_limits_blas_and_it_restores_the_limit():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        initial_counts = get_blas_thread_counts()
        assert get_limited_thread_counts() == {1 for _ in initial_counts}
        assert get_blas_thread_counts() == initial_counts
        assert pool.submit(get_limited_thread_counts).result() == initial_counts
