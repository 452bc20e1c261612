// Parsing and writing .npy headers, and bringing elements into the host's order.
#include "npy.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <istream>
#include <vector>

#include "refuse.h"

namespace norn::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::uint32_t kMaxHeaderBytes = 1 << 20;
/// In the order of DType.
constexpr std::string_view kCodes[] = {"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4",
                                       "u8", "f2", "u2", "f4", "f8", "u1", "u1"};
/// How NumPy saves the types of ml_dtypes.
constexpr std::pair<std::string_view, DType> kExtensionCodes[] = {{"V2", bf16}, {"V1", f8e4m3}, {"f1", f8e5m2}};

std::string_view code_of(DType dtype) { return kCodes[static_cast<int>(dtype)]; }

std::optional<DType> type_of(std::string_view code) {
  if (const auto* found = std::ranges::find(kCodes, code); found != std::end(kCodes))
    return static_cast<DType>(found - kCodes);
  for (const auto& [known, dtype] : kExtensionCodes) {
    if (code == known) return dtype;
  }
  return {};
}

struct Header {
  DType dtype = f32;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<std::int64_t> shape;
  /// Of all the elements.
  std::int64_t bytes = 0;
};

/// Reads the Python dict literal that describes the array.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::vector<std::string_view> seen;
    expect("{");
    list("}", [&] {
      const std::string_view key = quoted();
      if (std::ranges::count(seen, key) != 0) malformed("each key once");
      seen.push_back(key);
      expect(":");
      value(key);
    });
    skip_space();
    if (seen.size() != 3) malformed("'descr', 'fortran_order' and 'shape'");
    if (!rest_.empty()) malformed("nothing after '}'");
    return header_;
  }

 private:
  [[noreturn]] static void malformed(std::string_view wanted) { refuse("malformed .npy header: expected {}", wanted); }

  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) malformed(fmt::format("'{}'", token));
  }

  template <class Item>
  void list(std::string_view closer, Item item) {
    while (!accept(closer)) {
      item();
      if (!accept(",")) return expect(closer);
    }
  }

  std::string_view quoted() {
    const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    const std::size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) malformed("a string");
    const std::string_view text = rest_.substr(0, end);
    if (!std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; })) malformed("printable ASCII");
    rest_.remove_prefix(end + 1);
    return text;
  }

  void value(std::string_view key) {
    if (key == "descr") {
      element_type();
    } else if (key == "fortran_order") {
      header_.fortran_order = accept("True");
      if (!header_.fortran_order && !accept("False")) malformed("True or False");
    } else if (key == "shape") {
      expect("(");
      list(")", [&] { size(); });
    } else {
      malformed("only 'descr', 'fortran_order' and 'shape'");
    }
  }

  void element_type() {
    if (accept("[")) refuse("structured arrays are not supported");
    const std::string_view description = quoted();
    const std::string_view code = description.substr(description.find_first_of("<>|=") == 0 ? 1 : 0);
    if (code.starts_with('O')) refuse("the array holds pickled Python objects, which are never loaded");
    const std::optional<DType> dtype = type_of(code);
    if (!dtype) refuse("the element type '{:.32}' is not supported", description);
    header_.dtype = *dtype;
    header_.big_endian = description.starts_with('>');
  }

  void size() {
    if (header_.shape.size() == kMaxRank) refuse("the array has more than {} axes", kMaxRank);
    skip_space();
    std::int64_t number = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (error != std::errc() || number < 0) malformed("a size from 0 to 2^63 - 1");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2's suffix.
    header_.shape.push_back(number);
  }

  std::string_view rest_;
  Header header_;
};

[[noreturn]] void truncated(const char* part, std::int64_t needed, std::int64_t present) {
  refuse("truncated .npy file: its {} needs {} bytes, but only {} are there", part, needed, present);
}

std::vector<char> take(std::istream& stream, std::streamsize size, const char* part) {
  std::vector<char> bytes(size);
  if (!stream.read(bytes.data(), size)) truncated(part, size, stream.gcount());
  return bytes;
}

std::int64_t data_bytes(const Header& header) {
  auto bytes = static_cast<std::int64_t>(size_of(header.dtype));
  for (const std::int64_t size : header.shape) {
    if (__builtin_mul_overflow(bytes, std::max<std::int64_t>(size, 1), &bytes)) {
      refuse("the shape [{}] is too large", fmt::join(header.shape, ", "));
    }
  }
  return std::ranges::count(header.shape, 0) == 0 ? bytes : 0;
}

