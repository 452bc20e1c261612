// The parameters of several segments that share a launch. Row i has the blocks from first_block[i] on.
template <class Row, int kRows>
struct Table {
  Row rows[kRows];
  u32 first_block[kRows];

  // A binary search, in which all threads of a block go the same way.
  __device__ __forceinline__ u32 row_of(u32 block) const {
    u32 row = 0;
#pragma unroll
    for (int left = kRows; left > 1; left -= left / 2) {
      if (first_block[row + left / 2] <= block) row += left / 2;
    }
    return row;
  }
};
