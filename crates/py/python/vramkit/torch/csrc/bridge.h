// Generated from src/bridge. Rewrite it with `VRAMKIT_BLESS=1 cargo test -p vramkit-py`.

#pragma once

#include <cstddef>
#include <cstdint>

namespace vramkit {
struct Stream;
template <typename T> using MaybeUninit = T;
}

namespace vramkit {

constexpr static const uint64_t NO_LIMIT = 18446744073709551615ull;

enum class Status : int32_t {
  Ok,
  OutOfMemory,
  UnknownBlock,
  Failed,
};

using RawStream = size_t;
constexpr static const RawStream RawStream_LEGACY = 1;
constexpr static const RawStream RawStream_PER_THREAD = 2;

using DevicePtr = uint64_t;
constexpr static const DevicePtr DevicePtr_NULL = 0;

struct LiveBlock {
  DevicePtr ptr;
  uint64_t granted;
  uint64_t requested;
  RawStream stream;
  uint32_t device;
  bool outside;
};

struct Counter {
  uint64_t current;
  uint64_t peak;
  uint64_t added;
  uint64_t removed;
};

struct Counters {
  Counter blocks;
  Counter granted;
  Counter requested;
};

struct Statistics {
  Counters all;
  Counters small;
  Counters large;
  Counter held;
  uint64_t pages;
};

extern "C" {

const char *vramkit_torch_last_error();

Status vramkit_torch_open_stream(uint32_t device,
                                 RawStream stream,
                                 MaybeUninit<const Stream*> *out);

Status vramkit_torch_find_stream(uint32_t device,
                                 RawStream stream,
                                 MaybeUninit<const Stream*> *out);

bool vramkit_torch_try_allocate(const Stream *stream, uint64_t bytes, MaybeUninit<DevicePtr> *out);

Status vramkit_torch_allocate(const Stream *stream,
                              uint64_t bytes,
                              bool is_tagged,
                              MaybeUninit<DevicePtr> *out);

Status vramkit_torch_free(DevicePtr ptr, MaybeUninit<bool> *is_outside);

Status vramkit_torch_enter_outside(const LiveBlock *block);

Status vramkit_torch_record_use(DevicePtr ptr, const Stream *stream);

Status vramkit_torch_record_raw_use(DevicePtr ptr, uint32_t device, RawStream stream);

Status vramkit_torch_block(DevicePtr ptr, MaybeUninit<LiveBlock> *out);

Status vramkit_torch_resident_blocks(uint32_t device,
                                     void (*each)(void*, const LiveBlock*),
                                     void *context);

bool vramkit_torch_is_tagging();

Status vramkit_torch_statistics(uint32_t device, MaybeUninit<Statistics> *out);

Status vramkit_torch_reset_peaks(uint32_t device);

Status vramkit_torch_reset_totals(uint32_t device);

Status vramkit_torch_trim(uint32_t device);

Status vramkit_torch_limit(uint32_t device, MaybeUninit<uint64_t> *out);

Status vramkit_torch_set_framework_limit(uint32_t device, uint64_t limit);

Status vramkit_torch_set_outside(uint32_t device, uint64_t bytes);

Status vramkit_torch_room_outside(uint32_t device, MaybeUninit<uint64_t> *out);

Status vramkit_torch_largest_request(uint32_t device, MaybeUninit<uint64_t> *out);

Status vramkit_torch_grant_peer(uint32_t device, uint32_t peer);

Status vramkit_torch_export(DevicePtr ptr,
                            void (*take)(void*, const uint8_t*, size_t),
                            void *context);

Status vramkit_torch_import(uint32_t device,
                            const uint8_t *ticket,
                            size_t length,
                            MaybeUninit<DevicePtr> *out);

Status vramkit_torch_close_import(DevicePtr ptr);

}  // extern "C"

}  // namespace vramkit
