// What every function of the C API shares: its handles, its errors and its sized structs.
#pragma once

#include <dlpack/dlpack.h>
#include <norn/c_api.h>
#include <norn/custom.h>
#include <norn/program.h>

#include <deque>
#include <mutex>

#include "support/error.h"

struct norn_generator {
  norn::Generator generator;
};

struct norn_registry {
  norn::Registry registry;
};

struct norn_program {
  explicit norn_program(norn::Program compiled);
  norn_program(const norn_program&) = delete;

  norn::Program program;
  norn_signature signature{};
  /// What `signature` points to.
  std::deque<norn_entry> entries;
  std::vector<const norn_entry*> entry_list;
  std::deque<std::vector<const char*>> string_lists;

  mutable std::mutex mutex;
  /// By format; each is written when it is first asked for.
  mutable std::array<std::string, 3> explanations;
};

namespace norn::capi {

/// Makes the exception in flight this thread's last error.
norn_status record_exception() noexcept;

template <class Body>
norn_status guarded(Body body) noexcept {
  try {
    body();
    return NORN_OK;
  } catch (...) {
    return record_exception();
  }
}

/// Calls a hook of the host's, which may be C++ and throw.
template <class Hook, class... Arguments>
auto call_hook(const char* name, Hook hook, Arguments... arguments) {
  try {
    return hook(arguments...);
  } catch (const std::exception& error) {
    fail(Error::Kind::callback, "the {} hook failed: {}", name, error.what());
  } catch (...) {
    fail(Error::Kind::callback, "the {} hook failed", name);
  }
}

template <class T>
T& required(T* pointer, const char* name) {
  if (!pointer) fail(Error::Kind::argument, "'{}' must not be null", name);
  return *pointer;
}

/// Refuses a `size` that no release's struct can have.
void check_struct_size(std::size_t size, const char* name);
void copy_sized(const void* given, void* known, std::size_t known_size, const char* name);

/// A struct of any release. What it lacks is zero, and what this release does not know must be.
template <class T>
T read_sized(const T* given, const char* name) {
  T known{};
  if (given) copy_sized(given, &known, sizeof known, name);
  return known;
}

void check_flags(std::uint64_t flags, std::uint64_t known, const char* name);

}  // namespace norn::capi
