// The source of keyless draws, outside and inside CUDA graphs.
#pragma once

#include <norn/types.h>

#include <atomic>
#include <memory>

namespace norn {

/// A Philox stream: a seed, and an offset in 32-bit words. Runs on many threads get disjoint offsets.
class NORN_API Generator {
 public:
  explicit Generator(std::uint64_t seed = 0, std::uint64_t offset = 0) : seed_(seed) { set_offset(offset); }

  std::uint64_t seed() const { return seed_; }
  std::uint64_t offset() const { return offset_; }
  /// Starts the stream of `seed` from offset 0.
  void set_seed(std::uint64_t seed) {
    seed_ = seed;
    offset_ = 0;
  }
  /// Refuses an offset that is not a multiple of 4.
  void set_offset(std::uint64_t offset);
  /// Takes `positions` draws' worth of the stream, and returns the offset of the first.
  std::uint64_t reserve(std::uint64_t positions) { return offset_.fetch_add(4 * positions); }

 private:
  std::atomic<std::uint64_t> seed_;
  std::atomic<std::uint64_t> offset_;
};

/// The state of a host's own generator. The host advances its offset by 4 * Signature::positions for each run.
struct RandomState {
  std::uint64_t seed = 0;
  std::uint64_t offset = 0;
  /// Under graph capture: device memory that is read in place of `seed`, and that is added to `offset`.
  const std::uint64_t* device_seed = nullptr;
  const std::uint64_t* device_offset = nullptr;
};

/// Serves one CUDA graph. Make it before the capture, pass it to each captured run, and keep it as long as the graph.
class NORN_API Capture {
 public:
  Capture(Generator& generator, Device device);
  /// Reserves the graph's offsets and uploads them. Call it before each launch of the graph, on the same stream.
  void before_replay(Stream stream);

  struct State;
  State& state() const { return *state_; }  ///< Not part of the API.

 private:
  std::shared_ptr<State> state_;
};

}  // namespace norn
