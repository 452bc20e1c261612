// Tensor memory, views and copies.
#include <cstring>
#include <utility>

#include "exec/memory.h"
#include "exec/overlap.h"
#include "support/error.h"

namespace norn {
namespace exec {

Allocation::Allocation(std::size_t bytes, const backend::Queue& queue, Allocator* allocator)
    : bytes_(bytes), queue_(queue), allocator_(allocator) {
  if (bytes == 0) return;
  data_ = allocator ? allocator->allocate(bytes, queue.device, queue.stream) : queue.backend->allocate(queue, bytes);
  if (!data_) fail(Error::Kind::memory, "cannot allocate {} bytes on {}", bytes, to_string(queue.device));
  if (allocator && reinterpret_cast<std::uintptr_t>(data_) % kRequiredAlignment != 0) {
    allocator->deallocate(data_, bytes, queue.device, queue.stream);
    fail(Error::Kind::memory, "the allocator gave memory that is not aligned to {} bytes", kRequiredAlignment);
  }
}

Allocation& Allocation::operator=(Allocation&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(bytes_, other.bytes_);
  std::swap(queue_, other.queue_);
  std::swap(allocator_, other.allocator_);
  return *this;
}

Allocation::~Allocation() {
  if (!data_) return;
  if (allocator_) {
    allocator_->deallocate(data_, bytes_, queue_.device, queue_.stream);
  } else {
    queue_.backend->release(queue_, data_);
  }
}

}  // namespace exec

namespace {

// Copies the axes from `axis` on, and gives the end of what it wrote.
std::byte* pack(std::byte* to, const std::byte* from, const TensorView& view, int axis) {
  const auto bytes = static_cast<std::int64_t>(size_of(view.dtype));
  if (axis == view.rank || (axis + 1 == view.rank && view.strides[axis] == 1)) {
    const std::int64_t length = bytes * (axis == view.rank ? 1 : view.sizes[axis]);
    std::memcpy(to, from, length);
    return to + length;
  }
  for (std::int64_t i = 0; i < view.sizes[axis]; ++i)
    to = pack(to, from + i * view.strides[axis] * bytes, view, axis + 1);
  return to;
}

void copy_and_wait(const backend::Transfer& transfer) {
  const backend::Queue& carrier = backend::carrier(transfer.to_queue, transfer.from_queue);
  carrier.backend->copy(transfer);
  carrier.backend->synchronize(carrier);
}

}  // namespace

TensorView::TensorView(const void* address, DType type, Extents extents, Device where)
    : data(const_cast<void*>(address)), dtype(type), device(where), rank(static_cast<int>(extents.size())) {
  if (extents.size() > kMaxRank)
    fail(Error::Kind::argument, "a tensor has rank {}, but the limit is {}", extents.size(), kMaxRank);
  std::uint64_t stride = 1;
  for (int axis = rank - 1; axis >= 0; --axis) {
    sizes[axis] = extents[axis];
    strides[axis] = static_cast<std::int64_t>(stride);
    stride *= extents[axis];
  }
}

TensorView::TensorView(const void* address, DType type, Extents extents, Extents steps, Device where)
    : TensorView(address, type, extents, where) {
  if (steps.size() != extents.size())
    fail(Error::Kind::argument, "a tensor has {} sizes but {} strides", extents.size(), steps.size());
  std::copy(steps.begin(), steps.end(), strides.begin());
}

std::int64_t TensorView::element_count() const {
  std::uint64_t count = 1;
  for (const std::int64_t size : shape()) count *= size;
  return static_cast<std::int64_t>(count);
}

Tensor::Tensor(DType dtype, Extents sizes, Device device, Stream stream, Allocator* allocator)
    : view_(nullptr, dtype, sizes, device) {
  const std::size_t bytes = exec::footprint(view_, "a tensor").end;
  const backend::Queue queue = backend::queue(device, stream);
  const auto memory = std::make_shared<exec::Allocation>(bytes, queue, allocator);
  stream_ = queue.stream;
  view_.data = memory->data();
  memory_ = memory;
}

Tensor Tensor::copy_of(const TensorView& source, Device device, Stream stream) {
  const exec::Footprint span = exec::footprint(source, "the source of a copy");
  const bool from_host = backend::same_memory(source.device, Device::cpu());
  const bool to_host = backend::same_memory(device, Device::cpu());
  // The stream is the source's, unless that has none.
  const Stream target_stream = from_host || source.device == device ? stream : nullptr;
  Tensor result(source.dtype, source.shape(), device, target_stream);
  if (span.begin == span.end) return result;
  if (!source.data) fail(Error::Kind::argument, "the source of a copy has a null pointer");

  const backend::Queue from = backend::queue(source.device, stream), to = backend::queue(device, target_stream);
  const std::size_t bytes = source.element_count() * size_of(source.dtype);
  const bool is_row_major =
      std::equal(source.strides.begin(), source.strides.begin() + source.rank, result.view().strides.begin());
  if (is_row_major && (from_host || to_host)) {
    copy_and_wait({to, result.data(), from, source.data, bytes});
    return result;
  }

  // Anything else is packed on the host.
  const backend::Queue host = backend::queue(Device::cpu(), nullptr);
  const auto* first = static_cast<const std::byte*>(source.data);
  std::vector<std::byte> fetched(from_host ? 0 : span.end - span.begin), packed(to_host ? 0 : bytes);
  if (!from_host) {
    copy_and_wait({host, fetched.data(), from, reinterpret_cast<void*>(span.begin), fetched.size()});
    first = fetched.data() + (reinterpret_cast<std::uintptr_t>(source.data) - span.begin);
  }
  pack(to_host ? result.data<std::byte>() : packed.data(), first, source, 0);
  if (!to_host) copy_and_wait({to, result.data(), host, packed.data(), bytes});
  return result;
}

void synchronize(Device device, Stream stream) {
  const backend::Queue queue = backend::queue(device, stream);
  queue.backend->synchronize(queue);
}

std::string describe(Device device) { return backend::of(device).name(device); }

}  // namespace norn
