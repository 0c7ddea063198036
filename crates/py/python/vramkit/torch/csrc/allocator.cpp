// PyTorch's CUDA allocator interface over vramkit. `_build.py` compiles it on first use.
#include <c10/cuda/CUDAGuard.h>
#include <torch/headeronly/version.h>

#include "reporting.h"
#include "requests.h"
#include "tickets.h"

static_assert(CUDART_VERSION / 1000 == TORCH_CUDA_MAJOR,
              "these CUDA headers are not of PyTorch's version; set CUDA_HOME to ones that are");

namespace vramkit {
namespace {

using c10::DeviceIndex;
using c10::MempoolId_t;

class Allocator;
// Never destroyed, as tensors die late.
Allocator* installed = nullptr;
void free_block(void* ptr);

class Allocator final : public caching::CUDAAllocator {
 public:
  explicit Allocator(caching::CUDAAllocator& native) : native_(native), private_pools_(native) {}

  std::string name() override { return "vramkit"; }
  bool initialized() override { return native_.initialized(); }

  void init(int devices) override {
    native_.init(devices);
    if (devices_.exchange(devices) != 0) return;
    double fraction = caching::CUDAAllocatorConfig::per_process_memory_fraction();
    for (int device = 0; fraction < 1 && device < devices; ++device) {
      setMemoryFraction(fraction, device);
    }
  }

  // Allocating and freeing

  c10::DataPtr allocate(size_t size) override {
    if (C10_UNLIKELY(!caching_)) return native_.allocate(size);
    DeviceIndex device = c10::cuda::current_device();
    void* ptr = size ? requests_.allocate(c10::cuda::getCurrentCUDAStream(device), size) : nullptr;
    return {ptr, ptr, free_block, c10::Device(c10::kCUDA, device)};
  }

  void* raw_alloc(size_t size) override {
    if (!caching_) return native_.raw_alloc(size);
    return size ? requests_.allocate(c10::cuda::getCurrentCUDAStream(), size) : nullptr;
  }

  void* raw_alloc_with_stream(size_t size, cudaStream_t handle) override {
    if (!caching_ || !size) return native_.raw_alloc_with_stream(size, handle);
    auto current = c10::cuda::getCurrentCUDAStream();
    bool is_current = handle == current.stream();
    return requests_.allocate(
        is_current ? current : c10::cuda::getStreamFromExternal(handle, current.device_index()),
        size);
  }

  c10::DeleterFnPtr raw_deleter() const override {
    return caching_ ? free_block : native_.raw_deleter();
  }

  void raw_delete(void* ptr) override { requests_.free(ptr); }

  void recordStream(const c10::DataPtr& data, c10::cuda::CUDAStream stream) override {
    requests_.record_stream(data.get(), stream);
  }

  void* getBaseAllocation(void* ptr, size_t* size) override {
    auto block = block_at(ptr);
    if (!block || block->outside) return native_.getBaseAllocation(ptr, size);
    if (size) *size = block->granted;
    return ptr;
  }

  void emptyCache(MempoolId_t pool) override {
    native_.emptyCache(pool);
    for (int device = 0; device < devices_; ++device) {
      private_pools_.recount(device);
      if (pool == MempoolId_t{0, 0}) check(vramkit_torch_trim(device));
      history_.held_changed(device);
    }
  }

  void enable(bool caching) override { native_.enable(caching_ = caching); }
  bool isEnabled() const override { return caching_; }

  // Limits and statistics

  double getMemoryFraction(DeviceIndex device) override {
    uint64_t limit = 0;
    check(vramkit_torch_limit(valid(device), &limit));
    return std::min(1.0, double(limit) / double(total_bytes(device)));
  }

  void setMemoryFraction(double fraction, DeviceIndex device) override {
    TORCH_CHECK(0 <= fraction && fraction <= 1, "a memory fraction is from 0 to 1, not ", fraction);
    uint64_t limit = fraction < 1 ? uint64_t(fraction * total_bytes(valid(device))) : NO_LIMIT;
    check(vramkit_torch_set_framework_limit(valid(device), limit));
  }

  void cacheInfo(DeviceIndex device, size_t* largest) override {
    uint64_t bytes = 0;
    check(vramkit_torch_largest_request(valid(device), &bytes));
    *largest = std::max<size_t>(*largest, bytes);
  }

  caching::DeviceStats getDeviceStats(DeviceIndex device) override {
    auto stats = native_.getDeviceStats(valid(device));
    fill_statistics(stats, device);
    stats.num_ooms = requests_.failures[device];
    return stats;
  }

