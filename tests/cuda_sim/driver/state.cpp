// The driver's lock, its error reports, and the controls that tests use.
#include "driver/state.h"

#include <cfenv>
#include <cstdlib>
#include <mutex>

namespace sim {
namespace {

std::mutex driver_lock;

std::string_view without_version(std::string_view name) { return name.substr(0, name.find('_')); }

void fail_if_planted(std::string_view entry_point) {
  const auto planted = driver().planted_failures.find(entry_point);
  if (planted == driver().planted_failures.end() || --planted->second.first > 0) return;
  const CUresult result = planted->second.second;
  driver().planted_failures.erase(planted);
  throw Fault{result, "failed on request"};
}

const char* error_name(CUresult result) {
#define NAME(suffix) \
  case CUDA_ERROR_##suffix: return "CUDA_ERROR_" #suffix;
  // clang-format off
  switch (result) {
    case CUDA_SUCCESS: return "CUDA_SUCCESS";
    NAME(INVALID_VALUE) NAME(OUT_OF_MEMORY) NAME(NOT_INITIALIZED) NAME(DEINITIALIZED) NAME(STUB_LIBRARY)
    NAME(NO_DEVICE) NAME(INVALID_DEVICE) NAME(INVALID_IMAGE) NAME(INVALID_CONTEXT) NAME(NO_BINARY_FOR_GPU)
    NAME(ECC_UNCORRECTABLE) NAME(INVALID_PTX) NAME(JIT_COMPILER_NOT_FOUND) NAME(UNSUPPORTED_PTX_VERSION)
    NAME(INVALID_HANDLE) NAME(ILLEGAL_STATE) NAME(NOT_FOUND) NAME(NOT_READY) NAME(ILLEGAL_ADDRESS)
    NAME(LAUNCH_OUT_OF_RESOURCES) NAME(LAUNCH_TIMEOUT) NAME(CONTEXT_IS_DESTROYED) NAME(ASSERT)
    NAME(ILLEGAL_INSTRUCTION) NAME(MISALIGNED_ADDRESS) NAME(INVALID_ADDRESS_SPACE) NAME(INVALID_PC)
    NAME(LAUNCH_FAILED) NAME(NOT_PERMITTED) NAME(NOT_SUPPORTED) NAME(SYSTEM_DRIVER_MISMATCH)
    NAME(STREAM_CAPTURE_UNSUPPORTED) NAME(STREAM_CAPTURE_INVALIDATED) NAME(STREAM_CAPTURE_MERGE)
    NAME(STREAM_CAPTURE_UNMATCHED) NAME(STREAM_CAPTURE_UNJOINED) NAME(STREAM_CAPTURE_ISOLATION)
    NAME(STREAM_CAPTURE_IMPLICIT) NAME(CAPTURED_EVENT) NAME(STREAM_CAPTURE_WRONG_THREAD) NAME(UNKNOWN)
    default: return nullptr;
  }
    // clang-format on
#undef NAME
}

// Callers may keep a string for ever.
const char* intern(const std::string& text) {
  static auto* const texts = new std::set<std::string>;
  return texts->insert(text).first->c_str();
}

class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatingPoint() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_;
};

}  // namespace

int setting(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text && *text ? std::stoi(text) : otherwise;
}

void forbid_dead(u64 handle, const char* kind, CUresult result) {
  if (!driver().dead.contains(handle)) return;
  ++driver().statistics.counters.undefined_uses;
  throw Fault{result, std::string("undefined behaviour: not a live ") + kind + ", since its context was destroyed"};
}

Driver& driver() {
  static auto* const state = new Driver;  // never destroyed: static destructors still call the driver
  return *state;
}

ThreadState& this_thread() {
  thread_local ThreadState state{};
  return state;
}

CUresult enter(std::string_view entry_point, const std::function<void()>& body) {
  const std::lock_guard guard(driver_lock);
  const DefaultFloatingPoint floating_point;
  entry_point = without_version(entry_point);
  Fault failure;
  try {
    fail_if_planted(entry_point);
    require(driver().initialised || entry_point == "cuInit" || entry_point == "cuDriverGetVersion",
            CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
    body();
    return CUDA_SUCCESS;
  } catch (const Fault& fault) {
    failure = fault;
  } catch (const std::bad_alloc&) {
    failure = {CUDA_ERROR_OUT_OF_MEMORY, "the host is out of memory"};
  } catch (const std::exception& error) {
    failure = {CUDA_ERROR_UNKNOWN, error.what()};
  }
  if (failure.result != CUDA_ERROR_NOT_READY) {
    driver().last_fault = {failure.result, std::string(entry_point) + ": " + failure.message};
  }
  return failure.result;
}

}  // namespace sim

using namespace sim;

CUresult cuGetErrorName(CUresult error, const char** name) {
  if (!name) return CUDA_ERROR_INVALID_VALUE;
  *name = error_name(error);
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

// Gives the reason for the latest failure, so that it shows in the caller's own error message.
CUresult cuGetErrorString(CUresult error, const char** text) {
  const CUresult known = cuGetErrorName(error, text);
  const std::lock_guard guard(driver_lock);
  if (known == CUDA_SUCCESS && error != CUDA_SUCCESS && error == driver().last_fault.result) {
    *text = intern(driver().last_fault.message);
  }
  return known;
}

void norn_sim_read_counters(NornSimCounters* counters) {
  const std::lock_guard guard(driver_lock);
  const Driver& state = driver();
  *counters = state.statistics.counters;
  for (const auto& [address, allocation] : state.allocated) {
    counters->live_allocations += allocation->outstanding && allocation->kind < Allocation::kModuleVariable;
  }
  counters->live_modules = state.modules.size();
  counters->live_events = state.events.size();
  counters->live_streams = state.streams.size();
  for (const auto& [id, context] : state.contexts) counters->live_streams -= 1 + context.thread_streams.size();
}

void norn_sim_reset_counters() {
  const std::lock_guard guard(driver_lock);
  driver().statistics = {};
  for (const auto& [address, allocation] : driver().allocated) {
    allocation->sectors_read = allocation->sectors_written = 0;
  }
}

uint64_t norn_sim_count_instructions(const char* prefix) {
  const std::lock_guard guard(driver_lock);
  u64 total = 0;
  for (const auto& [opcode, count] : driver().statistics.by_opcode) total += opcode.starts_with(prefix) ? count : 0;
  return total;
}

int norn_sim_count_sectors(uint64_t address, uint64_t* read, uint64_t* written) {
  const std::lock_guard guard(driver_lock);
  const Allocation* allocation = driver().allocated.holder(address);
  if (read) *read = allocation ? allocation->sectors_read : 0;
  if (written) *written = allocation ? allocation->sectors_written : 0;
  return allocation != nullptr;
}

void norn_sim_fail_call(const char* entry_point, int nth, int result) {
  const std::lock_guard guard(driver_lock);
  const std::string name(without_version(entry_point));
  driver().planted_failures.erase(name);
  if (nth > 0) driver().planted_failures[name] = {nth, static_cast<CUresult>(result)};
}

const char* norn_sim_last_fault() {
  const std::lock_guard guard(driver_lock);
  return intern(driver().last_fault.message);
}

void norn_sim_clear_fault() {
  const std::lock_guard guard(driver_lock);
  const DefaultFloatingPoint floating_point;
  for (auto& [id, context] : driver().contexts) {
    if (context.fault) complete_context(id);
    context.fault.reset();
  }
  driver().last_fault = {CUDA_SUCCESS, ""};
  driver().planted_failures.clear();
}