/// A pipe cannot tell its length, so one that is too short shows only when it is read.
void check_length(std::istream& stream, std::int64_t needed) {
  const std::streampos start = stream.tellg();
  if (start == std::streampos(-1)) return;
  const std::streamoff present = stream.seekg(0, std::ios::end).tellg() - start;
  if (present < needed) truncated("data", needed, present);
  stream.seekg(start);
}

Header read_header(std::istream& stream, std::optional<DType> wanted) {
  char magic[kMagic.size()];
  stream.read(magic, sizeof magic);
  if (!kMagic.starts_with(std::string_view(magic, stream.gcount()))) {
    refuse("not a .npy file: it does not start with NumPy's signature");
  }
  if (!stream) refuse("truncated .npy file: it has only {} bytes", stream.gcount());
  const std::vector<char> version = take(stream, 2, "version");
  if (version[0] < 1 || version[0] > 3 || version[1] != 0) {
    refuse(".npy format version {}.{} is not supported", version[0] & 255, version[1] & 255);
  }
  std::uint32_t length = 0;
  std::ranges::copy(take(stream, version[0] == 1 ? 2 : 4, "header's length"), reinterpret_cast<char*>(&length));
  if (length > kMaxHeaderBytes) refuse("the .npy header has {} bytes, over the limit of {}", length, kMaxHeaderBytes);
  const std::vector<char> text = take(stream, length, "header");
  Header header = HeaderParser({text.data(), text.size()}).parse();
  if (wanted && header.dtype == type_of(code_of(*wanted))) header.dtype = *wanted;
  header.bytes = data_bytes(header);
  check_length(stream, header.bytes);
  return header;
}

/// Brings whole elements into the host's byte order, and bools to 0 or 1.
void normalize(std::span<char> bytes, const Header& header) {
  const std::size_t width = size_of(header.dtype);
  for (std::size_t at = 0; header.big_endian && at < bytes.size(); at += width)
    std::ranges::reverse(bytes.subspan(at, width));
  if (header.dtype != boolean) return;
  for (char& byte : bytes) byte = byte != 0;
}

/// Puts elements that arrive in Fortran order, where the first axis varies fastest, into a row-major tensor.
class FortranWriter {
 public:
  explicit FortranWriter(const TensorView& target) : target_(target), width_(size_of(target.dtype)) {}

  void write(std::span<const char> bytes) {
    for (std::size_t at = 0; at < bytes.size(); at += width_) {
      std::memcpy(static_cast<char*>(target_.data) + position_ * width_, &bytes[at], width_);
      advance();
    }
  }

 private:
  void advance() {
    for (int axis = 0; axis < target_.rank; ++axis) {
      position_ += target_.strides[axis];
      if (++index_[axis] < target_.sizes[axis]) return;
      position_ -= target_.sizes[axis] * target_.strides[axis];
      index_[axis] = 0;
    }
  }

  TensorView target_;
  std::size_t width_;
  std::array<std::int64_t, kMaxRank> index_{};
  std::int64_t position_ = 0;
};

}  // namespace

TensorView describe_npy(std::istream& stream, std::optional<DType> wanted) {
  const Header header = read_header(stream, wanted);
  return {nullptr, header.dtype, header.shape};
}

Tensor read_npy(std::istream& stream, std::optional<DType> wanted) {
  constexpr std::int64_t kBlockBytes = 1 << 20;
  const Header header = read_header(stream, wanted);
  Tensor tensor(header.dtype, header.shape);
  FortranWriter reordering(tensor);
  std::vector<char> staging(header.fortran_order ? std::min(header.bytes, kBlockBytes) : 0);
  for (std::int64_t done = 0; done < header.bytes; done += kBlockBytes) {
    char* const start = header.fortran_order ? staging.data() : tensor.data<char>() + done;
    const std::span<char> block(start, std::min(header.bytes - done, kBlockBytes));
    if (!stream.read(start, std::ssize(block))) truncated("data", header.bytes, done + stream.gcount());
    normalize(block, header);
    if (header.fortran_order) reordering.write(block);
  }
  return tensor;
}

std::string npy_header(DType dtype, Extents shape) {
  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", size_of(dtype) == 1 ? '|' : '<',
                  code_of(dtype), fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  // The elements start at a multiple of 64 bytes.
  text.append(63 - (kMagic.size() + 4 + text.size()) % 64, ' ') += '\n';
  return std::string(kMagic) +
         std::string{1, 0, static_cast<char>(text.size() & 255), static_cast<char>(text.size() >> 8)} + text;
}

}  // namespace norn::cli