  void resetAccumulatedStats(DeviceIndex device) override {
    native_.resetAccumulatedStats(valid(device));
    check(vramkit_torch_reset_totals(device));
    requests_.failures[device] = 0;
  }

  void resetPeakStats(DeviceIndex device) override {
    native_.resetPeakStats(valid(device));
    check(vramkit_torch_reset_peaks(device));
  }

  void attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) override {
    observers_.attach(std::move(observer));
  }

  // Snapshots and history

  caching::SnapshotInfo snapshot(MempoolId_t pool, bool with_traces) override {
    auto snapshot = native_.snapshot(pool, false);
    // `vramkit report` looks for this.
    auto& settings = snapshot.config_metadata.last_allocator_settings;
    settings += settings.empty() ? "backend:vramkit" : ",backend:vramkit";
    for (int device = 0; pool == MempoolId_t{0, 0} && device < devices_; ++device) {
      Statistics now = statistics_of(device);
      uint64_t outside = std::min<uint64_t>(now.held.current, private_pools_.held(device));
      add_segments(snapshot.segments, device, now.held.current - outside);
      if (history_.is_enabled() && now.held.peak > 0) {
        history_.note(History::Action::SNAPSHOT,
                      {.requested = now.all.granted.current, .device = uint32_t(device)});
      }
    }
    for (auto& segment : snapshot.segments) add_stacks(segment, history_);
    if (with_traces) history_.copy_into(snapshot, devices_);
    return snapshot;
  }

  void recordHistory(bool enabled, caching::CreateContextFn gather, size_t capacity,
                     caching::RecordContext level, bool clear,
                     const std::vector<std::string>& skipped) override {
    history_.configure(enabled, gather, capacity, level, clear, skipped, devices_);
  }

  bool isHistoryEnabled() override { return history_.is_enabled(); }

  void recordAnnotation(const std::vector<std::pair<std::string, std::string>>& fields) override {
    if (history_.is_enabled()) history_.annotate(fields);
  }

  void pushCompileContext(std::string& name) override { History::compile_contexts.push_back(name); }

  void popCompileContext() override {
    if (!History::compile_contexts.empty()) History::compile_contexts.pop_back();
  }

  void setUserMetadata(const std::string& text) override { History::metadata = text; }
  std::string getUserMetadata() override { return History::metadata; }

  // Other devices and processes

  void enablePeerAccess(DeviceIndex reader, DeviceIndex owner) override {
    native_.enablePeerAccess(reader, owner);
    check(vramkit_torch_grant_peer(owner, reader));
  }

  cudaError_t memcpyAsync(void* to, int to_device, const void* from, int from_device, size_t bytes,
                          cudaStream_t stream, bool peers) override {
    // Between devices that are not peers, only the second call can copy mapped memory.
    return peers || to_device == from_device
               ? cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream)
               : cudaMemcpyPeerAsync(to, to_device, from, from_device, bytes, stream);
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    native_.copy_data(to, from, bytes);
  }

  caching::ShareableHandle shareIpcHandle(void* ptr) override {
    auto block = block_at(ptr);
    if (!block || block->outside) return native_.shareIpcHandle(ptr);
    return {0, export_ticket(block->ptr)};
  }

  std::shared_ptr<void> getIpcDevPtr(std::string handle) override {
    if (!handle.starts_with(kTicketPrefix)) return native_.getIpcDevPtr(std::move(handle));
    return open_ticket(handle);
  }

  // Private pools

  void beginAllocateToPool(DeviceIndex device, MempoolId_t pool,
                           PrivatePools::Filter filter) override {
    private_pools_.begin(device, pool, std::move(filter));
  }

  void endAllocateToPool(DeviceIndex device, MempoolId_t pool) override {
    private_pools_.end(device, pool);
  }

  void setUseOnOOM(DeviceIndex device, MempoolId_t pool, bool used) override {
    native_.setUseOnOOM(device, pool, used);
    if (used) requests_.expect_spare_pool(device);
  }

  caching::CheckpointDelta setCheckpointPoolState(
      DeviceIndex device, std::shared_ptr<caching::AllocatorState> state) override {
    auto delta = native_.setCheckpointPoolState(device, std::move(state));
    for (void* ptr : delta.ptrs_freed) {
      observers_.announce_free(ptr);
      bool is_outside;
      is_known(vramkit_torch_free(reinterpret_cast<DevicePtr>(ptr), &is_outside));
    }
    std::unordered_set<void*> revived;
    for (auto& data : delta.dataptrs_allocd) {
      void* ptr = data.release_context();
      data = c10::DataPtr(ptr, ptr, free_block, data.device());
      revived.insert(ptr);
    }
    private_pools_.revive(device, revived);
    for (void* ptr : revived) observers_.announce(ptr);
    return delta;
  }

#define FORWARD(Result, name, parameters, ...) \
  Result name parameters override { return native_.name(__VA_ARGS__); }

