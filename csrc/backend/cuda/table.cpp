// Lays a table out, and fills it.
#include "backend/cuda/table.h"

#include <cstring>

namespace norn::cuda {
namespace {

using BlockNumber = std::uint32_t;

int round_up(int bytes, int multiple) { return (bytes + multiple - 1) / multiple * multiple; }

}  // namespace

Table::Table(const kernel::Function& kernel) {
  for (const kernel::Parameter& parameter : kernel.parameters) {
    const int bytes = byte_width(parameter.dtype);
    fields_.push_back({round_up(row_bytes_, bytes), bytes});
    row_bytes_ = fields_.back().offset + bytes;
  }
  // Every kernel has an address among its parameters, which aligns the row, and so the whole table.
  row_bytes_ = round_up(row_bytes_, sizeof(std::uint64_t));
  rows_ = kMostBytes / (row_bytes_ + static_cast<int>(sizeof(BlockNumber)));
}

Table::Filled Table::fill(std::span<const backend::LaunchValues> launches) const {
  Filled table;
  std::byte* const first_blocks = table.bytes.data() + std::ptrdiff_t{rows_} * row_bytes_;
  // No block has the largest number, so the search never ends in a row that is left over.
  std::memset(first_blocks, 0xFF, rows_ * sizeof(BlockNumber));
  for (const backend::LaunchValues& launch : launches) {
    const bool is_alike = launch.module == launches[0].module && launch.size == launches[0].size;
    if (!is_alike || table.rows == rows_ || table.blocks + launch.items > kMostBlocks) break;
    std::byte* const row = table.bytes.data() + table.rows * row_bytes_;
    for (int i = 0; i < fields_.size(); ++i)
      std::memcpy(row + fields_[i].offset, launch.parameters + i, fields_[i].bytes);
    const auto first_block = static_cast<BlockNumber>(table.blocks);
    std::memcpy(first_blocks + table.rows * sizeof first_block, &first_block, sizeof first_block);
    table.blocks += launch.items;
    ++table.rows;
  }
  return table;
}

}  // namespace norn::cuda
