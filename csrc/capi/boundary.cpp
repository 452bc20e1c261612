// Errors and sized structs of the C API.
#include "capi/boundary.h"

#include <algorithm>
#include <cstring>

namespace norn::capi {
namespace {

constexpr std::size_t kMaxStructSize = 4096;

thread_local std::string error_text;
thread_local const char* last_error = "";

norn_status record(norn_status status, const char* message) noexcept {
  try {
    last_error = error_text.assign(message).c_str();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";
  }
  return status;
}

norn_status status_of(Error::Kind kind) {
  switch (kind) {
    case Error::Kind::syntax: return NORN_ERROR_SYNTAX;
    case Error::Kind::fusion: return NORN_ERROR_FUSION;
    case Error::Kind::argument: return NORN_ERROR_ARGUMENT;
    case Error::Kind::device: return NORN_ERROR_DEVICE;
    case Error::Kind::memory: return NORN_ERROR_MEMORY;
    case Error::Kind::callback: return NORN_ERROR_CALLBACK;
    case Error::Kind::internal: break;
  }
  return NORN_ERROR_INTERNAL;
}

}  // namespace

norn_status record_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return record(status_of(error.kind()), error.what());
  } catch (const std::bad_alloc&) {
    return record(NORN_ERROR_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return record(NORN_ERROR_INTERNAL, error.what());
  } catch (...) {
    return record(NORN_ERROR_INTERNAL, "an unknown exception");
  }
}

void check_struct_size(std::size_t size, const char* name) {
  if (size < sizeof(std::size_t) || size > kMaxStructSize || size % sizeof(std::size_t) != 0)
    fail(Error::Kind::argument, "the size of a {0} is {1}; set it to sizeof({0})", name, size);
}

void copy_sized(const void* given, void* known, std::size_t known_size, const char* name) {
  const std::size_t size = *static_cast<const std::size_t*>(given), shared = std::min(size, known_size);
  check_struct_size(size, name);
  const auto* bytes = static_cast<const char*>(given);
  if (std::any_of(bytes + shared, bytes + size, [](char byte) { return byte != 0; }))
    fail(Error::Kind::argument, "a {} sets a member that Norn {} does not have", name, version());
  std::memcpy(known, given, shared);
}

void check_flags(std::uint64_t flags, std::uint64_t known, const char* name) {
  if (flags & ~known)
    fail(Error::Kind::argument, "a {} sets flags {:#x}, which Norn {} does not have", name, flags & ~known, version());
}

}  // namespace norn::capi

const char* norn_last_error() { return norn::capi::last_error; }

const char* norn_version() { return norn::version(); }
