import threading

import pytest
from threadpoolctl import threadpool_info

from bksvd_cli.errors import UsageError
from bksvd_cli.parallel import CHUNKS_AHEAD, cpu_quota, ordered_map, thread_count, threads


def test_results_keep_their_order_and_chunks_really_overlap():
    together = threading.Barrier(3, timeout=30)
    with threads(3):
        results = list(ordered_map(lambda item: (together.wait(), item)[1], range(12)))
    assert results == list(range(12))


def test_only_a_few_chunks_are_started_ahead():
    items = iter(range(1000))
    with threads(2):
        assert next(ordered_map(abs, items)) == 0
    assert next(items) == 2 * CHUNKS_AHEAD + 1


def test_inside_a_chunk_there_is_one_thread_for_us_and_for_blas():
    with threads(2):
        assert list(ordered_map(lambda _: thread_count(), range(2))) == [1, 1]
        assert all(
            pool["num_threads"] == 1 for pool in threadpool_info() if "numpy" in pool["filepath"]
        )


def test_no_jobs_is_a_usage_error():
    with pytest.raises(UsageError, match="--jobs"), threads(0):
        pass


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, None),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu.max": "150000 100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_container_quotas(tmp_path, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == expected
