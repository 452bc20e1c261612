// The contexts that Norn works in: which one a stream means, and whether the host has destroyed it since.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "backend/cuda/toolkit/api.h"

namespace norn::cuda {

/// One life of a context. A primary context starts another after a reset, under the same handle.
///
/// Once the host has destroyed or reset a context, passing its handle, or that of anything in it, to the driver is
/// undefined, even to ask whether it lives. Any address may be asked about, though, and no buffer id is used twice. So
/// Norn leaves a witness in each context: one byte, which goes when the context does.
struct Context {
  CUcontext handle = nullptr;
  std::uint64_t id = 0;
  CUdeviceptr witness = 0;
  std::uint64_t witness_buffer_id = 0;
};

bool is_alive(const Api& api, const Context& context);

/// The contexts of one GPU. Each Context stays valid for as long as this does.
class Contexts {
 public:
  Contexts(const Api& entries, Device device, CUdevice handle) : api(entries), device_(device), handle_(handle) {}

  /// As Driver::queue chooses it.
  const Context& of(Stream stream);

 private:
  const Context* current_if_usable();
  const Context& primary();
  const Context* find(std::uint64_t id);
  const Context& add_current(CUcontext handle, std::uint64_t id);
  CUdevice current_device() const;

  const Api& api;
  const Device device_;
  const CUdevice handle_;
  std::atomic<const Context*> primary_ = nullptr, last_found_ = nullptr;
  std::mutex mutex_;
  std::map<std::uint64_t, Context> by_id_;
};

/// Set in the child of a fork, where the driver must not be called.
inline std::atomic<bool> forked = false;

/// Runs `body`, which releases something, in its context. False if that is gone, and `body` did not run.
template <class Body>
bool release_in(const Api& api, const Context& context, Body body) noexcept {
  if (forked) return true;
  try {
    if (!is_alive(api, context)) return false;
    const Current current(api, context.handle);
    const BesideCapture beside(api);
    body();
  } catch (const std::exception&) {
    // A release has nobody to tell.
  }
  return true;
}

}  // namespace norn::cuda
