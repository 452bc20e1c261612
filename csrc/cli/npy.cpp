// Parsing and writing .npy headers, and bringing elements into the host's order.
#include "npy.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <istream>
#include <vector>

#include "refuse.h"

namespace norn::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::uint32_t kMaxHeaderBytes = 1 << 20;
/// In the order of DType.
constexpr std::string_view kCodes[] = {"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "u2", "f4", "f8"};

struct Header {
  DType dtype = f32;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<std::int64_t> shape;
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
    const auto* found = std::ranges::find(kCodes, code);
    if (found == std::end(kCodes)) refuse("the element type '{:.32}' is not supported", description);
    header_.dtype = static_cast<DType>(found - kCodes);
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

std::vector<char> take(std::istream& stream, std::size_t size, const char* part) {
  constexpr std::size_t kFirstStep = 1 << 20;
  std::vector<char> bytes;
  while (bytes.size() < size) {
    const std::size_t done = bytes.size(), step = std::min(size - done, std::max(3 * done, kFirstStep));
    bytes.resize(done + step);
    if (!stream.read(bytes.data() + done, static_cast<std::streamsize>(step))) {
      refuse("truncated .npy file: its {} needs {} bytes, but only {} are there", part, size, done + stream.gcount());
    }
  }
  return bytes;
}

Header read_header(std::istream& stream) {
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
  return HeaderParser({text.data(), text.size()}).parse();
}

}  // namespace

Tensor read_npy(std::istream& stream, bool as_bf16) {
  const Header header = read_header(stream);
  const DType dtype = as_bf16 && header.dtype == u16 ? bf16 : header.dtype;
  const std::int64_t width = size_of(dtype), rank = std::ssize(header.shape);

  std::vector<std::int64_t> strides(rank);
  std::int64_t span = width;
  for (int step = 0; step < rank; ++step) {
    const std::int64_t axis = header.fortran_order ? step : rank - 1 - step;
    strides[axis] = span / width;
    if (__builtin_mul_overflow(span, std::max<std::int64_t>(header.shape[axis], 1), &span)) {
      refuse("the shape [{}] is too large", fmt::join(header.shape, ", "));
    }
  }
  if (std::ranges::count(header.shape, 0) != 0) return Tensor(dtype, header.shape);

  std::vector<char> bytes = take(stream, span, "data");
  if (header.big_endian) {
    for (auto element = bytes.begin(); element != bytes.end(); element += width) std::reverse(element, element + width);
  }
  if (dtype == boolean) {
    for (char& byte : bytes) byte = byte != 0;
  }
  return Tensor::copy_of(TensorView(bytes.data(), dtype, header.shape, strides, Device::cpu()));
}

std::string npy_header(DType dtype, Extents shape) {
  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", size_of(dtype) == 1 ? '|' : '<',
                  kCodes[static_cast<int>(dtype)], fmt::join(shape, ", "), shape.size() == 1 ? "," : "");
  // The elements start at a multiple of 64 bytes.
  text.append(63 - (kMagic.size() + 4 + text.size()) % 64, ' ') += '\n';
  return std::string(kMagic) +
         std::string{1, 0, static_cast<char>(text.size() & 255), static_cast<char>(text.size() >> 8)} + text;
}

}  // namespace norn::cli
