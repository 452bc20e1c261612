// Parsing numbers, loading inputs, and making up those that are missing.
#include "arguments.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <map>
#include <random>
#include <set>

#include "files.h"
#include "refuse.h"

namespace norn::cli {
namespace {

using Entry = Signature::Entry;
using Shape = std::vector<std::int64_t>;

constexpr std::uint64_t kSignBit = std::uint64_t{1} << 63;

/// The stored bits of each float type's significand.
const std::map<DType, int>& fraction_bits() {
  static const std::map<DType, int> bits{{f8e5m2, 2}, {f8e4m3, 3}, {bf16, 7}, {f16, 10}, {f32, 23}, {f64, 52}};
  return bits;
}

bool is_float(DType dtype) { return fraction_bits().contains(dtype); }

std::int64_t parse_dim(const std::string& name, const std::string& text) {
  const std::optional<std::uint64_t> value = parse_unsigned(text);
  if (!value || *value >= kSignBit) refuse("dim '{}' must be an integer from 0 up, but is '{}'", name, text);
  return static_cast<std::int64_t>(*value);
}

/// Whether the number fits the scalar's type is for the program to say.
Argument parse_scalar(const Entry& entry, std::string_view text) {
  if (entry.dtype == boolean && (text == "true" || text == "1")) return true;
  if (entry.dtype == boolean && (text == "false" || text == "0")) return false;
  const bool negative = text.starts_with('-');
  const std::optional<std::uint64_t> magnitude = parse_unsigned(text.substr(negative ? 1 : 0));
  if (is_float(entry.dtype)) {
    if (magnitude) return (negative ? -1.0 : 1.0) * static_cast<double>(*magnitude);
    double value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error == std::errc() && end == text.data() + text.size()) return value;
  } else if (magnitude && entry.dtype != boolean) {
    if (!negative) return *magnitude;
    if (*magnitude <= kSignBit) return static_cast<std::int64_t>(0 - *magnitude);
  }
  refuse("scalar '{}' must be a value of type {}, but is '{}'", entry.name, to_string(entry.dtype), text);
}

/// Floats lie in (0, 1) and integers are small multiples of 4, so that a probability or an offset is valid.
Argument random_scalar(DType dtype, std::uint64_t word) {
  if (dtype == boolean) return word % 2 == 1;
  if (is_float(dtype)) return static_cast<double>(1 + word % 1023) / 1024;
  return 4 * (1 + word % 16);
}

/// Floats have either sign, a magnitude in [1/8, 2) and random low bits. Integers are below `bound`.
Tensor random_tensor(DType dtype, const Shape& shape, std::uint64_t bound, std::mt19937_64 random) {
  Tensor tensor(dtype, shape);
  const std::size_t width = size_of(dtype);
  const int fraction = is_float(dtype) ? fraction_bits().at(dtype) : 0;
  for (std::int64_t i = 0, count = tensor.view().element_count(); i < count; ++i) {
    std::uint64_t bits = random();
    if (is_float(dtype)) {
      const std::uint64_t sign = std::uint64_t{1} << (8 * width - 1), low = (std::uint64_t{4} << fraction) - 1;
      bits = (bits & (sign | low)) | ((sign / 2 - 1) & ~low);
    } else {
      bits %= dtype == boolean ? 2 : bound;
    }
    std::memcpy(tensor.data<char>() + i * width, &bits, width);
  }
  return tensor;
}

/// Integers below this are valid indices into every axis that is longer than 1.
std::uint64_t index_bound(const std::vector<Entry>& parameters, const std::vector<Shape>& shapes) {
  std::int64_t bound = 100;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    for (const std::int64_t size : shapes[i]) {
      if (parameters[i].kind == Entry::Kind::tensor && size > 1) bound = std::min(bound, size);
    }
  }
  return bound;
}

}  // namespace

std::optional<std::uint64_t> parse_unsigned(std::string_view text) {
  const bool hex = text.starts_with("0x") || text.starts_with("0X");
  const char* last = text.data() + text.size();
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data() + (hex ? 2 : 0), last, value, hex ? 16 : 10);
  if (error != std::errc() || end != last) return {};
  return value;
}

