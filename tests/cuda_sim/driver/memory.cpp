// Allocation, copies and fills.
#include <cstring>

#include "driver/state.h"

namespace sim {
namespace {

constexpr u64 kAllocationGap = u64{1} << 36;  // an index that wraps at 32 bits lands in no other allocation
constexpr uint8_t kUnwrittenByte = 0xcd;

u64 address_of(const void* pointer) { return reinterpret_cast<u64>(pointer); }

u64 bytes_in_use(int device) {
  u64 total = 0;
  for (const auto& [address, allocation] : driver().allocated) {
    if (allocation->device == device && allocation->kind != Allocation::kPinned) total += allocation->size;
  }
  return total;
}

bool is_stream_ordered(Allocation::Kind kind) {
  return kind == Allocation::kStreamOrdered || kind == Allocation::kGraph;
}

void require_pools() { require(driver().has_pools, CUDA_ERROR_NOT_SUPPORTED, "the device has no memory pools"); }

void write_attribute(const Allocation& allocation, CUpointer_attribute attribute, void* value) {
  const auto give = [&]<class Value>(Value answer) { output(static_cast<Value*>(value)) = answer; };
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return give(allocation.kind == Allocation::kPinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return give(allocation.device);
    case CU_POINTER_ATTRIBUTE_CONTEXT: return give(reinterpret_cast<CUcontext>(allocation.context));
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return give(CUdeviceptr{allocation.address});
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return give(size_t{allocation.size});
    case CU_POINTER_ATTRIBUTE_BUFFER_ID: return give(allocation.buffer_id);
    default: throw Fault{CUDA_ERROR_NOT_SUPPORTED, "the attribute is not modelled"};
  }
}

Allocation& freeable(u64 address, bool pinned) {
  forbid_dead(address, "allocation", CUDA_ERROR_INVALID_VALUE);
  Allocation* allocation = driver().allocated.holder(address);
  const bool is_start = allocation && allocation->address == address;
  require(is_start && (pinned ? allocation->kind == Allocation::kPinned : allocation->kind < Allocation::kPinned),
          CUDA_ERROR_INVALID_VALUE, "not the start of a live allocation of that kind");
  return *allocation;
}

// Like the real driver, waits for the context first unless the memory is stream-ordered.
void free_now(u64 address, bool pinned) {
  current_context();
  forbid_during_capture();
  if (address == 0) return;
  Allocation& allocation = freeable(address, pinned);
  if (allocation.context) host_wait_for_context(allocation.context);
  allocation.outstanding = false;
  release(address);
}

u64 allocate_now(Allocation::Kind kind, u64 bytes) {
  const Context& context = current_context();
  forbid_during_capture();
  require(bytes > 0 || kind == Allocation::kPinned, CUDA_ERROR_INVALID_VALUE, "the size is 0");
  return bytes ? allocate(kind, bytes, context.device, context.id)->address : 0;
}

void allocate_in_order(CUdeviceptr& address, u64 bytes, int device, Stream& stream) {
  require_pools();
  if (!stream.capture) forbid_during_capture();
  address = 0;
  if (bytes == 0) return;
  const auto allocation = allocate(stream.capture ? Allocation::kGraph : Allocation::kStreamOrdered, bytes, device, 0);
  address = allocation->address;
  if (stream.capture) {
    allocation->outstanding = false;
    stream.capture->graph.allocations.push_back(allocation);
  }
  const auto arrive = [weak = std::weak_ptr(allocation)] {
    const auto arriving = weak.lock();
    if (!arriving) return;
    if (arriving->kind == Allocation::kGraph) arriving->forget_contents();
    driver().resident[arriving->address] = arriving;
  };
  enqueue(stream, {arrive, true});
}

void check_device_range(u64 address, u64 bytes) {
  forbid_dead(address, "allocation", CUDA_ERROR_INVALID_VALUE);
  driver().allocated.checked(address, bytes, CUDA_ERROR_INVALID_VALUE);
}

// Returns whether the range is pinned.
bool check_host_range(const void* pointer, u64 bytes) {
  const u64 address = address_of(pointer);
  require(address != 0 && address < kDeviceWindow, CUDA_ERROR_INVALID_VALUE, "not a host address");
  if (!driver().allocated.holder(address)) return false;
  check_device_range(address, bytes);
  return true;
}

struct Bytes {
  uint8_t *data, *written;
};

Bytes resolve(u64 address, u64 bytes) {
  const Allocation& allocation = driver().resident.checked(address, bytes, CUDA_ERROR_ILLEGAL_ADDRESS);
  const u64 offset = address - allocation.address;
  return {allocation.data + offset, allocation.written ? allocation.written + offset : nullptr};
}

Bytes host_bytes(const void* pointer, u64 bytes, bool pinned) {
  return pinned ? resolve(address_of(pointer), bytes) : Bytes{static_cast<uint8_t*>(const_cast<void*>(pointer))};
}

// Bytes that were never written stay so on the device, and reach the host as a pattern that stands out.
void transfer(Bytes to, Bytes from, u64 bytes) {
  std::memmove(to.data, from.data, bytes);
  if (to.written && from.written) {
    std::memmove(to.written, from.written, bytes);
  } else if (to.written) {
    std::memset(to.written, 1, bytes);
  } else if (from.written && std::memchr(from.written, 0, bytes)) {
    for (u64 i = 0; i < bytes; ++i) to.data[i] = from.written[i] ? to.data[i] : kUnwrittenByte;
  }
}

// A call that waits cannot be captured.
Stream& synchronous_stream() {
  Stream& stream = working_stream(nullptr);
  forbid_during_capture();
  return stream;
}

// Pageable memory is staged before the call returns, and even the synchronous call may return before the copy lands.
// Pinned memory, and any memory in a graph, is read when the copy runs.
void upload(u64 to, const void* from, u64 bytes, Stream& stream, bool synchronous) {
  if (bytes == 0) return;
  check_device_range(to, bytes);
  const bool pinned = check_host_range(from, bytes);
  if (pinned || stream.capture) {
    const Id work = enqueue(stream, {[=] { transfer(resolve(to, bytes), host_bytes(from, bytes, pinned), bytes); }});
    if (synchronous) host_wait(work, stream.context);
    return;
  }
  if (synchronous) host_wait(enqueue(stream, {}), stream.context);
  const auto* first = static_cast<const uint8_t*>(from);
  enqueue(stream, {[=, staged = std::vector(first, first + bytes)]() mutable {
            transfer(resolve(to, bytes), {staged.data()}, bytes);
          }});
}

// A copy to pageable memory waits, whichever call asked for it.
void download(void* to, u64 from, u64 bytes, Stream& stream, bool synchronous) {
  if (bytes == 0) return;
  check_device_range(from, bytes);
  const bool pinned = check_host_range(to, bytes);
  const Id work = enqueue(stream, {[=] { transfer(host_bytes(to, bytes, pinned), resolve(from, bytes), bytes); }});
  if (synchronous || (!pinned && !stream.capture)) host_wait(work, stream.context);
}

void copy(u64 to, u64 from, u64 bytes, Stream& stream) {
  if (bytes == 0) return;
  check_device_range(to, bytes);
  check_device_range(from, bytes);
  require(to + bytes <= from || from + bytes <= to, CUDA_ERROR_INVALID_VALUE, "the ranges overlap");
  enqueue(stream, {[=] { transfer(resolve(to, bytes), resolve(from, bytes), bytes); }});
}

template <class Word>
void fill(u64 address, Word value, u64 count, Stream& stream) {
  if (count == 0) return;
  require(address % sizeof value == 0 && count <= kDeviceBytes, CUDA_ERROR_INVALID_VALUE, "misaligned, or too long");
  const u64 bytes = count * sizeof value;
  check_device_range(address, bytes);
  enqueue(stream, {[=] {
            const auto [data, written] = resolve(address, bytes);
            for (u64 i = 0; i < bytes; i += sizeof value) std::memcpy(data + i, &value, sizeof value);
            if (written) std::memset(written, 1, bytes);
          }});
}

}  // namespace

std::shared_ptr<Allocation> allocate(Allocation::Kind kind, u64 bytes, int device, Id context) {
  Driver& state = driver();
  require(bytes <= kDeviceBytes && bytes_in_use(device) + bytes <= kDeviceBytes, CUDA_ERROR_OUT_OF_MEMORY,
          "the device's 80 GiB are not enough");
  auto allocation = std::make_shared<Allocation>(kind, bytes);
  allocation->device = device;
  allocation->context = context;
  allocation->buffer_id = state.next_id++;
  if (allocation->is_shared_with_host()) {
    allocation->address = address_of(allocation->data);
  } else if (kind == Allocation::kPlain && bytes < kAllocationGap && !state.spare_addresses.empty()) {
    allocation->address = state.spare_addresses.front();
    state.spare_addresses.erase(state.spare_addresses.begin());
  } else {
    allocation->address = state.next_address + 256;  // aligned no better than the real driver promises
    state.next_address += (bytes / kAllocationGap + 2) * kAllocationGap;
  }
  state.dead.erase(allocation->address);
  state.allocated[allocation->address] = allocation;
  if (!is_stream_ordered(kind)) state.resident[allocation->address] = allocation;
  return allocation;
}

void release(u64 address) {
  driver().allocated.erase(address);
  driver().resident.erase(address);
}

}  // namespace sim

