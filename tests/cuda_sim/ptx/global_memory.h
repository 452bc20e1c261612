// Device, managed and pinned memory, with a record of which bytes have been written.
#pragma once

#include <sys/mman.h>

#include <map>
#include <memory>

#include "fault.h"

namespace sim {

struct Allocation {
  enum Kind : uint8_t { kPlain, kStreamOrdered, kGraph, kManaged, kPinned, kModuleVariable, kModuleConstant };

  Allocation(Kind its_kind, u64 bytes) : kind(its_kind), size(bytes) {
    void* pages = mmap(nullptr, 2 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(pages != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY, "the host cannot map that much memory");
    data = static_cast<uint8_t*>(pages);
    written = is_shared_with_host() ? nullptr : data + size;
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() { munmap(data, 2 * size); }

  // The host and every device can use it.
  bool is_shared_with_host() const { return kind == kManaged || kind == kPinned; }
  bool holds(u64 start, u64 bytes) const { return bytes <= size && start - address <= size - bytes; }
  void forget_contents() { madvise(data, 2 * size, MADV_DONTNEED); }

  Kind kind;
  u64 size, address = 0, buffer_id = 0;
  uint8_t* data;
  uint8_t* written;  // 1 for each byte that has a value; null where the host writes unseen
  int device = 0;
  u64 context = 0;          // 0 for stream-ordered memory, which belongs to the device
  bool outstanding = true;  // false for a graph's allocation that no launch has made yet
  u64 sectors_read = 0, sectors_written = 0;
};

// Allocations by address.
class AddressMap : public std::map<u64, std::shared_ptr<Allocation>> {
 public:
  Allocation* holder(u64 address) const {
    Allocation* below = at_or_below(address);
    return below && below->holds(address, 1) ? below : nullptr;
  }

  // The allocation that holds the whole range. Otherwise throws a Fault with `result`.
  Allocation& checked(u64 address, u64 bytes, CUresult result) const {
    Allocation* below = at_or_below(address);
    if (below && below->holds(address, bytes)) return *below;
    std::string message = "out of bounds: " + std::to_string(bytes) + " bytes at " + hex(address);
    if (below && address - below->address < below->size + (1 << 20)) {
      throw Fault{result, message + ", which is offset " + std::to_string(address - below->address) +
                              " of an allocation of " + std::to_string(below->size) + " bytes"};
    }
    throw Fault{result, message + ", in no allocation (a host address, freed, or not yet allocated in stream order)"};
  }

 private:
  Allocation* at_or_below(u64 address) const {
    const auto above = upper_bound(address);
    return above == begin() ? nullptr : std::prev(above)->second.get();
  }
};

}  // namespace sim
