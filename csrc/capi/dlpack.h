// Translates between DLPack's descriptions and Norn's.
#pragma once

#include <dlpack/dlpack.h>
#include <norn/tensor.h>

namespace norn::capi {

DLDataType to_dlpack(DType dtype);
DLDevice to_dlpack(Device device);

/// Makes `view` describe `tensor`. An error calls it by `role` and `name`.
void read_tensor(const DLTensor* tensor, std::string_view role, std::string_view name, TensorView& view);

}  // namespace norn::capi
