import itertools
import threading
import time

import pytest
from threadpoolctl import threadpool_info

from bksvd_cli.errors import UsageError
from bksvd_cli.parallel import CHUNKS_AHEAD, cpu_quota, free_threads, ordered_map, threads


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


def test_a_map_inside_a_chunk_gets_the_threads_that_are_free():
    together = threading.Barrier(4, timeout=30)

    def tile(number):
        return list(ordered_map(lambda band: (together.wait(), number + band)[1], range(2)))

    with threads(4):
        assert free_threads() == 4
        assert list(ordered_map(tile, [0, 10])) == [[0, 1], [10, 11]]


def test_no_more_threads_work_than_were_asked_for():
    def tile(_):
        return set(ordered_map(lambda _: (time.sleep(0.001), threading.get_ident())[1], range(9)))

    before = threading.active_count()
    with threads(3):
        assert len(set.union(*ordered_map(tile, range(7)))) <= 3
    assert threading.active_count() == before


def test_an_error_comes_in_its_turn_from_any_depth():
    def tile(number):
        return sum(ordered_map(lambda band: 12 // (number + band), range(2)))

    with threads(3):
        answers = ordered_map(tile, [1, 2, -1, 3])
        assert [next(answers), next(answers)] == [18, 10]
        with pytest.raises(ZeroDivisionError):
            next(answers)


def test_leaving_the_pool_stops_the_chunks_that_are_running():
    begun = threading.Event()

    def tile(number):
        if number:
            begun.set()
            sum(ordered_map(abs, itertools.count()))  # Ends only if it is cancelled.
        return begun.wait(30)

    with threads(2):
        assert next(ordered_map(tile, range(2)))


def test_blas_has_one_thread():
    with threads(2):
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


def test_a_map_that_an_error_abandoned_does_not_block_the_pool():
    def work():
        with threads(2):
            for _ in range(200):
                with pytest.raises(ZeroDivisionError):
                    list(
                        ordered_map(
                            lambda item: 1 / item, ordered_map(abs, range(50), ahead=1), ahead=1
                        )
                    )
                list(ordered_map(abs, range(20)))

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join(60)
    assert not thread.is_alive()
