// What the tests of the C API share: handles that free themselves, tensors, and a check of an error.
#pragma once

#include <dlpack/dlpack.h>
#include <gtest/gtest.h>
#include <norn/c_api.h>

#include <cstring>
#include <memory>
#include <vector>

namespace host {

using Program = std::unique_ptr<norn_program, decltype(&norn_program_free)>;
using Sizes = std::vector<int64_t>;
inline constexpr DLDataType kF32{kDLFloat, 32, 1};

inline Program compile(std::string_view text, const norn_compile_options* options = nullptr) {
  norn_program* program = nullptr;
  EXPECT_EQ(norn_compile(text.data(), text.size(), options, &program), NORN_OK) << norn_last_error();
  return {program, &norn_program_free};
}

inline DLTensor tensor(void* data, Sizes& shape, DLDataType type = kF32) {
  return {data, {kDLCPU, 0}, static_cast<int>(shape.size()), type, shape.data(), nullptr, 0};
}

inline norn_argument argument(const DLTensor& value) { return {NORN_TENSOR, {.tensor = &value}}; }

#define EXPECT_REFUSED(call, status, words)                                             \
  do {                                                                                  \
    EXPECT_EQ(call, status);                                                            \
    EXPECT_TRUE(std::strstr(norn_last_error(), words) != nullptr) << norn_last_error(); \
  } while (false)

}  // namespace host
