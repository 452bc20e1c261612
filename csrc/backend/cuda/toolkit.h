// NVRTC and the driver, each loaded at its first use. Nothing of CUDA's headers shows here.
#pragma once

#include <norn/types.h>

#include <functional>
#include <memory>

namespace norn::cuda {

struct Image {
  /// Empty when the architecture is newer than the compiler.
  std::string cubin;
  std::string ptx;

  std::string serialize() const;
  static Image deserialize(const std::string& bytes);
};

/// In place of a driver's version, for an image that is not going to be loaded.
inline constexpr int kAnyDriver = 0;

/// Needs no GPU. `architecture` is a compute capability such as 90. It and the driver's version choose the NVRTC.
Image compile(const std::string& source, int architecture, int driver_version = kAnyDriver);
/// Everything that the image depends on.
std::string cache_key(const std::string& source, int architecture, int driver_version);

struct Context;

/// A stream, with the context that it belongs to.
struct Queue {
  Device device;
  Stream stream = nullptr;
  const Context* context = nullptr;
  /// Never used again for another context, nor for this one after a reset.
  std::uint64_t context_id = 0;
};

/// Each releases its object when the last copy goes, unless the object went with its context.
using Event = std::shared_ptr<void>;
using Memory = std::shared_ptr<void>;

class Module {
 public:
  virtual ~Module() = default;
  virtual void launch(const Queue& queue, int function, std::int64_t blocks, std::int64_t threads,
                      void** parameters) const = 0;
};

/// Every call leaves the thread's current context as it was, and throws when the driver reports a failure.
/// None blocks the host, unless its name or its comment says so, or spoils a graph capture on another stream.
class Driver {
 public:
  virtual ~Driver() = default;

  /// The newest CUDA release that the driver serves: 12040 for 12.4.
  virtual int version() = 0;
  virtual std::string name(Device device) = 0;
  virtual int architecture(Device device) = 0;
  /// The stream's own context; for the default stream the current one if it is on `device`, and else the primary one.
  virtual Queue queue(Device device, Stream stream) = 0;
  /// False once the host has destroyed or reset the queue's context. Its modules, events and `allocate_now` memory
  /// are then gone, and the queue is good only for `release`.
  virtual bool is_alive(const Queue& queue) = 0;
  virtual bool is_capturing(const Queue& queue) = 0;
  virtual void in_context(const Queue& queue, const std::function<void()>& body) = 0;
  virtual std::unique_ptr<Module> load(const Queue& queue, const Image& image, int functions) = 0;

  /// In stream order. On a GPU without memory pools, `release` waits for the stream.
  virtual void* allocate(const Queue& queue, std::size_t bytes) = 0;
  virtual void release(const Queue& queue, void* data) noexcept = 0;
  /// Outside any stream's order, on the device or as pinned host memory.
  virtual Memory allocate_now(const Queue& queue, std::size_t bytes, bool on_host) = 0;

  virtual void upload(const Queue& queue, void* to, const void* from, std::size_t bytes) = 0;
  virtual void download(const Queue& queue, void* to, const void* from, std::size_t bytes) = 0;
  /// Ordered after the earlier work of both queues, and before their later work.
  virtual void copy(const Queue& to_queue, void* to, const Queue& from_queue, const void* from, std::size_t bytes) = 0;
  virtual void write(const Queue& queue, std::uint64_t* to, std::uint64_t value) = 0;

  virtual Event record(const Queue& queue, bool timed = false) = 0;
  /// An event of a dead context counts as complete.
  virtual void wait_on_host(const Event& event) = 0;
  virtual void wait_on_host(const Queue& queue) = 0;
  /// Both events have completed.
  virtual double milliseconds(const Event& start, const Event& stop) = 0;
};

/// Throws, with the reason, when there is no usable driver.
Driver& driver();

}  // namespace norn::cuda