Call make_call(const Program& program, const std::vector<std::string>& words, Missing missing, std::uint64_t seed) {
  const std::vector<Entry>& parameters = program.signature().parameters;
  Call call{std::vector<Argument>(parameters.size(), 0), std::vector<Tensor>(parameters.size())};
  std::vector<std::pair<std::string, Shape>> known;
  std::map<std::string, std::string> given;
  bool needs_solving = false;
  std::set<std::string_view> parameter_names;
  for (const Entry& entry : parameters) parameter_names.insert(entry.name);

  for (const std::string& word : words) {
    const std::string name = word.substr(0, word.find('=')), value = word.substr(name.size() + 1);
    if (!given.emplace(name, value).second) refuse("'{}' is given twice", name);
    if (parameter_names.contains(name)) continue;
    if (value.find_first_not_of("-0123456789") != std::string::npos && !parse_unsigned(value)) {
      std::vector<std::string> names;
      for (const Entry& entry : parameters) names.push_back(entry.name);
      refuse("the fusion has no input or scalar '{}'; it takes [{}]", name, fmt::join(names, ", "));
    }
    known.emplace_back(name, Shape{parse_dim(name, value)});
    needs_solving = true;
  }

  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Entry& entry = parameters[i];
    const auto found = given.find(entry.name);
    const bool is_tensor = entry.kind == Entry::Kind::tensor, is_dim = entry.kind == Entry::Kind::dim;
    if (found == given.end()) {
      if (missing == Missing::refuse) {
        // This refuses a name that the fusion lacks, which may be the missing one misspelt.
        if (needs_solving) program.parameter_shapes(known);
        refuse("missing {0} '{1}': pass {1}={2}",
               is_tensor ? "input"
               : is_dim  ? "dim"
                         : "scalar",
               entry.name, is_tensor ? "FILE.npy" : "NUMBER");
      }
      needs_solving = true;
    } else if (is_tensor) {
      const std::string& path = found->second;
      if (missing == Missing::describe || can_read_twice(path)) {
        call.arguments[i] = describe_tensor(path, entry.dtype);
      } else {
        call.arguments[i] = call.tensors[i] = load_tensor(path, entry.dtype);
      }
      const Extents shape = call.arguments[i].tensor.shape();
      known.emplace_back(entry.name, Shape(shape.begin(), shape.end()));
    } else if (is_dim) {
      known.emplace_back(entry.name, Shape{parse_dim(entry.name, found->second)});
      call.arguments[i] = known.back().second[0];
    } else {
      call.arguments[i] = parse_scalar(entry, found->second);
    }
  }

  const std::vector<Shape> shapes = needs_solving ? program.parameter_shapes(known) : std::vector<Shape>();
  const auto random_for = [&](std::size_t parameter) { return std::mt19937_64(seed * 0x9E3779B97F4A7C15 + parameter); };
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Entry& entry = parameters[i];
    if (given.contains(entry.name)) continue;
    switch (entry.kind) {
      case Entry::Kind::tensor: call.arguments[i] = TensorView(nullptr, entry.dtype, shapes[i]); break;
      case Entry::Kind::dim: call.arguments[i] = shapes[i][0]; break;
      case Entry::Kind::scalar: call.arguments[i] = random_scalar(entry.dtype, random_for(i)()); break;
    }
  }
  if (missing == Missing::describe) return call;

  // Arguments that do not fit are refused here, before any elements are read or made up.
  program.output_shapes(call.arguments);
  const std::uint64_t bound = index_bound(parameters, shapes);
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Entry& entry = parameters[i];
    if (entry.kind != Entry::Kind::tensor) continue;
    Tensor& tensor = call.tensors[i];
    if (const auto path = given.find(entry.name); path == given.end()) {
      tensor = random_tensor(entry.dtype, shapes[i], bound, random_for(i));
    } else if (can_read_twice(path->second)) {
      tensor = load_tensor(path->second, entry.dtype);
    }
    tensor = moved_to(entry.device, tensor);
    call.arguments[i] = tensor;
  }
  return call;
}

}  // namespace norn::cli
