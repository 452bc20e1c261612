// The driver's objects, and the wrapper that every entry point runs in.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <thread>

#include "ptx/interpreter.h"

namespace sim {

constexpr int kDevices = 2;
constexpr u64 kDeviceBytes = u64{80} << 30;
constexpr u32 kMaxDynamicShared = 227 << 10, kDefaultShared = 48 << 10;

// Names a handle or a piece of work. Never reused, so a stale handle is always caught. 0 names nothing.
using Id = u64;

// Something that a stream does, once the host needs it done.
struct Work {
  std::function<void()> action;  // may be empty
  bool survives_fault = false;   // bookkeeping that goes on after a kernel has failed
  std::vector<Id> after;
  Id context = 0;
  bool polled = false;
};

struct Graph {
  std::map<Id, Work> nodes;
  std::vector<std::shared_ptr<Allocation>> allocations;
  std::set<u64> freed;  // addresses
  Id context = 0;
};

struct Capture {
  Graph graph;
  CUstreamCaptureMode mode;
  Id origin;
  std::thread::id thread;
  bool invalidated = false, ended = false;
};

struct Stream {
  Id id = 0, context = 0;
  bool blocking = true;  // ordered against the legacy stream
  Id last = 0;
  std::shared_ptr<Capture> capture;
  std::vector<Id> frontier;  // the captured nodes that the next one follows
};

struct Event {
  Id context = 0;
  bool timed = true;
  Id work = 0;
  std::shared_ptr<double> milliseconds;
  std::shared_ptr<Capture> capture;
  std::vector<Id> frontier;
};

struct Context {
  Id id = 0;
  int device = 0;
  Id legacy_stream = 0;
  std::map<std::thread::id, Id> thread_streams;
  std::map<Id, Id> blocking_work;  // by stream: what the legacy stream's next work must follow
  std::optional<Fault> fault;
};

struct Module {
  Id context = 0;
  std::map<std::string, Id> functions;
  std::vector<u64> variables;
};

struct Function {
  Kernel kernel;
  Id context = 0;
  u32 max_dynamic_shared = 0;
};

struct Executable {
  Graph graph;
  Id source = 0, last = 0;
  bool frees_on_launch = false;
};

// A number from the environment.
int setting(const char* name, int otherwise);

struct Driver {
  const int architecture = setting("NORN_SIM_ARCHITECTURE", 90);
  const bool has_pools = setting("NORN_SIM_MEMORY_POOLS", 1) != 0;
  bool initialised = false;
  Id next_id = 16;  // above CU_STREAM_LEGACY and CU_STREAM_PER_THREAD
  u64 next_address = kDeviceWindow;
  struct Primary {
    Id context = 0;
    int references = 0;
  } primaries[kDevices];
  std::map<Id, Context> contexts;
  std::map<Id, Stream> streams;
  std::map<Id, Event> events;
  std::map<Id, Module> modules;
  std::map<Id, Function> functions;
  std::map<Id, Graph> graphs;
  std::map<Id, Executable> executables;
  std::map<Id, int> pools;  // to its device
  std::map<Id, Work> pending;
  AddressMap allocated;              // as the host's calls have left it
  AddressMap resident;               // as the work done so far has left it
  std::set<u64> dead;                // the handles and addresses that went with a context
  std::vector<u64> spare_addresses;  // of dead memory, which new memory gets again
  Statistics statistics;
  std::map<std::string, std::pair<int, CUresult>, std::less<>> planted_failures;
  Fault last_fault{CUDA_SUCCESS, ""};
};

struct ThreadState {
  static constexpr int kMaxContexts = 64;
  Id contexts[kMaxContexts];  // not a vector: static destructors call the driver after thread-local ones have run
  int depth = 0;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
};

Driver& driver();
ThreadState& this_thread();

// Runs `body` under the driver's lock, in the default floating-point environment, unless a failure was planted.
CUresult enter(std::string_view entry_point, const std::function<void()>& body);

// Fails, and counts an undefined use, if the handle or the address went with a context.
void forbid_dead(u64 handle, const char* kind, CUresult result);

template <class Object>
Object& find(std::map<Id, Object>& objects, const void* handle, const char* kind,
             CUresult result = CUDA_ERROR_INVALID_HANDLE) {
  const auto found = objects.find(reinterpret_cast<Id>(handle));
  if (found != objects.end()) return found->second;
  forbid_dead(reinterpret_cast<Id>(handle), kind, result);
  throw Fault{result, std::string("not a live ") + kind};
}

template <class Value>
Value& output(Value* pointer) {
  require(pointer, CUDA_ERROR_INVALID_VALUE, "a pointer argument is null");
  return *pointer;
}

template <class Handle, class Object>
Id create(Handle* handle, std::map<Id, Object>& objects, Object object) {
  output(handle) = reinterpret_cast<Handle>(driver().next_id);
  objects.emplace(driver().next_id, std::move(object));
  return driver().next_id++;
}

// release.cpp
extern const int kRelease;  // as cuDriverGetVersion gives it

// contexts.cpp
void check_device(CUdevice device);
void check_healthy(Id context);
Context& current_context();

// streams.cpp
Id create_stream(Id context, bool blocking);
Stream& find_stream(CUstream handle);

// A stream that is about to get work: it must belong to the current context.
Stream& working_stream(CUstream handle);

// Queues the work, or records it when the stream is capturing.
Id enqueue(Stream& stream, Work work);
void complete(Id work);
void complete_context(Id context);

// Blocks the host until the work is done, and throws the context's fault if it has one.
void host_wait(Id work, Id context);
void host_wait_for_context(Id context);

// graphs.cpp
[[noreturn]] void invalidate(Capture& capture, CUresult result, const char* message);

// Fails a call that is unsafe during capture, as the captures' modes and the thread's mode decide.
void forbid_during_capture();

// memory.cpp
std::shared_ptr<Allocation> allocate(Allocation::Kind kind, u64 bytes, int device, Id context);
void release(u64 address);

}  // namespace sim
