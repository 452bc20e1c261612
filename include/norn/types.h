// Element types, devices and errors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#define NORN_API __attribute__((visibility("default")))

namespace norn {

/// `f8e4m3` and `f8e5m2` are PyTorch's `float8_e4m3fn` and `float8_e5m2`. Later releases may add types at the end.
enum class DType : std::uint8_t { boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, f8e4m3, f8e5m2 };
using enum DType;

/// The type's name in the text format.
NORN_API std::string to_string(DType dtype);
/// The bytes of one element.
NORN_API std::size_t size_of(DType dtype);

/// The largest rank of a tensor.
inline constexpr int kMaxRank = 16;

/// Where a fusion runs and a tensor lives. `reference` is the interpreter, which works on CPU memory.
struct NORN_API Device {
  enum class Kind : std::uint8_t { cpu, cuda, reference };
  Kind kind = Kind::cpu;
  int ordinal = 0;

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int ordinal = 0) { return {Kind::cuda, ordinal}; }
  static constexpr Device reference() { return {Kind::reference}; }
  /// Reads "cpu", "cuda", "cuda:N" or "reference".
  static Device parse(std::string_view text);
  bool operator==(const Device&) const = default;
};

NORN_API std::string to_string(Device device);
/// The device's product name. Throws, with the reason, when the device cannot be used.
NORN_API std::string describe(Device device);

/// A `CUstream` or `cudaStream_t`. Null is the default stream.
using Stream = void*;

/// Every failure that Norn reports.
class NORN_API Error : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t {
    syntax,    ///< Text that does not parse.
    fusion,    ///< An operation that the builder refuses.
    argument,  ///< A call whose arguments do not fit the program.
    device,    ///< A missing device, or a failure of its driver or compiler.
    memory,    ///< A failed allocation.
    callback,  ///< A custom operation that failed.
    internal,  ///< A defect in Norn.
  };
  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

/// The library's version, as "major.minor.patch".
NORN_API const char* version();

}  // namespace norn
