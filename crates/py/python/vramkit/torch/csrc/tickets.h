// Our tickets as the handles that PyTorch sends between processes.
#pragma once

#include <c10/cuda/CUDAFunctions.h>

#include <memory>
#include <string>

#include "status.h"

namespace vramkit {

// PyTorch's own handles begin with a small version number.
constexpr std::string_view kTicketPrefix = "vramkit:";

inline std::string export_ticket(DevicePtr ptr) {
  std::string handle(kTicketPrefix);
  auto append = [](void* out, const uint8_t* ticket, size_t length) noexcept {
    static_cast<std::string*>(out)->append(ticket, ticket + length);
  };
  check(vramkit_torch_export(ptr, append, &handle));
  return handle;
}

inline std::shared_ptr<void> open_ticket(std::string_view handle) {
  handle.remove_prefix(kTicketPrefix.size());
  auto* ticket = reinterpret_cast<const uint8_t*>(handle.data());
  DevicePtr ptr = 0;
  check(vramkit_torch_import(c10::cuda::current_device(), ticket, handle.size(), &ptr));
  auto close = [](void* ptr) { vramkit_torch_close_import(reinterpret_cast<DevicePtr>(ptr)); };
  return {reinterpret_cast<void*>(ptr), close};
}

}  // namespace vramkit