using namespace sim;

CUresult cuMemAlloc(CUdeviceptr* pointer, size_t bytes) {
  return enter(__func__, [&] {
    CUdeviceptr& result = output(pointer);
    result = allocate_now(Allocation::kPlain, bytes);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return enter(__func__, [&] { free_now(address, false); });
}

CUresult cuMemAllocManaged(CUdeviceptr* pointer, size_t bytes, unsigned) {
  return enter(__func__, [&] {
    CUdeviceptr& result = output(pointer);
    result = allocate_now(Allocation::kManaged, bytes);
  });
}

CUresult cuMemAllocHost(void** pointer, size_t bytes) {
  return enter(__func__, [&] {
    void*& result = output(pointer);
    result = reinterpret_cast<void*>(allocate_now(Allocation::kPinned, bytes));
  });
}

CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned) {
  return enter(__func__, [&] {
    void*& result = output(pointer);
    result = reinterpret_cast<void*>(allocate_now(Allocation::kPinned, bytes));
  });
}

CUresult cuMemFreeHost(void* pointer) {
  return enter(__func__, [&] { free_now(address_of(pointer), true); });
}

CUresult cuMemGetInfo(size_t* available, size_t* total) {
  return enter(__func__, [&] {
    output(available) = kDeviceBytes - bytes_in_use(current_context().device);
    output(total) = kDeviceBytes;
  });
}

CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream stream) {
  return enter(__func__,
               [&] { allocate_in_order(output(address), bytes, current_context().device, working_stream(stream)); });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream stream) {
  return enter(__func__, [&] {
    const int device = find(driver().pools, pool, "pool", CUDA_ERROR_INVALID_VALUE);
    allocate_in_order(output(address), bytes, device, working_stream(stream));
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
  return enter(__func__, [&] {
    require_pools();
    Stream& stream = working_stream(handle);
    if (address == 0) return;
    Allocation& allocation = freeable(address, false);
    if (stream.capture) {
      require(allocation.kind == Allocation::kGraph, CUDA_ERROR_INVALID_VALUE,
              "a capture can free only what a graph allocated");
      stream.capture->graph.freed.insert(address);
    } else {
      forbid_during_capture();
    }
    allocation.outstanding = false;
    const auto leave = [leaving = driver().allocated.extract(address).mapped()] {
      require(driver().resident.erase(leaving->address) || leaving->kind == Allocation::kGraph,
              CUDA_ERROR_ILLEGAL_ADDRESS, "a free ran before its allocation in stream order");
    };
    enqueue(stream, {leave, true});
  });
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  return enter(__func__, [&] {
    require_pools();
    forbid_during_capture();
    require(output(properties).allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
                properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE,
            CUDA_ERROR_INVALID_VALUE, "a pool holds pinned memory on a device");
    check_device(properties->location.id);
    create(pool, driver().pools, properties->location.id);
  });
}

CUresult cuMemPoolDestroy(CUmemoryPool pool) {
  return enter(__func__, [&] {
    require(driver().pools.erase(reinterpret_cast<Id>(pool)), CUDA_ERROR_INVALID_VALUE, "not a live pool");
  });
}

// The attributes tune reuse, and a pool of the stand-in never reuses an address.
CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute, void* value) {
  return enter(__func__, [&] {
    find(driver().pools, pool, "pool", CUDA_ERROR_INVALID_VALUE);
    require(value, CUDA_ERROR_INVALID_VALUE, "the value is null");
  });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return enter(__func__, [&] {
    write_attribute(driver().allocated.checked(address, 1, CUDA_ERROR_INVALID_VALUE), attribute, value);
  });
}

// Any address may be asked about. One that is in no allocation has zeros.
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values, CUdeviceptr address) {
  return enter(__func__, [&] {
    const Allocation* allocation = driver().allocated.holder(address);
    for (unsigned i = 0; i < count; ++i) {
      if (allocation) {
        write_attribute(*allocation, attributes[i], values[i]);
      } else {
        const bool is_int =
            attributes[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE || attributes[i] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL;
        std::memset(values[i], 0, is_int ? sizeof(int) : sizeof(u64));
      }
    }
  });
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return enter(__func__, [&] { upload(to, from, bytes, synchronous_stream(), true); });
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return enter(__func__, [&] { upload(to, from, bytes, working_stream(stream), false); });
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  return enter(__func__, [&] { download(to, from, bytes, synchronous_stream(), true); });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return enter(__func__, [&] { download(to, from, bytes, working_stream(stream), false); });
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return enter(__func__, [&] { copy(to, from, bytes, synchronous_stream()); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return enter(__func__, [&] { copy(to, from, bytes, working_stream(stream)); });
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes,
                           CUstream stream) {
  return enter(__func__, [&] {
    for (const auto& [address, context] : {std::pair{to, to_context}, std::pair{from, from_context}}) {
      const int device = find(driver().contexts, context, "context", CUDA_ERROR_INVALID_CONTEXT).device;
      const Allocation* allocation = driver().allocated.holder(address);
      require(!allocation || allocation->device == device, CUDA_ERROR_INVALID_VALUE,
              "the memory is not on its context's device");
    }
    copy(to, from, bytes, working_stream(stream));
  });
}

CUresult cuMemsetD8(CUdeviceptr address, unsigned char value, size_t count) {
  return enter(__func__, [&] { fill(address, value, count, synchronous_stream()); });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t count, CUstream stream) {
  return enter(__func__, [&] { fill(address, value, count, working_stream(stream)); });
}

CUresult cuMemsetD32(CUdeviceptr address, unsigned value, size_t count) {
  return enter(__func__, [&] { fill(address, value, count, synchronous_stream()); });
}

CUresult cuMemsetD32Async(CUdeviceptr address, unsigned value, size_t count, CUstream stream) {
  return enter(__func__, [&] { fill(address, value, count, working_stream(stream)); });
}
