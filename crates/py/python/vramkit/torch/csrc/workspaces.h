// Keeping cuBLAS's workspaces out of tags.
//
// PyTorch makes one at a stream's first product and uses it for all later ones, so it must never
// sleep. It cannot be freed at the sleep either, as graphs have its address. Only the callers tell
// its request from a tensor's.
#pragma once

#include <dlfcn.h>
#include <execinfo.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <unordered_map>

namespace vramkit {

class Workspaces {
 public:
  // Whether this thread is within `getCurrentCUDABlasHandle` or `getCUDABlasLtWorkspace`.
  bool is_being_made(void* caller) {
    // This spares most requests a walk of the stack, which takes microseconds.
    if (place_of(caller) == Place::Tensors) return false;
    void* callers[kDepth];
    int count = backtrace(callers, kDepth);
    auto is_blas = [&](void* each) { return place_of(each) == Place::Blas; };
    return std::any_of(callers, callers + count, is_blas);
  }

 private:
  // Enough for our own frames and PyTorch's helpers, with none of them inlined.
  static constexpr int kDepth = 10;

  // `Tensors` is the library that makes tensors for all devices, and has no code for cuBLAS.
  enum class Place { Tensors, Blas, Other };

  Place place_of(void* code) {
    if (std::lock_guard lock(mutex_); known_.contains(code)) return known_[code];
    // This reads a whole table of symbols, under the loader's lock.
    Dl_info info{};
    dladdr(code, &info);
    auto has = [](const char* name, const char* part) { return name && strstr(name, part); };
    Place place = has(info.dli_sname, "CUDABlas")           ? Place::Blas
                  : has(info.dli_fname, "/libtorch_cpu.so") ? Place::Tensors
                                                            : Place::Other;
    std::lock_guard lock(mutex_);
    return known_[code] = place;
  }

  std::mutex mutex_;
  std::unordered_map<void*, Place> known_;
};

}  // namespace vramkit
