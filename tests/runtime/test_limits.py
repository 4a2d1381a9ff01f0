"""The thread and memory limits of the process, which the package shares with other code."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
import threadpoolctl
from threadpoolctl import ThreadpoolController

from sklearn_bayesdecision._runtime import blas, machine
from sklearn_bayesdecision._runtime.blas import with_serial_blas
from sklearn_bayesdecision._runtime.chunks import map_chunks
from sklearn_bayesdecision._runtime.memory import require_memory

OPENBLAS = ThreadpoolController().select(internal_api="openblas")
shared_limit = pytest.mark.skipif(
    {library["threading_layer"] for library in OPENBLAS.info()} != {"pthreads"},
    reason="needs a BLAS with one limit for the process",
)


def limits():
    return {library["num_threads"] for library in OPENBLAS.info()}


@pytest.fixture
def three_threads():
    """Set from a thread that then ends, so that threadpoolctl gives no thread control."""

    def set_limit(n):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(OPENBLAS.limit, limits=n).result()

    before = min(limits())
    set_limit(3)
    yield
    set_limit(before)


@contextmanager
def call_in_another_thread():
    """Yields a function that ends the call, and returns the threads that it was given."""
    started, may_end = threading.Event(), threading.Event()

    def work(n_threads):
        started.set()
        may_end.wait(30)
        return n_threads

    def end():
        may_end.set()
        return call.result()

    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(with_serial_blas, work)
        started.wait(30)
        try:
            yield end
        finally:
            may_end.set()


@shared_limit
@pytest.mark.usefixtures("three_threads")
class TestALimitForTheWholeProcess:
    def test_the_last_call_to_end_restores_it(self):
        with call_in_another_thread() as end_first, call_in_another_thread() as end_second:
            assert (end_first(), limits()) == (3, {1})
            assert (end_second(), limits()) == (3, {3})

    def test_other_threads_can_set_it_after_a_call(self):
        with call_in_another_thread() as end:
            end()
            with OPENBLAS.limit(limits=2):
                assert limits() == {2}
        assert limits() == {3}

    @pytest.mark.parametrize("n", [1, 2])
    def test_a_call_within_another_threads_block(self, n):
        with OPENBLAS.limit(limits=n), call_in_another_thread() as end:
            assert limits() == {1}
            assert (end(), limits()) == (n, {n})
        assert limits() == {3}

    @pytest.mark.parametrize("n", [1, 2])
    def test_a_block_that_ends_during_a_call(self, n):
        with OPENBLAS.limit(limits=n) as block, call_in_another_thread() as end:
            block.restore_original_limits()
            assert (end(), limits()) == (n, {3})

    @pytest.mark.skipif(
        not hasattr(threadpoolctl.OpenBLASController, "clear_controlling_thread"),
        reason="older threadpoolctl keeps no record of a block",
    )
    @pytest.mark.parametrize("n", [1, 2])
    def test_a_block_that_begins_during_a_call(self, n):
        with call_in_another_thread() as end, OPENBLAS.limit(limits=n):
            assert (end(), limits()) == (3, {n})
        deadline = time.monotonic() + 30
        while limits() != {3} and time.monotonic() < deadline:
            time.sleep(0.01)
        assert limits() == {3}


def test_a_limit_for_each_thread(monkeypatch):
    own = threading.local()

    def set_local(n):
        before, own.limit = getattr(own, "limit", 0), n
        return before

    def get():
        return getattr(own, "limit", 0) or 4

    native = SimpleNamespace(MKL_Get_Max_Threads=get, MKL_Set_Num_Threads_Local=set_local)
    mkl = blas._limit_of(SimpleNamespace(internal_api="mkl", dynlib=native))
    monkeypatch.setattr(blas, "_limits", lambda per_thread: [mkl] * per_thread)
    with call_in_another_thread() as end:
        assert get() == 4
        set_local(2)
        assert with_serial_blas(lambda n: (n, get())) == (2, 1)
        assert (end(), get()) == (4, 2)
    set_local(0)
    with_serial_blas(lambda n: n)
    assert own.limit == 0


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
@pytest.mark.parametrize("has_blas", [True, False])
def test_affinity_bounds_the_threads(monkeypatch, has_blas):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    if not has_blas:
        monkeypatch.setattr(blas, "_limits", lambda per_thread: [])
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        used = map_chunks(lambda _: time.sleep(0.002) or threading.get_ident(), range(10))
    finally:
        os.sched_setaffinity(0, cores)
    assert set(used) == {threading.get_ident()}


VERSION_2 = {
    "cgroup": "0::/jobs/7/step",
    "mountinfo": "30 20 0:9 / HERE/tree rw shared:4 - cgroup2 cgroup2 rw",
    "tree/jobs/memory.max": "900000000",
    "tree/jobs/7/memory.max": "100000000",
    "tree/jobs/7/step/memory.max": "max",
    "tree/jobs/cpu.max": "150000 100000",
    "tree/jobs/7/cpu.max": "max 100000",
}
VERSION_1_IN_A_CONTAINER = {
    "cgroup": "4:memory:/docker/a/job\n2:cpu,cpuacct:/docker/a\n0::/",
    "mountinfo": "30 20 0:9 /docker/a HERE/memory rw - cgroup cgroup rw,memory\n"
    "31 20 0:8 /docker/a HERE/cpu rw - cgroup cgroup rw,cpu,cpuacct",
    "memory/memory.limit_in_bytes": "9223372036854771712",
    "memory/job/memory.limit_in_bytes": "100000000",
    "cpu/cpu.cfs_quota_us": "200000",
    "cpu/cpu.cfs_period_us": "100000",
}


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX paths")
@pytest.mark.parametrize("files", [VERSION_2, VERSION_1_IN_A_CONTAINER])
def test_the_limits_of_nested_control_groups(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.replace("HERE", str(tmp_path)) + "\n")
    monkeypatch.setattr(machine, "_PROCESS", tmp_path)
    assert machine._core_quotas.__wrapped__() == [2]
    require_memory(9e7, "This", "")
    with pytest.raises(MemoryError, match="more memory than there is"):
        require_memory(11e7, "This", "")
