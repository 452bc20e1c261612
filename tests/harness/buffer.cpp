// Lays arrays out between guards, and reads them back.
#include "harness/buffer.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "harness/environment.h"

namespace norn::test {
namespace {

constexpr char kGuardByte = 0x5a;
constexpr std::size_t kGuardBytesOnGpu = 256;

/// `bytes` is a multiple of the page size.
std::shared_ptr<char> between_guard_pages(std::size_t bytes, std::size_t page) {
  void* const mapping = mmap(nullptr, bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  char* const inside = static_cast<char*>(mapping) + page;
  mprotect(inside, bytes, PROT_READ | PROT_WRITE);
  return {inside, [=](char*) { munmap(mapping, bytes + 2 * page); }};
}

}  // namespace

Layout random_layout(const Sizes& shape, Random& random, bool may_repeat) {
  Layout layout{.strides = Sizes(shape.size()), .at_end = random.percent(50)};
  if (random.percent(30)) layout.offset = random.between(1, 3);
  layout.odd_bytes = layout.offset == 3 ? 1 : 0;
  std::vector<int> order = random.permutation(shape.size());
  if (random.percent(60)) std::ranges::sort(order, std::greater{});
  std::int64_t stride = random.percent(12) ? random.between(2, 3) : 1;
  for (const int axis : order) {
    if (may_repeat && random.percent(12)) continue;
    layout.strides[axis] = random.percent(12) ? -stride : stride;
    stride *= std::max<std::int64_t>(shape[axis], 1);
    if (random.percent(25)) stride += random.pick<std::int64_t>({1, 3, 8, -stride & 7});
  }
  return layout;
}

template <class Visit>
void Buffer::each_run(Visit visit) const {
  const auto element = static_cast<std::int64_t>(size_of(view_.dtype));
  const std::int64_t total = view_.element_count() * element;
  std::int64_t run = element, at = origin_;
  int outer = view_.rank;
  while (outer > 0 && view_.strides[outer - 1] * element == run) run *= view_.sizes[--outer];
  Sizes index(outer);
  for (std::int64_t done = 0; done < total; done += run) {
    visit(done, at, run);
    for (int axis = outer; axis-- > 0;) {
      at += view_.strides[axis] * element;
      if (++index[axis] < view_.sizes[axis]) break;
      at -= std::exchange(index[axis], 0) * view_.strides[axis] * element;
    }
  }
}

Buffer::Buffer(const Array& contents, Device device, const Layout& layout) : view_(contents.view()) {
  std::ranges::copy(layout.strides, view_.strides.begin());
  const auto element = static_cast<std::int64_t>(size_of(view_.dtype));
  std::int64_t below = 0, extent = contents.count() > 0 ? element : 0;
  for (int axis = 0; axis < view_.rank && extent > 0; ++axis) {
    const std::int64_t reach = (view_.sizes[axis] - 1) * view_.strides[axis] * element;
    below += std::max<std::int64_t>(-reach, 0);
    extent += std::abs(reach);
  }

  // The stand-in itself checks the bounds of an allocation, for reads too.
  const bool is_gpu = device.kind == Device::Kind::cuda;
  const std::size_t margin = is_gpu && !driver().is_stand_in ? kGuardBytesOnGpu : 0;
  const std::size_t page = sysconf(_SC_PAGESIZE);
  const std::size_t lead = margin + layout.offset * element + (is_gpu ? 0 : layout.odd_bytes);
  bytes_ = std::max<std::size_t>(lead + extent + margin, 1);
  const std::size_t pages = (bytes_ + page - 1) / page * page;
  if (!is_gpu) bytes_ = pages;
  origin_ = below + static_cast<std::int64_t>(layout.at_end && !is_gpu ? bytes_ - extent : lead);
  host_ = between_guard_pages(pages, page);
  std::memset(host_.get(), kGuardByte, bytes_);
  each_run([&](auto from, auto to, auto length) { std::memcpy(host_.get() + to, &contents.bytes[from], length); });
  if (is_gpu) {
    on_gpu_ = Tensor::copy_of({host_.get(), u8, {static_cast<std::int64_t>(bytes_)}}, device);
    view_.device = device;
  }
  view_.data = (is_gpu ? on_gpu_.data<char>() : host_.get()) + origin_;
}

Array Buffer::read() const {
  std::vector<char> memory = view_.device.kind == Device::Kind::cuda ? Array::copy_of(on_gpu_).bytes
                                                                     : std::vector(host_.get(), host_.get() + bytes_);
  Array contents(view_.dtype, Sizes(view_.shape().begin(), view_.shape().end()));
  each_run([&](auto to, auto from, auto length) { std::memcpy(&contents.bytes[to], &memory[from], length); });
  each_run([&](auto, auto at, auto length) { std::memset(&memory[at], kGuardByte, length); });
  const auto stray = std::ranges::find_if(memory, [](char byte) { return byte != kGuardByte; });
  if (stray != memory.end()) {
    throw std::runtime_error(fmt::format("byte {} from a tensor's first element is not its own, but was written",
                                         stray - memory.begin() - origin_));
  }
  return contents;
}

}  // namespace norn::test
