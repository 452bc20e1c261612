// A vector whose copies share their memory until they differ.
#pragma once

#include <array>
#include <memory>
#include <vector>

namespace norn::sym {

/// A copy costs a pointer for each page of items, and a change copies one page. Copies are independent values.
template <class T>
class SharedVector {
 public:
  std::size_t size() const { return size_; }
  const T& operator[](std::size_t i) const { return (*pages_[i / kPageSize])[i % kPageSize]; }

  /// The item, for a change. References to its neighbours may then be stale.
  T& edit(std::size_t i) {
    std::shared_ptr<Page>& page = pages_[i / kPageSize];
    if (page.use_count() > 1) page = std::make_shared<Page>(*page);
    return (*page)[i % kPageSize];
  }

  void push_back(T item) {
    if (size_ % kPageSize == 0) pages_.push_back(std::make_shared<Page>());
    edit(size_) = std::move(item);
    ++size_;
  }

 private:
  /// With a few thousand items, copying all the pointers costs about as much as copying one page.
  static constexpr std::size_t kPageSize = 32;
  using Page = std::array<T, kPageSize>;

  std::vector<std::shared_ptr<Page>> pages_;
  std::size_t size_ = 0;
};

}  // namespace norn::sym
