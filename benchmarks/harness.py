"""Check that two calls agree, time them in turns, and measure their memory."""

import tracemalloc
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from time import perf_counter, sleep
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

Call = Callable[[], Any]

# OpenBLAS's threads spin for a while after a call, and would compete with ours.
_SETTLE = 0.12


@dataclass(frozen=True)
class Race:
    """One call of ours against the same call of one or more peers; the fastest of them counts."""

    call: str
    data: str
    ours: Call
    peers: dict[str, Call]
    agree: Callable[[Any, Any], bool] | None  # None where the peer fits another model


@dataclass(frozen=True)
class Result:
    call: str
    data: str
    peer: str
    seconds: float
    peer_seconds: float
    megabytes: float
    peer_megabytes: float

    @property
    def ratio(self) -> float:
        return self.peer_seconds / self.seconds


def close(tolerance: float) -> Callable[[Any, Any], bool]:
    return lambda ours, theirs: np.allclose(ours, theirs, rtol=0, atol=tolerance)


def mostly_equal(ours: Any, theirs: Any) -> bool:
    return np.mean(np.asarray(ours) == np.asarray(theirs)) > 0.995


def interleave(ours: Call, peers: dict[str, Call], rounds: int) -> dict[str, float]:
    """The median time of each call. Short calls are repeated within a round.

    A short call of a peer is also tried with BLAS on one thread, which can be far faster.
    """
    calls = {"ours": (ours, 0)} | {name: (call, 0) for name, call in peers.items()}
    times: dict[str, list[float]] = defaultdict(list)
    for round_ in range(rounds):
        sleep(_SETTLE if rounds > 1 else 0)
        for name, (call, limit) in calls.items():
            times[name].append(seconds(call, limit, rounds > 1))
        if not round_ and rounds > 1:
            for name in [name for name in peers if times[name][0] < 1]:
                calls[serial := f"{name}, one BLAS thread"] = peers[name], 1
                times[serial].append(seconds(peers[name], 1, True))
        best = min(min(own) for name, own in times.items() if name != "ours")
        calls = {
            name: c for name, c in calls.items() if name == "ours" or min(times[name]) < 1.5 * best
        }
        if sum(map(sum, times.values())) > 3:
            break
    return {name: float(np.median(times[name])) for name in calls}


def seconds(call: Call, blas_threads: int, repeat: bool) -> float:
    with _controller().limit(limits=blas_threads or None, user_api="blas"):
        start, repeats = perf_counter(), 0
        while not repeats or (repeat and perf_counter() - start < 0.04):
            call()
            repeats += 1
        return (perf_counter() - start) / repeats


_controller = cache(ThreadpoolController)


def traced(call: Call) -> tuple[Any, float]:
    """The result of ``call``, and the peak of its Python and numpy allocations in MB."""
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def run(race: Race, rounds: int) -> Result:
    answer, megabytes = traced(race.ours)
    peaks = {}
    for name, call in race.peers.items():
        theirs, peaks[name] = traced(call)
        if race.agree and not race.agree(answer, theirs):
            raise AssertionError(f"{race.call} on {race.data} disagrees with {name}")
    times = interleave(race.ours, race.peers, rounds)
    ours, peer = times.pop("ours"), min(times, key=times.__getitem__)
    peak = peaks[peer.removesuffix(", one BLAS thread")]
    return Result(race.call, race.data, peer, ours, times[peer], megabytes, peak)
