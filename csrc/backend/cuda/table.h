// The one parameter of a kernel that serves several segments in a launch, as the host writes it.
//
// It travels as a kernel's parameters do, so it needs no memory and no copy, and a captured graph keeps it.
// runtime/table.cuh is the kernel's side.
#pragma once

#include <array>
#include <limits>

#include "backend/backend.h"

namespace norn::cuda {

/// Along a grid's first axis.
inline constexpr std::int64_t kMostBlocks = std::numeric_limits<std::int32_t>::max();

class Table {
 public:
  /// The bytes of parameters that every GPU and driver takes.
  static constexpr int kMostBytes = 4096;

  struct Filled {
    alignas(std::int64_t) std::array<std::byte, kMostBytes> bytes{};
    std::size_t rows = 0;
    std::int64_t blocks = 0;
  };

  explicit Table(const kernel::Function& kernel);

  /// How many it has room for.
  int rows() const { return rows_; }
  /// Takes the first of `launches`, and those after it that have its code and its block size, while they fit.
  Filled fill(std::span<const backend::LaunchValues> launches) const;

 private:
  /// A parameter within a row, which is laid out as a C struct.
  struct Field {
    int offset = 0, bytes = 0;
  };
  std::vector<Field> fields_;
  int row_bytes_ = 0, rows_ = 0;
};

}  // namespace norn::cuda
