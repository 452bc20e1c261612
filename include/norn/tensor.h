// Views of the caller's memory, and tensors that own theirs.
#pragma once

#include <norn/types.h>

#include <array>
#include <initializer_list>
#include <memory>
#include <span>

namespace norn {

/// A borrowed list of sizes or strides, written as `{2, 3}` or given as any contiguous range.
class Extents : public std::span<const std::int64_t> {
 public:
  using span::span;
  Extents(std::span<const std::int64_t> values) : span(values) {}
  Extents(std::initializer_list<std::int64_t> values) : span(values.begin(), values.size()) {}
};

/// Memory that somebody else owns. `data` points at element [0, ..., 0]; strides count elements and may be zero or
/// negative.
struct NORN_API TensorView {
  TensorView() = default;
  /// A row-major view.
  TensorView(const void* data, DType dtype, Extents sizes, Device device = {});
  TensorView(const void* data, DType dtype, Extents sizes, Extents strides, Device device);

  Extents shape() const { return {sizes.data(), static_cast<std::size_t>(rank)}; }
  std::int64_t element_count() const;

  void* data = nullptr;
  DType dtype = f32;
  Device device;
  int rank = 0;
  std::array<std::int64_t, kMaxRank> sizes{};
  std::array<std::int64_t, kMaxRank> strides{};
};

/// The host's source of tensor memory. It must outlive what it allocates, and may be called from many threads.
class NORN_API Allocator {
 public:
  virtual ~Allocator() = default;
  /// Memory aligned to 16 bytes or more that work queued on `stream` may use; null when there is none.
  virtual void* allocate(std::size_t bytes, Device device, Stream stream) = 0;
  /// Work already queued on `stream` may still use the memory.
  virtual void deallocate(void* data, std::size_t bytes, Device device, Stream stream) noexcept = 0;
};

/// A row-major tensor that owns its memory. Copies of a Tensor share it; it is freed in the order of its stream.
class NORN_API Tensor {
 public:
  Tensor() = default;
  /// Uninitialised memory.
  Tensor(DType dtype, Extents sizes, Device device = {}, Stream stream = nullptr, Allocator* allocator = nullptr);
  /// A row-major copy of `source` on `device`, made after the work queued on `stream` and complete on return.
  static Tensor copy_of(const TensorView& source, Device device = {}, Stream stream = nullptr);
  /// A copy on `device`, complete on return.
  Tensor to(Device device) const { return copy_of(view_, device, stream_); }

  const TensorView& view() const { return view_; }
  operator const TensorView&() const { return view_; }
  template <class T = void>
  T* data() const {
    return static_cast<T*>(view_.data);
  }

 private:
  TensorView view_;
  Stream stream_ = nullptr;
  std::shared_ptr<void> memory_;
};

/// Waits for the work queued on a CUDA stream, and reports its failure. Does nothing on other devices.
NORN_API void synchronize(Device device, Stream stream = nullptr);

}  // namespace norn
