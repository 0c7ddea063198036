"""Calls from Python, each beside what a program would use without vramkit."""

import argparse
import contextlib
import json
import pickle
import random
import tempfile
import threading
import time
from pathlib import Path

import contest
import machine
import vramkit
from contest import OURS

ROUNDS, BLOCKS = 30, 2000
SIZES = {"64 KiB": 64 << 10, "64 MiB": 64 << 20}
BUDGET = 64 << 20


def least_nanoseconds(action, count=1):
    """Of one of the `count` things that `action` does, in the best round."""
    best = float("inf")
    for _ in range(ROUNDS):
        start = time.perf_counter_ns()
        action()
        best = min(best, time.perf_counter_ns() - start)
    return best / count


def replacing(make, most):
    """Nanoseconds to replace one of 64 live blocks with a new one."""
    rng, live = random.Random(0), [None] * 64
    sizes = [(rng.randrange(64), int(most ** rng.uniform(0.3, 1))) for _ in range(BLOCKS)]

    def replace():
        for slot, size in sizes:
            live[slot] = make(size)

    return least_nanoseconds(replace, BLOCKS)


def allocations():
    import torch

    cupy = machine.import_cupy()
    is_ours, cupys = torch.cuda.get_allocator_backend() == OURS, cupy.get_default_memory_pool()
    if is_ours:
        vramkit.cupy.install()
    tensor = lambda size: torch.empty(size, dtype=torch.uint8, device="cuda")
    in_mem_pool = lambda: torch.cuda.use_mem_pool(torch.cuda.MemPool())
    in_tag = (lambda: vramkit.torch.tag("calls")) if is_ours else in_mem_pool
    bare = vramkit.Pool().stream().allocate if is_ours else cupys.malloc
    calls = {
        "torch.empty": (tensor, contextlib.nullcontext),
        "torch.empty in a tag, or in a MemPool": (tensor, in_tag),
        "torch.empty in a MemPool": (tensor, in_mem_pool),
        "cupy.empty": (lambda size: cupy.empty(size, "u1"), contextlib.nullcontext),
        "cupy.cuda.alloc": (cupy.cuda.alloc, contextlib.nullcontext),
        "Stream.allocate, or CuPy's malloc": (bare, contextlib.nullcontext),
    }
    times = {}
    for call, (make, context) in calls.items():
        for size, most in SIZES.items():
            with context():
                times[f"{call}, up to {size}"] = replacing(make, most)
            # So that no call finds a pool which an earlier one has settled.
            torch.cuda.empty_cache()
            cupys.free_all_blocks()
    return times


def tuned_cache(path, problems):
    """A saved cache, and its results as plain values. The more workspace, the faster."""
    workspaces = {f"algorithm {index}": index * BUDGET // 4 for index in range(8)}
    cache, results = vramkit.TimingCache("GPU", "library", path=path), {}
    for problem in range(problems):
        key = f"conv f16 n32 c{8 * problem} h56 w56 k64 r3 s3"
        results[key] = {
            name: ((1e6 + problem) / (1 + workspace) / 1e3, workspace)
            for name, workspace in workspaces.items()
        }
        for name, (seconds, workspace) in results[key].items():
            cache.record(key, name, seconds, workspace)
    cache.save()
    return cache, results, workspaces


def timing_hits(folder):
    cache, results, workspaces = tuned_cache(folder / "hits", 64)
    keys, lock = list(results) * 32, threading.Lock()
    winners = {(key, BUDGET): cache.best(key, BUDGET).candidate for key in results}

    def locked_dict():
        for key in keys:
            with lock:
                winners[key, BUDGET]

    def best():
        for key in keys:
            cache.best(key, BUDGET)

    def tune():
        for key in keys:
            cache.tune(key, workspaces, None, BUDGET)

    for name, ours in {"best": best, "tune with 8 candidates": tune}.items():
        times = (least_nanoseconds(each, len(keys)) for each in (ours, locked_dict))
        yield f"{name}, or a dict of winners under a lock", *times


def timing_loads(folder):
    for problems in (64, 10_000):
        path = folder / str(problems)
        _, results, _ = tuned_cache(path, problems)
        ours = least_nanoseconds(lambda path=path: vramkit.TimingCache("GPU", "library", path=path))
        for peer, encode in ((json, str.encode), (pickle, bytes)):
            file = path.with_suffix(f".{peer.__name__}")
            file.write_bytes(encode(peer.dumps(results)))
            theirs = least_nanoseconds(lambda peer=peer, file=file: peer.loads(file.read_bytes()))
            yield f"Loading {problems:,} problems, or {peer.__name__}", ours, theirs


def show(title, peer, times):
    rows = [
        (name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{theirs / ours:.2f}")
        for name, ours, theirs in times
    ]
    contest.print_table(title, [("call", OURS, peer, "times as fast"), *rows])


def compare(rounds):
    runs = [(contest.run_under(OURS), contest.run_under("default")) for _ in range(rounds)]
    times = [
        (call, *(min(run[call] for run in side) for side in zip(*runs, strict=True)))
        for call in runs[0][0]
    ]
    show("Nanoseconds to make one and drop one.", "its own", times)
    with tempfile.TemporaryDirectory() as folder:
        times = [*timing_hits(Path(folder)), *timing_loads(Path(folder))]
    show("Nanoseconds for the timing cache.", "baseline", times)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2, help="processes for each allocator")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    print(json.dumps(allocations())) if options.worker else compare(options.rounds)
