// Translates between DLPack's descriptions and Norn's.
#pragma once

#include <dlpack/dlpack.h>
#include <norn/program.h>

namespace norn::capi {

DLDataType to_dlpack(DType dtype);
DLDevice to_dlpack(Device device);
/// Points into `view` for its sizes and strides.
DLTensor to_dlpack(const TensorView& view);

/// Makes `view` describe `tensor`. It is given for `entry`, and an error calls it by `role` and that name.
void read_tensor(const DLTensor* tensor, std::string_view role, const Signature::Entry& entry, TensorView& view);

}  // namespace norn::capi