  FORWARD(void, releasePool, (DeviceIndex device, MempoolId_t pool), device, pool)
  FORWARD(int, getPoolUseCount, (DeviceIndex device, MempoolId_t pool), device, pool)
  FORWARD(void, setNoSplit, (DeviceIndex device, MempoolId_t pool), device, pool)
  FORWARD(void, createOrIncrefPool,
          (DeviceIndex device, MempoolId_t pool, std::shared_ptr<CUDAAllocator> source), device,
          pool, std::move(source))
  FORWARD(bool, checkPoolLiveAllocations,
          (DeviceIndex device, MempoolId_t pool, const std::unordered_set<void*>& live), device,
          pool, live)
  FORWARD(std::shared_ptr<caching::AllocatorState>, getCheckpointState,
          (DeviceIndex device, MempoolId_t pool), device, pool)
  FORWARD(std::vector<caching::StreamSegmentSize>, getExpandableSegmentSizes, (DeviceIndex device),
          device)
  // NCCL learns of the segments of a registered `MemPool` this way.
  FORWARD(void, attachAllocatorTraceTracker, (caching::AllocatorTraceTracker tracker), tracker)

  // What later releases add

#if TORCH_VERSION_MINOR >= 12
  FORWARD(void, attachOomRejectionObserver, (caching::OomRejectionObserver observer), observer)

  History::Context getContextForPointer(const void* ptr) override {
    return history_.context_of(reinterpret_cast<DevicePtr>(ptr));
  }
#endif
#if TORCH_VERSION_MINOR >= 13
  FORWARD(void, markCaptureBegin, (DeviceIndex device), device)
  FORWARD(void, markCaptureEnd, (DeviceIndex device), device)

  c10::DataPtr allocateWithAddress(size_t size, void* address) override {
    auto stream = c10::cuda::getCurrentCUDAStream();
    TORCH_CHECK(private_pools_.claims(stream.device_index(), stream),
                "vramkit places a tensor at a given address only within a torch.cuda.MemPool");
    void* ptr = native_.allocateWithAddress(size, address).release_context();
    if (ptr) {
      private_pools_.enter(stream.device_index(), stream, ptr, size);
      observers_.announce(ptr);
    }
    return {ptr, ptr, free_block, stream.device()};
  }
#endif
#if TORCH_VERSION_MINOR >= 14
  bool supportsUserMetadata() override { return true; }

  void annotateMemory(const void* ptr, const std::string& text) override {
    auto block = block_at(ptr);
    if (block && history_.is_enabled()) history_.note(History::Action::ANNOTATE, *block, text);
  }
#endif
#if TORCH_VERSION_MINOR >= 16
  FORWARD(bool, isCaptureContext, (DeviceIndex device), device)

  void restoreExpandableSegment(DeviceIndex device, cudaStream_t stream, MempoolId_t pool,
                                bool is_small, size_t address, size_t reserved, size_t segment,
                                caching::Expandable_Segments_Handle_Type handle_type,
                                const std::vector<std::pair<size_t, size_t>>& mapped) override {
    native_.restoreExpandableSegment(device, stream, pool, is_small, address, reserved, segment,
                                     handle_type, mapped);
    private_pools_.recount(device);
  }
#endif

 private:
  DeviceIndex valid(DeviceIndex device) {
    TORCH_CHECK(0 <= device && device < devices_, "there is no CUDA device ", int(device),
                ", or CUDA is not initialised");
    return device;
  }

  caching::CUDAAllocator& native_;
  std::atomic<bool> caching_ = true;
  std::atomic<int> devices_ = 0;
  PrivatePools private_pools_;
  History history_;
  Observers observers_{history_};
  Requests requests_{native_, private_pools_, observers_};
};

void free_block(void* ptr) { installed->raw_delete(ptr); }

}  // namespace
}  // namespace vramkit

// Gives null, or else why it is too late.
extern "C" __attribute__((visibility("default"))) const char* vramkit_torch_install() {
  using namespace vramkit;
  auto* native = caching::get();
  if (native->initialized()) return "CUDA is initialised already";
  installed = new Allocator(*native);
  caching::allocator.store(installed);
  // The device-generic calls of `torch.accelerator` look here. An offer is ignored if its priority
  // is below that of PyTorch's own, which differs between releases.
  for (uint8_t priority = 0; c10::GetAllocator(c10::kCUDA) != installed; ++priority) {
    c10::SetAllocator(c10::kCUDA, installed, priority);
  }
  return nullptr;
}
