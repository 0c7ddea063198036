// Sending each request to the pool or to PyTorch's own allocator, and failing as PyTorch does.
#pragma once

#include "observers.h"
#include "private_pools.h"
#include "streams.h"
#include "workspaces.h"

namespace vramkit {

class Requests {
 public:
  Requests(caching::CUDAAllocator& native, PrivatePools& private_pools, Observers& observers)
      : native_(native), private_pools_(private_pools), observers_(observers) {}

  // It is always inlined, so the return address is in the code that called the allocator.
  C10_ALWAYS_INLINE void* allocate(c10::cuda::CUDAStream stream, size_t size) {
    const Stream* served = streams_.find(stream);
    DevicePtr ptr = 0;
    if (C10_UNLIKELY(!served || private_pools_.has_routes()) ||
        C10_UNLIKELY(!vramkit_torch_try_allocate(served, size, &ptr))) {
      return allocate_slowly(stream, served, size, __builtin_return_address(0));
    }
    return observers_.announce(reinterpret_cast<void*>(ptr));
  }

  void free(void* ptr) {
    if (!ptr) return;
    if (C10_UNLIKELY(observers_.are_watching())) observers_.announce_free(ptr);
    bool is_outside = false;
    Status status = vramkit_torch_free(reinterpret_cast<DevicePtr>(ptr), &is_outside);
    // An uncached block, or else the native allocator's error. In a forked child nothing is done.
    if (status == Status::UnknownBlock) native_.raw_delete(ptr);
    if (is_outside) private_pools_.free(ptr);
  }

  void record_stream(const void* ptr, c10::cuda::CUDAStream stream) {
    auto block = block_at(ptr);
    if (!block) return;
    if (block->outside) return private_pools_.record_stream(*block, stream);
    auto handle = reinterpret_cast<RawStream>(stream.stream());
    auto device = static_cast<uint32_t>(stream.device_index());
    const Stream* served = device == block->device ? streams_.find(stream) : nullptr;
    check(served ? vramkit_torch_record_use(block->ptr, served)
                 : vramkit_torch_record_raw_use(block->ptr, device, handle));
  }

  // Notes that a `MemPool` has offered to serve requests that fail elsewhere.
  void expect_spare_pool(c10::DeviceIndex device) { has_spare_pool_[device] = true; }

  std::atomic<int64_t> failures[C10_COMPILE_TIME_MAX_GPUS];

 private:
  C10_NOINLINE void* allocate_slowly(c10::cuda::CUDAStream stream, const Stream* served,
                                     size_t size, void* caller) {
    c10::DeviceIndex device = stream.device_index();
    bool is_private = private_pools_.claims(device, stream);
    if (!served && !is_private) {
      TORCH_WARN_ONCE("vramkit leaves tensors on external streams to PyTorch's own allocator");
    }
    bool is_tagged = vramkit_torch_is_tagging() && !workspaces_.is_being_made(caller);
    if ((!served || is_private) && is_tagged) {
      TORCH_WARN_ONCE("vramkit cannot tag the tensors of a graph capture, a MemPool or an external "
                      "stream, so they stay in memory when the tag sleeps");
    }
    std::string report;
    for (bool is_last : {false, true}) {
      if (served && !is_private) {
        DevicePtr ptr = 0;
        Status status = vramkit_torch_allocate(served, size, is_tagged, &ptr);
        if (status == Status::Ok) return observers_.announce(reinterpret_cast<void*>(ptr));
        if (status != Status::OutOfMemory) check(status);
        report = std::string("CUDA out of memory. vramkit: ") + vramkit_torch_last_error();
      }
      if (!served || is_private || has_spare_pool_[device]) {
        try {
          return observers_.announce(private_pools_.allocate(device, stream, size));
        } catch (const c10::OutOfMemoryError& error) {
          if (!served || is_private) report = error.msg();
        }
      }
      if (is_last || !(private_pools_.release_idle(device) | run_free_callbacks())) break;
    }
    fail(stream, size, report);
  }

  // These free the tensors that other processes are done with.
  static bool run_free_callbacks() {
    bool freed = false;
    for (const auto& name : c10::FreeCudaMemoryCallbacksRegistry()->Keys()) {
      freed |= c10::FreeCudaMemoryCallbacksRegistry()->Create(name)->Execute();
    }
    return freed;
  }

  [[noreturn]] void fail(c10::cuda::CUDAStream stream, size_t size, const std::string& report) {
    c10::DeviceIndex device = stream.device_index();
    ++failures[device];
    auto [free, total] = native_.getMemoryInfo(device);
    Statistics now = statistics_of(device);
    observers_.out_of_memory(stream, size, free, total);
    using c10::CachingAllocator::format_size;
    uint64_t outside = private_pools_.held(device);
    TORCH_CHECK_WITH(OutOfMemoryError, false, report, " Of GPU ", int(device), "'s ",
                     format_size(total), ", ", format_size(free), " is free, vramkit's pool holds ",
                     format_size(now.held.current - outside),
                     ", and PyTorch's graph pools and MemPools hold ", format_size(outside),
                     ", which comes off any limit.");
  }

  caching::CUDAAllocator& native_;
  PrivatePools& private_pools_;
  Observers& observers_;
  Streams streams_;
  Workspaces workspaces_;
  std::atomic<bool> has_spare_pool_[C10_COMPILE_TIME_MAX_GPUS];
};

}  // namespace vramkit
