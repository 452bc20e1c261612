// What a row keeps between its passes.
#pragma once

#include "lower/passes.h"

namespace norn::lower {

/// The values that a pass keeps for later ones, because computing them again would cost more.
class RowCache {
 public:
  /// Keeps nothing.
  RowCache() = default;
  /// `keeps_load` says whether a value that is merely loaded is worth keeping too.
  RowCache(const Context& context, std::span<const Pass> passes, const std::function<bool(const Element&)>& keeps_load);

  /// The bytes that it keeps for each column.
  int bytes() const { return bytes_; }
  /// What it keeps, for people.
  std::string names(const Context& context) const;
  bool restores(int pass, int element) const;

  /// Makes the arrays. Comes before `restore` and `save`.
  void place(Emitter& out, Memory::Space space, std::int64_t size);
  void restore(int pass, Value offset, int lanes) const;
  void save(int pass, Value offset, int lanes) const;

 private:
  struct Entry {
    int saved_in = 0;
    std::vector<int> restored_in;
    std::optional<Kept> kept;
  };
  /// By element.
  std::map<int, Entry> entries_;
  int bytes_ = 0;
};

}  // namespace norn::lower
