import copy
import csv
import gc
import pickle
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import machine
import numpy
import pytest
import torch
import vramkit
from machine import GIB, MIB
from tensors import empty

cupy = machine.import_cupy()


@pytest.fixture(autouse=True, params=["known", "changed"])
def cupys_internals(request, monkeypatch):
    """A later CuPy may differ from what the shortcut expects, and must be served all the same."""
    if request.param == "changed":
        monkeypatch.setattr(cupy.cuda.memory, "CFunctionAllocatorMemory", cupy.cuda.UnownedMemory)
    vramkit.cupy.install()
    return request.param


def filled(size, value):
    array = cupy.empty(size, "u1")
    array.set(numpy.full(size, value, "u1"))
    return array


def test_arrays_come_from_the_pool():
    array = filled(3 * MIB, 5)
    assert set(array.get()) == {5} and cupy.empty(0).data.ptr == 0
    assert vramkit.Pool().statistics().live == 3 * MIB
    assert cupy.get_default_memory_pool().total_bytes() == 0
    del array
    assert vramkit.Pool().statistics().live == 0


def test_the_usual_request_runs_no_python_code(cupys_internals):
    cupy.cuda.alloc(1)
    events = []
    sys.setprofile(lambda _frame, event, _argument: events.append(event))
    pointer = cupy.cuda.alloc(1000)
    sys.setprofile(None)
    assert ("call" in events) == (cupys_internals == "changed")
    assert (pointer.mem.ptr, pointer.mem.size, pointer.device_id) == (pointer.ptr, 1000, 0)
    within = pointer + 8
    del pointer
    assert vramkit.Pool().statistics().blocks == 1
    del within
    assert vramkit.Pool().statistics().blocks == 0


@pytest.mark.parametrize("duplicate", [copy.deepcopy, pickle.dumps])
def test_a_block_gets_no_second_owner(duplicate):
    array = [filled(MIB, 5) for _ in range(2)][1]
    with pytest.raises(TypeError):
        duplicate(array.data)
    assert vramkit.Pool().statistics().live == MIB


def test_a_cupy_whose_constructor_differs_is_served(monkeypatch):
    class Reordered(cupy.cuda.memory.CFunctionAllocatorMemory):
        __slots__ = ()

        def __init__(self, size, malloc_func, free_func, param, device_id):
            super().__init__(size, param, malloc_func, free_func, device_id)

    monkeypatch.setattr(cupy.cuda.memory, "CFunctionAllocatorMemory", Reordered)
    vramkit.cupy.install()
    arrays = [filled(MIB, 5) for _ in range(2)]
    assert vramkit.Pool().statistics().live == len(arrays) * MIB


def test_each_thread_allocates_on_its_own_current_stream(tmp_path):
    def work(stream):
        with stream:
            return [cupy.cuda.alloc(MIB) for _ in range(3)]

    streams = [cupy.cuda.Stream.null, cupy.cuda.Stream(), cupy.cuda.Stream()]
    with vramkit.Pool().record(tmp_path / "trace.csv"), ThreadPoolExecutor(3) as threads:
        list(threads.map(work, streams))
    rows = csv.DictReader((tmp_path / "trace.csv").read_text().splitlines())
    on_each = Counter(row["stream"] for row in rows if row["op"] == "alloc")
    assert list(on_each.values()) == [3, 3, 3]


@pytest.mark.parametrize("cupys_internals", ["known"], indirect=True)
def test_the_null_stream_is_each_threads_own_if_cupy_makes_it_so(tmp_path, monkeypatch):
    monkeypatch.setenv("CUPY_CUDA_PER_THREAD_DEFAULT_STREAM", "1")
    code = """if True:
        import sys, machine, vramkit
        cupy = machine.import_cupy()
        vramkit.cupy.install()
        with vramkit.Pool().record(sys.argv[1]):
            for stream in cupy.cuda.Stream.null, cupy.cuda.Stream.ptds:
                with stream:
                    cupy.cuda.alloc(1000)
    """
    trace = tmp_path / "trace.csv"
    subprocess.run([sys.executable, "-c", code, trace], cwd=Path(__file__).parent, check=True)
    rows = csv.DictReader(trace.read_text().splitlines())
    assert [row["stream"] for row in rows if row["op"] == "alloc"] == ["1", "1"]


def test_what_pytorch_frees_serves_cupy_and_back():
    vramkit.torch.install(limit=GIB)
    address = empty(800 * MIB).data_ptr()
    assert cupy.empty(800 * MIB, "u1").data.ptr == address
    assert empty(800 * MIB).data_ptr() == address
    assert torch.cuda.max_memory_reserved() < 840 * MIB


def test_out_of_memory_is_cupys_error_with_our_report():
    vramkit.cupy.install(limit="64MiB")
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError) as raised:
        cupy.empty(GIB, "u1")
    assert "The limit is 64.0 MiB" in str(raised.value.__cause__)


def test_arrays_in_cycles_are_collected_before_a_request_fails():
    vramkit.cupy.install(limit="64MiB")
    gc.disable()
    cycle = [cupy.empty(48 * MIB, "u1")]
    cycle.append(cycle)
    del cycle
    assert cupy.empty(48 * MIB, "u1").data.ptr


def test_an_array_is_copied_between_gpus(two_gpus):
    first = filled(4 * MIB, 5)
    with cupy.cuda.Device(1):
        second = [cupy.empty_like(first) for _ in range(2)][1]
        assert second.device.id == 1 and vramkit.Pool(1).statistics().live == second.nbytes
        second.data.copy_from_device(first.data, first.nbytes)
        assert set(second.get()) == {5}
    back = cupy.empty_like(first)
    back.data.copy_from_device(second.data, second.nbytes)
    assert set(back.get()) == {5}


@pytest.mark.filterwarnings("error")
def test_a_stream_from_another_library_is_served():
    with cupy.cuda.Stream.from_external(torch.cuda.Stream()):
        array = cupy.empty(MIB, "u1")
    assert vramkit.Pool().statistics().live == array.nbytes


def test_streams_come_and_go_and_their_arrays_stay():
    machine.lag_until_waited_for()
    vramkit.cupy.install(limit="256MiB")
    kept = []
    for index in range(60):
        with cupy.cuda.Stream(non_blocking=True):
            cupy.empty(128 * MIB, "u1").data.memset_async(index, 128 * MIB)
            kept = [*kept[-2:], (index, filled(1000, index))]
    gc.collect()
    assert all(set(array.get()) == {index} for index, array in kept)
    assert sum(isinstance(each, cupy.cuda.Stream) for each in gc.get_objects()) < 20


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_an_external_stream_is_left_to_cupy_unless_it_is_pytorchs():
    vramkit.torch.install()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        empty(1)
    with cupy.cuda.ExternalStream(stream.cuda_stream):
        ours = cupy.empty(MIB, "u1")
    unowned = cupy.cuda.ExternalStream(machine.new_stream())
    with pytest.warns(UserWarning, match="from_external"), unowned:
        theirs = cupy.empty(2 * MIB, "u1")
    assert vramkit.Pool().statistics().live == ours.nbytes
    assert cupy.get_default_memory_pool().used_bytes() == theirs.nbytes
