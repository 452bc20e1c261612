// Translates between DLPack's descriptions and Norn's.
#include "capi/dlpack.h"

#include <norn/c_api.h>

#include <algorithm>
#include <cstring>

#include "support/dtype.h"
#include "support/error.h"

namespace norn::capi {
namespace {

constexpr Error::Kind kArgument = Error::Kind::argument;

// In the order of DType.
constexpr DLDataType kTypes[] = {{NORN_DL_BOOL, 8, 1},
                                 {kDLInt, 8, 1},
                                 {kDLInt, 16, 1},
                                 {kDLInt, 32, 1},
                                 {kDLInt, 64, 1},
                                 {kDLUInt, 8, 1},
                                 {kDLUInt, 16, 1},
                                 {kDLUInt, 32, 1},
                                 {kDLUInt, 64, 1},
                                 {kDLFloat, 16, 1},
                                 {kDLBfloat, 16, 1},
                                 {kDLFloat, 32, 1},
                                 {kDLFloat, 64, 1},
                                 {NORN_DL_FLOAT8_E4M3FN, 8, 1},
                                 {NORN_DL_FLOAT8_E5M2, 8, 1}};
static_assert(std::size(kTypes) == kDTypeCount);

}  // namespace

DLDataType to_dlpack(DType dtype) { return kTypes[static_cast<int>(dtype)]; }

DLDevice to_dlpack(Device device) {
  return device.kind == Device::Kind::cuda ? DLDevice{kDLCUDA, device.ordinal} : DLDevice{kDLCPU, 0};
}

DLTensor to_dlpack(const TensorView& view) {
  return {.data = view.data,
          .device = to_dlpack(view.device),
          .ndim = view.rank,
          .dtype = to_dlpack(view.dtype),
          .shape = const_cast<std::int64_t*>(view.sizes.data()),
          .strides = const_cast<std::int64_t*>(view.strides.data())};
}

void read_tensor(const DLTensor* tensor, std::string_view role, const Signature::Entry& entry, TensorView& view) {
  const std::string& name = entry.name;
  if (!tensor) fail(kArgument, "{} '{}' is a null DLTensor", role, name);
  const DLDataType given = tensor->dtype;
  const DLDataType* type = std::ranges::find_if(kTypes, [&](DLDataType known) {
    return known.code == given.code && known.bits == given.bits && known.lanes == given.lanes;
  });
  if (type == std::end(kTypes)) {
    fail(kArgument, "{} '{}' has DLPack type code {} with {} bits and {} lanes, which is no type of Norn's", role, name,
         given.code, given.bits, given.lanes);
  }
  view.dtype = static_cast<DType>(type - kTypes);

  // A newer DLPack has values that this header's enum cannot hold.
  std::int32_t device_type = 0;
  std::memcpy(&device_type, &tensor->device.device_type, sizeof device_type);
  switch (device_type) {
    case kDLCPU:
    case kDLCUDAHost: view.device = Device::cpu(); break;
    case kDLCUDA: view.device = Device::cuda(tensor->device.device_id); break;
    // Every GPU can use managed memory, and its device_id names none.
    case kDLCUDAManaged: view.device = entry.device.kind == Device::Kind::cuda ? entry.device : Device::cuda(); break;
    default: fail(kArgument, "{} '{}' has DLPack device type {}; expected CPU or CUDA memory", role, name, device_type);
  }

  if (tensor->ndim < 0 || tensor->ndim > kMaxRank)
    fail(kArgument, "{} '{}' has rank {}; expected 0 to {}", role, name, tensor->ndim, kMaxRank);
  if (tensor->ndim > 0 && !tensor->shape) fail(kArgument, "{} '{}' has a null shape", role, name);
  view.rank = tensor->ndim;
  std::uint64_t row_major = 1;
  for (int axis = view.rank - 1; axis >= 0; --axis) {
    view.sizes[axis] = tensor->shape[axis];
    view.strides[axis] = tensor->strides ? tensor->strides[axis] : static_cast<std::int64_t>(row_major);
    row_major *= tensor->shape[axis];
  }
  const auto base = reinterpret_cast<std::uintptr_t>(tensor->data);
  view.data = base ? reinterpret_cast<void*>(base + tensor->byte_offset) : nullptr;
}

}  // namespace norn::capi
