// Places the temporaries between segments, so that those whose lifetimes don't meet share memory.
#pragma once

#include <mutex>

#include "backend/backend.h"
#include "exec/binding.h"

namespace norn::exec {

/// The temporaries in one block of memory.
class Arena {
 public:
  struct Temporary {
    int address_slot = 0, bytes_slot = 0;
  };

  /// Gives the number of a bin that is free from now on, by preference one that last held as many bytes.
  int take(const Temporary& temporary);
  void give_back(int bin) { free_[bins_[bin].back().bytes_slot].push_back(bin); }
  /// For a piece of one of the temporaries.
  void add(const Binding::Part& part) { parts_.push_back(part); }
  bool empty() const { return bins_.empty(); }
  /// Writes each temporary's address into the frame, and gives the bytes that all of them take.
  std::int64_t place(std::intptr_t base, Frame& frame) const;

 private:
  std::vector<std::vector<Temporary>> bins_;
  std::vector<Binding::Part> parts_;
  /// The free bins, by the slot with the bytes that each last held.
  std::map<int, std::vector<int>> free_;
};

struct Arenas {
  /// `devices` has every segment's device.
  Arenas(std::span<const segmenter::Segment> segments, std::span<const segmenter::Batch> batches,
         const Binding& binding, const std::vector<Device>& devices);

  /// One for each of `devices`.
  std::vector<Arena> on_device;
  /// The host's side of copies between devices. Nothing in it is reused, since a copy may still be under way.
  Arena staged;
};

/// Pinned host memory, kept from call to call because it is slow to get.
class StagingPool {
 public:
  struct Block {
    std::shared_ptr<void> memory;
    std::int64_t bytes = 0;
    /// The memory goes with this queue's context.
    backend::Queue owner;
    /// The end of the copies that use it.
    std::vector<std::shared_ptr<const backend::Event>> copies;
  };
  /// Waits for the copies of the call that last had the block.
  Block take(std::int64_t bytes, const backend::Queue& queue);
  void give_back(Block block);

 private:
  std::mutex mutex_;
  std::vector<Block> blocks_;
};

}  // namespace norn::exec
