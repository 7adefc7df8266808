import threading

import joblib
import pytest

from weald.runtime.threads import StopSignal, blocks, count_threads, parallel_map, run_interruptibly


@pytest.mark.parametrize("n_threads", [1, 2, 7])
@pytest.mark.parametrize("n_items", [0, 1, 5, 500])
def test_each_item_is_done_once_and_results_keep_their_order(n_items, n_threads):
    done = []

    def square(x):
        done.append(x)
        return x * x

    assert parallel_map(square, range(n_items), n_threads) == [x * x for x in range(n_items)]
    assert sorted(done) == list(range(n_items))


def test_items_run_at_the_same_time():
    barrier = threading.Barrier(3, timeout=60)
    assert sorted(parallel_map(lambda _: barrier.wait(), range(3), 3)) == [0, 1, 2]


def test_calls_may_nest():
    def total(n):
        return sum(parallel_map(abs, range(n), 4))

    assert parallel_map(total, range(30), 4) == [n * (n - 1) // 2 for n in range(30)]


@pytest.mark.parametrize("bad", [0, 99])
def test_an_error_on_any_thread_reaches_the_caller(bad):
    with pytest.raises(ZeroDivisionError):
        parallel_map(lambda x: 1 / (x - bad), range(100), 4)


def test_n_jobs():
    assert count_threads(3) == 3
    assert count_threads(None) == count_threads(-1) == joblib.cpu_count()
    assert count_threads(-10_000) == 1
    in_workers = joblib.Parallel(2, prefer="threads")([joblib.delayed(count_threads)(None)])
    assert in_workers == [1]


def test_blocks_cover_the_range():
    assert blocks(5, 2) == [slice(0, 2), slice(2, 4), slice(4, 5)]
    assert blocks(0, 2) == []


def test_interruptible_work_is_on_another_thread_and_its_error_comes_back():
    threads = []
    run_interruptibly(lambda: threads.append(threading.current_thread()), StopSignal())
    assert len(threads) == 1
    assert threads[0] is not threading.current_thread()
    with pytest.raises(ZeroDivisionError):
        run_interruptibly(lambda: 1 / 0, StopSignal())
