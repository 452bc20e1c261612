// Names of element types and devices.
#include <charconv>

#include "support/dtype.h"
#include "support/error.h"

namespace norn {

std::string to_string(DType dtype) {
  constexpr const char* kNames[kDTypeCount] = {"bool", "i8",  "i16",  "i32", "i64", "u8",     "u16",   "u32",
                                               "u64",  "f16", "bf16", "f32", "f64", "f8e4m3", "f8e5m2"};
  return static_cast<int>(dtype) < kDTypeCount ? kNames[static_cast<int>(dtype)] : "an unknown type";
}

std::size_t size_of(DType dtype) {
  if (static_cast<int>(dtype) >= kDTypeCount) fail(Error::Kind::argument, "{} is no dtype", static_cast<int>(dtype));
  return byte_width(dtype);
}

std::string to_string(Device device) {
  if (device.kind == Device::Kind::cuda) return fmt::format("cuda:{}", device.ordinal);
  return device.kind == Device::Kind::cpu ? "cpu" : "reference";
}

Device Device::parse(std::string_view text) {
  if (text == "cpu") return cpu();
  if (text == "reference") return reference();
  if (text == "cuda") return cuda();
  if (text.starts_with("cuda:")) {
    int number = 0;
    const auto [end, error] = std::from_chars(text.data() + 5, text.data() + text.size(), number);
    if (error == std::errc() && end == text.data() + text.size() && number >= 0) return cuda(number);
  }
  fail(Error::Kind::argument, "'{}' is no device; expected cpu, cuda, cuda:N or reference", text);
}

}  // namespace norn
