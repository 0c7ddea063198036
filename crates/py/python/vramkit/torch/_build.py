"""Compiling against the installed PyTorch, whose allocator interface changes with each release."""

import ctypes
import fcntl
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from vramkit import _native
from vramkit._native import Error

# A later release may add calls that the class would ignore in silence.
OLDEST, NEWEST = (2, 11), (2, 16)


def load(torch: Any, source: Path) -> ctypes.CDLL:
    """Loads the library that `source` gives, and compiles it if no process has yet."""
    version = tuple(int(part) for part in torch.__version__.split(".")[:2])
    if not OLDEST <= version <= NEWEST:
        raise Error(
            "this vramkit serves PyTorch {}.{} to {}.{}, ".format(*OLDEST, *NEWEST)
            + f"not {torch.__version__}; upgrade the older of the two"
        )
    identity = hashlib.sha256(repr((torch.version.git_version, _defines(torch))).encode())
    for file in (source, *sorted(source.parent.glob("*.h"))):
        identity.update(file.read_bytes())
    name = f"torch-{torch.__version__}-{source.stem}-{identity.hexdigest()[:16]}.so"
    library = _cache_folder() / name
    if not library.exists():
        try:
            _compile_once(torch, source, library)
        except OSError as error:
            raise Error(f"cannot build {library}: {error}; set VRAMKIT_CACHE_DIR") from None
    # The class calls the one copy of the pools, in the native module.
    ctypes.CDLL(_native.__file__, mode=os.RTLD_GLOBAL)
    return ctypes.CDLL(str(library))


def _cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("VRAMKIT_CACHE_DIR") or Path(caches, "vramkit")).absolute()


def _compile_once(torch: Any, source: Path, library: Path) -> None:
    """Ranks start together. One compiles, and the others wait for it."""
    library.parent.mkdir(parents=True, exist_ok=True)
    with library.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if library.exists():
            return
        # Unique, as the lock may not hold between machines.
        partial = library.with_suffix(f".{os.urandom(8).hex()}")
        libraries = Path(torch.__file__).with_name("lib")
        command = [*compiler(torch), "-O2", "-shared", "-fPIC", "-fvisibility=hidden", str(source)]
        command += [f"-L{libraries}", "-lc10", "-lc10_cuda", "-o", str(partial)]
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=False
        )
        if done.returncode != 0:
            raise Error(
                f"cannot compile for PyTorch:\n{shlex.join(command)}\n{done.stderr[-4000:]}"
            )
        partial.replace(library)


def compiler(torch: Any) -> list[str]:
    """The start of a command that compiles C++ with PyTorch's and CUDA's headers."""
    chosen = shlex.split(os.environ.get("CXX", "")) or ["g++"]
    if not shutil.which(chosen[0]):
        raise Error(
            f"vramkit needs a C++20 compiler to serve PyTorch, and there is no {chosen[0]!r}. "
            "Install g++ 11 or later, or set CXX"
        )
    folders = [Path(torch.__file__).with_name("include"), *_cuda_headers(torch)]
    return [*chosen, "-std=c++20", *_defines(torch), *(f"-isystem{each}" for each in folders)]


def _defines(torch: Any) -> list[str]:
    return [
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch._C._GLIBCXX_USE_CXX11_ABI)}",
        f"-DTORCH_CUDA_MAJOR={torch.version.cuda.split('.')[0]}",
    ]


def _cuda_headers(torch: Any) -> list[Path]:
    """The runtime's wheel has PyTorch's own version, but lacks `crt/`, which Triton's has."""
    packages = Path(torch.__file__).parent.parent
    roots = [
        packages / f"nvidia/cu{torch.version.cuda.split('.')[0]}",
        packages / "nvidia/cuda_runtime",
        Path(sys.prefix, f"targets/{os.uname().machine}-linux"),
        Path(os.environ.get("CUDA_HOME", "/usr/local/cuda")),
        packages / "triton/backends/nvidia",
    ]
    found = []
    for header in ("cuda_runtime_api.h", "crt/host_defines.h"):
        folder = next((root for root in roots if (root / "include" / header).exists()), None)
        if folder is None:
            raise Error(f"cannot find CUDA's header {header}; set CUDA_HOME to a CUDA toolkit")
        found.append(folder / "include")
    return found
