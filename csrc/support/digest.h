// A cryptographic hash of bytes.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace norn {

inline constexpr std::size_t kDigestBytes = 32;

/// The BLAKE3 hash of the parts, joined.
std::string digest(std::initializer_list<std::string_view> parts);
/// Two lower-case digits for each byte.
std::string to_hex(std::string_view bytes);

}  // namespace norn
