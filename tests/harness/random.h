// A seeded source of choices that gives the same ones with every standard library.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>

namespace norn::test {

/// FNV-1a.
inline std::uint64_t hash(std::string_view bytes, std::uint64_t state = 0xcbf29ce484222325) {
  for (const char byte : bytes) state = (state ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return state;
}

/// SplitMix64. A label gives a stream of its own, which no other use of the seed disturbs.
class Random {
 public:
  explicit Random(std::uint64_t seed, std::string_view label = {}) : state_(seed) { state_ = hash(label, next()); }

  std::uint64_t next() {
    std::uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }
  int below(std::size_t count) { return static_cast<int>(next() % count); }
  /// Both ends are included.
  int between(int low, int high) { return low + below(high - low + 1); }
  bool percent(int chance) { return below(100) < chance; }
  double unit() { return static_cast<double>(next() >> 11) * 0x1p-53; }

  template <class T>
  T pick(std::initializer_list<T> items) {
    return items.begin()[below(items.size())];
  }
  template <class Range>
  auto pick(const Range& items) {
    return items[below(std::size(items))];
  }
  std::vector<int> permutation(std::size_t count) {
    std::vector<int> order;
    for (int i = 0; i < count; ++i) {
      order.push_back(i);
      std::swap(order[i], order[below(i + 1)]);
    }
    return order;
  }

 private:
  std::uint64_t state_;
};

}  // namespace norn::test
