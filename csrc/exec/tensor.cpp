// Tensor memory, views and copies.
#include <cstdlib>
#include <cstring>
#include <utility>

#include "backend/cpu/compiler.h"
#include "exec/memory.h"
#include "exec/overlap.h"
#include "support/error.h"

namespace norn {
namespace exec {

Allocation::Allocation(std::size_t bytes, const cuda::Queue& queue, Allocator* allocator)
    : bytes_(bytes), queue_(queue), allocator_(allocator) {
  if (bytes == 0) return;
  if (allocator) {
    data_ = allocator->allocate(bytes, queue.device, queue.stream);
  } else if (is_cuda(queue.device)) {
    driver_ = &cuda::driver();
    data_ = driver_->allocate(queue, bytes);
  } else if (posix_memalign(&data_, kAlignment, bytes) != 0) {
    data_ = nullptr;
  }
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
  std::swap(driver_, other.driver_);
  return *this;
}

Allocation::~Allocation() {
  if (!data_) return;
  if (allocator_) {
    allocator_->deallocate(data_, bytes_, queue_.device, queue_.stream);
  } else if (driver_) {
    driver_->release(queue_, data_);
  } else {
    std::free(data_);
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
    : view_(nullptr, dtype, sizes, device), stream_(exec::is_cuda(device) ? stream : nullptr) {
  const auto memory = std::make_shared<exec::Allocation>(exec::footprint(view_, "a tensor").end,
                                                         exec::queue_for(device, stream), allocator);
  view_.data = memory->data();
  memory_ = memory;
}

Tensor Tensor::copy_of(const TensorView& source, Device device, Stream stream) {
  const exec::Footprint span = exec::footprint(source, "the source of a copy");
  const bool from_gpu = exec::is_cuda(source.device), to_gpu = exec::is_cuda(device);
  const Stream target_stream = from_gpu && source.device != device ? nullptr : stream;
  Tensor result(source.dtype, source.shape(), device, target_stream);
  if (span.begin == span.end) return result;
  if (!source.data) fail(Error::Kind::argument, "the source of a copy has a null pointer");

  // Row-major memory goes between the host and a GPU with no second copy on the host.
  const std::size_t bytes = source.element_count() * size_of(source.dtype);
  if (from_gpu != to_gpu &&
      std::equal(source.strides.begin(), source.strides.begin() + source.rank, result.view().strides.begin())) {
    cuda::Driver& driver = cuda::driver();
    const cuda::Queue queue = driver.queue(from_gpu ? source.device : device, stream);
    from_gpu ? driver.download(queue, result.data(), source.data, bytes)
             : driver.upload(queue, result.data(), source.data, bytes);
    driver.wait_on_host(queue);
    return result;
  }

  const auto* first = static_cast<const std::byte*>(source.data);
  std::vector<std::byte> fetched, packed;
  if (from_gpu) {
    fetched.resize(span.end - span.begin);
    const cuda::Queue queue = cuda::driver().queue(source.device, stream);
    cuda::driver().download(queue, fetched.data(), reinterpret_cast<void*>(span.begin), fetched.size());
    cuda::driver().wait_on_host(queue);
    first = fetched.data() + (reinterpret_cast<std::uintptr_t>(source.data) - span.begin);
  }
  if (to_gpu) packed.resize(bytes);
  pack(to_gpu ? packed.data() : result.data<std::byte>(), first, source, 0);
  if (to_gpu) {
    const cuda::Queue queue = cuda::driver().queue(device, target_stream);
    cuda::driver().upload(queue, result.data(), packed.data(), packed.size());
    cuda::driver().wait_on_host(queue);
  }
  return result;
}

void synchronize(Device device, Stream stream) {
  if (exec::is_cuda(device)) cuda::driver().wait_on_host(cuda::driver().queue(device, stream));
}

std::string describe(Device device) {
  if (exec::is_cuda(device)) return cuda::driver().name(device);
  return device.kind == Device::Kind::cpu ? fmt::format("CPU ({})", cpu::Processor::named("").name)
                                          : "the reference interpreter";
}

}  // namespace norn
