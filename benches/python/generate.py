"""Writes seeded traces of kinds that the recorded ones lack into a folder."""

import gzip
import itertools
import random
import sys
from pathlib import Path

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
# What the trace `nearly-full` has live at most, and the limit that it is run under.
NEARLY_FULL_LIVE, NEARLY_FULL_LIMIT = 20 * GIB, 22 * GIB


class Job:
    def __init__(self):
        self.rows, self.ids = ["op,id,bytes,stream"], itertools.count()
        self.rng = random.Random(2027)

    def size(self, least, most):
        return int(least * (most / least) ** self.rng.random())

    def allocate(self, size, stream=0):
        self.rows.append(f"alloc,{(block := next(self.ids))},{size},{stream}")
        return block

    def use(self, block, stream):
        self.rows.append(f"use,{block},,{stream}")

    def free(self, *blocks):
        self.rows.extend(f"free,{block},," for block in blocks)

    def steps(self, count):
        for step in range(count):
            self.rows.append("step,,,")
            yield step


def tiny_blocks(job):
    """Up to 50,000 blocks of at most 2 KiB, freed in any order."""
    for _ in job.steps(3):
        blocks = [job.allocate(job.size(4, 2 * KIB)) for _ in range(50_000)]
        job.rng.shuffle(blocks)
        job.free(*blocks)


def growing_sizes(job):
    """64 buffers, each replaced by a larger one in every step."""
    sizes = [job.size(16 * KIB, 2 * MIB) for _ in range(64)]
    blocks = [job.allocate(size) for size in sizes]
    for step in job.steps(400):
        for index, size in enumerate(sizes):
            old, blocks[index] = blocks[index], job.allocate(size * (step + 2))
            job.free(old)
    job.free(*blocks)


def growing_cache(job):
    """Generation with a long context, which copies each layer's cache to add a token."""
    token = 64 * KIB
    for _weight in range(200):
        job.allocate(70 * MIB)
    caches = [job.allocate(2048 * token) for _ in range(64)]
    for step in job.steps(512):
        for layer in range(len(caches)):
            activations = [job.allocate(4 * token) for _ in range(3)]
            old, caches[layer] = caches[layer], job.allocate((2049 + step) * token)
            job.free(old, *activations)
    job.free(*caches)


def many_streams(job):
    """Requests of any size on 64 streams, 16 of them at a time."""

    def request():
        stream, scale = job.rng.randrange(1, 65), job.size(64 * KIB, 16 * MIB)
        state = job.allocate(scale, stream)
        for _ in range(12):
            wide = [job.allocate(scale * factor, stream) for factor in (3, 4)]
            old, state = state, job.allocate(scale, stream)
            job.free(old, *wide)
            yield
        job.free(state)

    running = []
    for step in job.steps(1500):
        if len(running) < 16 and step < 1480:
            running += [request(), request()]
        running = [each for each in running if next(each, "done") != "done"]


def handed_over(job):
    """One stream makes batches, and another uses them."""
    queue = []
    for _ in job.steps(8000):
        queue.append(job.allocate(job.size(256 * KIB, 32 * MIB), 1))
        if len(queue) > 4:
            job.use(queue[0], 0)
            job.free(*(job.allocate(job.size(KIB, 8 * MIB)) for _ in range(4)), queue.pop(0))
    job.free(*queue)


def pipeline(job):
    """Batches of changing size pass through eight stages, each on a stream of its own."""
    stages = [None] * 8
    for step in job.steps(1500):
        for stage in reversed(range(len(stages))):
            if stage:
                batch, stages[stage - 1] = stages[stage - 1], None
            else:
                size = job.size(MIB, 24 * MIB)
                batch = (job.allocate(size), size) if step < 1490 else None
            if batch:
                block, size = batch
                job.use(block, stage + 1)
                for _ in range(3):
                    job.free(job.allocate(4 * size, stage + 1), job.allocate(size // 64, stage + 1))
                stages[stage] = job.allocate(size, stage + 1), size
                job.free(block)
        if stages[-1]:
            job.free(stages[-1][0])
            stages[-1] = None


def nearly_full(job):
    """Blocks of up to 256 MiB come and go at random, on a device that is 91% full."""
    live, total = [], 0
    for _ in job.steps(6000):
        size = job.size(64 * KIB, 256 * MIB)
        while total + size > NEARLY_FULL_LIVE:
            block, freed = live.pop(job.rng.randrange(len(live)))
            job.free(block)
            total -= freed
        live.append((job.allocate(size), size))
        total += size
    job.free(*(block for block, _ in live))


def write_all(folder):
    folder.mkdir(parents=True, exist_ok=True)
    one_stream = tiny_blocks, growing_sizes, growing_cache, nearly_full
    for kind in (*one_stream, many_streams, handed_over, pipeline):
        kind(job := Job())
        text = "\n".join(job.rows).encode()
        (folder / f"{kind.__name__.replace('_', '-')}.csv.gz").write_bytes(gzip.compress(text, 1))


if __name__ == "__main__":
    write_all(Path(sys.argv[1]))
