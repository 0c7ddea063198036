"""CuPy on vramkit."""

import contextlib
import copyreg
import gc
import sys
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

from vramkit import _limit, _native

__all__ = ["install"]

# A GPU's streams that stay open without arrays. Each keeps its CuPy object alive.
_STREAMS_KEPT = 16
_LAST_BUILT_IN_HANDLE = 2


def install(limit: int | str | None = None) -> None:
    """Makes CuPy's new arrays come from vramkit's pools, which PyTorch shares if it is installed.

    `limit` is the most that this process may hold on each GPU, such as "12GiB".
    """
    import cupy

    _limit.apply(limit)
    general = _Allocator(cupy)
    allocate: Callable[[int], Any] = general.allocate
    # The shortcut refuses a CuPy whose internals it does not know.
    with contextlib.suppress(_native.Error):
        allocate = _native.CupyShortcut(general.streams, general.allocate).allocate
        copyreg.pickle(cupy.cuda.memory.CFunctionAllocatorMemory, _refuse_copy)
    cupy.cuda.set_allocator(allocate)


def _refuse_copy(_memory: Any) -> NoReturn:
    """CuPy would copy the address and the function that frees it, so the copy would free it too."""
    raise TypeError("a block of device memory cannot be copied or pickled; use its array")


class _Allocator:
    """Serves any request. The shortcut brings it only new streams and failures."""

    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy
        # If CuPy is set to per-thread default streams, the null stream's work goes to those too.
        # Only its internals tell, and a later CuPy may lack them.
        backend = sys.modules.get("cupy_backends.cuda.stream")
        default_handle = getattr(backend, "get_default_stream_ptr", lambda: 0)()
        self._null_is_per_thread = default_handle == cupy.cuda.Stream.ptds.ptr
        # By device and handle, oldest first.
        self.streams: dict[int, dict[int, _native.Stream]] = {}

    def allocate(self, size: int) -> Any:
        cuda = self._cupy.cuda
        device = cuda.runtime.getDevice()
        stream = cuda.get_current_stream(device)
        if stream.ptr == 0 and self._null_is_per_thread:
            stream = cuda.Stream.ptds
        served = self.streams.get(device, {}).get(stream.ptr) or self._open(device, stream)
        if served is None:
            return self._cupy.get_default_memory_pool().malloc(size)
        try:
            buffer = served.allocate(size)
        except _native.OutOfMemoryError:
            buffer = self._allocate_after_collecting(device, served, size)
        return cuda.MemoryPointer(cuda.UnownedMemory(buffer.ptr, size, buffer, device), 0)

    def _allocate_after_collecting(
        self, device: int, served: _native.Stream, size: int
    ) -> _native.Buffer:
        """As CuPy's own pool does, so programs count on it for the arrays in cycles."""
        gc.collect()
        try:
            return served.allocate(size)
        except _native.OutOfMemoryError as report:
            pool = _native.Pool(device)
            error = self._cupy.cuda.memory.OutOfMemoryError
            raise error(size, pool.statistics().held, pool.limit or 0) from report

    def _join_peers(self, device: int) -> None:
        """CuPy turns peer access on by itself, in a way that does not cover mapped memory."""
        self.streams.setdefault(device, {})
        for other in set(self.streams) - {device}:
            for reader, owner in ((device, other), (other, device)):
                if self._cupy.cuda.runtime.deviceCanAccessPeer(reader, owner):
                    _native.Pool(owner)._grant_peer(reader)

    def _open(self, device: int, stream: Any) -> _native.Stream | None:
        pool = _native.Pool(device)
        if device not in self.streams:
            self._join_peers(device)
        if isinstance(stream, self._cupy.cuda.ExternalStream) and not (
            stream.ptr <= _LAST_BUILT_IN_HANDLE or pool._is_lasting(stream.ptr)
        ):
            warnings.warn(
                "vramkit leaves arrays on an ExternalStream to CuPy's own pool, as nothing keeps "
                "that stream alive; use cupy.cuda.Stream.from_external",
                stacklevel=3,
            )
            return None
        served = pool.stream(stream)
        # A new table, as other threads read this one. A race only opens a stream again.
        recent = list(self.streams[device].items())[1 - _STREAMS_KEPT :]
        self.streams[device] = {**dict(recent), stream.ptr: served}
        return served
