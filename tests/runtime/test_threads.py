import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

import sklearn_bayesdecision as bd
from sklearn_bayesdecision._runtime.chunks import map_chunks, row_slices, run_chunks

from ..reference import CLASSIFIERS, KINDS, blobs, response, run_python

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
SETUP = """
        import os, signal, threading, numpy as np, sklearn_bayesdecision as bd
        from threadpoolctl import threadpool_info
        limits = lambda: [library["num_threads"] for library in threadpool_info()]
        before = limits()
        X, y = np.random.default_rng(0).normal(size=(60_000, 30)), np.arange(60_000) % 3
        model = bd.GaussianBayes().fit(X, y)
        expected = model.predict_proba(X)
"""


def limits():
    return [library["num_threads"] for library in threadpool_info()]


@pytest.mark.parametrize(("n_rows", "longest"), [(0, 5), (5, 5), (6, 5), (11, 5), (3, 1), (3, 0)])
def test_slices_cover_the_rows_once(n_rows, longest):
    slices = row_slices(n_rows, longest)
    assert [i for rows in slices for i in range(n_rows)[rows]] == list(range(n_rows))
    assert max(rows.stop - rows.start for rows in slices) <= max(longest, 1)


def test_results_come_in_order_and_errors_come_through():
    before = limits()
    assert map_chunks(lambda i: sum(range(1000 * (i % 7))) * 0 + i, range(200)) == list(range(200))
    with pytest.raises(ZeroDivisionError):
        run_chunks(lambda i: 1 / (i - 150), range(200))
    assert limits() == before


def test_a_limit_of_one_means_one_thread():
    import threading

    with threadpool_limits(1):
        assert set(map_chunks(lambda _: threading.get_ident(), range(500))) == {
            threading.get_ident()
        }


@pytest.mark.parametrize("model", CLASSIFIERS, ids=repr)
def test_any_thread_count_gives_the_same_bits(model):
    X, y = blobs(40_000, 20)
    answers = []
    for n_threads in (1, 3):
        with threadpool_limits(n_threads):
            answers.append(response(clone(model).fit(X, y), X))
    assert_array_equal(*answers)


def test_concurrent_calls_and_a_parallel_search():
    X, y = blobs(40_000, 20)
    before, model = limits(), bd.GaussianBayes().partial_fit(X, y)
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(model.predict_proba, [X] * 18))
    for result in results:
        assert_array_equal(result, results[0])
    assert GridSearchCV(model, {"covariance_type": KINDS}, n_jobs=-1).fit(X, y).best_params_ == {
        "covariance_type": "full"
    }
    assert limits() == before


@posix
def test_a_fork_in_the_midst_of_a_call():
    output = run_python(
        SETUP
        + """
        stop = threading.Event()
        def keep_busy():
            while not stop.is_set():
                model.predict_proba(X)
        busy = threading.Thread(target=keep_busy)
        busy.start()
        statuses = []
        for _ in range(10):
            if not (child := os.fork()):
                signal.alarm(30)
                same = limits() == before and (model.predict_proba(X) == expected).all()
                os._exit(0 if same else 1)
            statuses.append(os.waitpid(child, 0)[1])
        stop.set(), busy.join()
        print(set(statuses), limits() == before)
    """
    )
    assert output.split() == ["{0}", "True"]


@posix
def test_ctrl_c_at_any_moment():
    output = run_python(
        SETUP
        + """
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for delay in np.linspace(1e-5, 0.02, 100):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    model.fit(X, y).predict_proba(X)
            except KeyboardInterrupt:
                assert limits() == before
        print((model.predict_proba(X) == expected).all())
    """
    )
    assert output.strip() == "True"
