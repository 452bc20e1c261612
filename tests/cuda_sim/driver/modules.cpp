// Loading modules and launching their kernels.
#include <cstdlib>
#include <cstring>

#include "driver/state.h"
#include "ptx/parser.h"

namespace sim {
namespace {

std::string_view ptx_text(const void* image) {
  const std::string_view text = &output(static_cast<const char*>(image));
  require(!text.starts_with("\177ELF") && !text.starts_with("\x50\xed\x55\xba"), CUDA_ERROR_NO_BINARY_FOR_GPU,
          "the stand-in runs PTX, not machine code");
  require(text.find(".version") != text.npos, CUDA_ERROR_INVALID_IMAGE, "the image is neither PTX nor a cubin");
  // The PTX stands for the cubin too, which any driver of the compiler's major release loads. CUDA 12 has PTX 8.
  const int ptx_major = std::atoi(text.data() + text.find(".version") + std::strlen(".version"));
  require(ptx_major + 4 <= kRelease / 1000, CUDA_ERROR_UNSUPPORTED_PTX_VERSION,
          "the compiler is newer than the driver");
  return text;
}

void load_module(CUmodule& handle, const void* image) {
  const Context& context = current_context();
  Module module{context.id};
  const auto place = [&](const std::vector<uint8_t>& contents, bool is_constant) {
    const auto kind = is_constant ? Allocation::kModuleConstant : Allocation::kModuleVariable;
    const auto allocation = allocate(kind, contents.size(), context.device, context.id);
    std::memcpy(allocation->data, contents.data(), contents.size());
    std::memset(allocation->written, 1, contents.size());
    return module.variables.emplace_back(allocation->address);
  };
  try {
    for (Kernel& kernel : parse_module(ptx_text(image), place)) {
      const Id id = module.functions[kernel.name] = driver().next_id++;
      const u32 room = kDefaultShared - kernel.shared_bytes;
      driver().functions[id] = {std::move(kernel), context.id, room};
    }
  } catch (...) {
    for (const u64 address : module.variables) release(address);
    throw;
  }
  create(&handle, driver().modules, std::move(module));
}

std::vector<uint8_t> gather_parameters(const Kernel& kernel, void** separate, void** extra) {
  require(!separate || !extra, CUDA_ERROR_INVALID_VALUE, "the parameters are given twice");
  std::vector<uint8_t> bytes(kernel.parameter_bytes);
  if (bytes.empty()) return bytes;
  if (separate) {
    for (const auto [offset, size] : kernel.parameters) {
      std::memcpy(&bytes[offset], &output(static_cast<const uint8_t*>(*separate++)), size);
    }
    return bytes;
  }
  const void* buffer = nullptr;
  size_t size = 0;
  for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = extra[1];
    } else {
      require(extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE, CUDA_ERROR_INVALID_VALUE, "an extra option is unknown");
      size = output(static_cast<const size_t*>(extra[1]));
    }
  }
  require(buffer, CUDA_ERROR_INVALID_VALUE, "the parameters are missing");
  if (size != bytes.size()) {
    throw Fault{
        size > bytes.size() ? CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES : CUDA_ERROR_INVALID_VALUE,
        "the kernel takes " + std::to_string(bytes.size()) + " bytes of parameters, not " + std::to_string(size)};
  }
  std::memcpy(bytes.data(), buffer, size);
  return bytes;
}

void check_limits(const Function& function, const Launch& launch) {
  constexpr u32 kMaxGrid[] = {INT32_MAX, 65535, 65535}, kMaxBlock[] = {1024, 1024, 64};
  for (int axis = 0; axis < 3; ++axis) {
    require(launch.grid[axis] - 1 < kMaxGrid[axis], CUDA_ERROR_INVALID_VALUE, "the grid is empty or over the limit");
    require(launch.block[axis] - 1 < kMaxBlock[axis], CUDA_ERROR_INVALID_VALUE, "the block is empty or over the limit");
  }
  const Kernel& kernel = function.kernel;
  require(launch.block[0] * launch.block[1] * launch.block[2] <= kernel.max_threads, CUDA_ERROR_INVALID_VALUE,
          "the block has more threads than the kernel allows");
  require(kernel.required_block[0] == 0 || kernel.required_block == launch.block, CUDA_ERROR_INVALID_VALUE,
          "the block is not the one that the kernel requires");
  require(launch.dynamic_shared_bytes <= function.max_dynamic_shared, CUDA_ERROR_INVALID_VALUE,
          "the shared memory is over the limit");
}

Function& find_function(CUfunction handle) { return find(driver().functions, handle, "function"); }

int attribute_value(const Function& function, CUfunction_attribute attribute) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return function.kernel.max_threads;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return function.kernel.shared_bytes;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return function.kernel.local_bytes;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: return function.max_dynamic_shared;
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION: return 90;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return 0;  // nothing here allocates machine registers
    default: throw Fault{CUDA_ERROR_INVALID_VALUE, "the attribute is not modelled"};
  }
}

}  // namespace
}  // namespace sim

using namespace sim;

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  return enter(__func__, [&] { load_module(output(module), image); });
}

CUresult cuModuleUnload(CUmodule handle) {
  return enter(__func__, [&] {
    const Module& module = find(driver().modules, handle, "module");
    require(module.context == current_context().id, CUDA_ERROR_INVALID_CONTEXT,
            "the module belongs to another context");
    host_wait_for_context(module.context);
    for (const auto& [name, id] : module.functions) driver().functions.erase(id);
    for (const u64 address : module.variables) release(address);
    driver().modules.erase(reinterpret_cast<Id>(handle));
  });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule handle, const char* name) {
  return enter(__func__, [&] {
    const Module& module = find(driver().modules, handle, "module");
    const auto found = module.functions.find(&output(name));
    if (found == module.functions.end()) throw Fault{CUDA_ERROR_NOT_FOUND, std::string("no kernel is named ") + name};
    output(function) = reinterpret_cast<CUfunction>(found->second);
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return enter(__func__, [&] { output(value) = attribute_value(find_function(function), attribute); });
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  return enter(__func__, [&] {
    Function& function = find_function(handle);
    require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CUDA_ERROR_INVALID_VALUE,
            "the attribute is not modelled");
    require(value >= 0 && value + function.kernel.shared_bytes <= kMaxDynamicShared, CUDA_ERROR_INVALID_VALUE,
            "the shared memory is over the limit");
    function.max_dynamic_shared = value;
  });
}

CUresult cuLaunchKernel(CUfunction handle, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream_handle,
                        void** parameters, void** extra) {
  return enter(__func__, [&] {
    Stream& stream = working_stream(stream_handle);
    const Function& function = find_function(handle);
    require(function.context == stream.context, CUDA_ERROR_INVALID_HANDLE, "the function belongs to another context");
    const Launch launch{{grid_x, grid_y, grid_z},
                        {block_x, block_y, block_z},
                        shared_bytes,
                        gather_parameters(function.kernel, parameters, extra),
                        stream.context,
                        current_context().device};
    check_limits(function, launch);
    enqueue(stream, {[handle, launch] {
              const Function& loaded = find(driver().functions, handle, "function: the graph's module was unloaded");
              run_kernel(loaded.kernel, launch, driver().resident, driver().statistics);
            }});
  });
}
