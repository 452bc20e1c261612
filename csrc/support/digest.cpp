// BLAKE3, from LLVM's Support library.
#include "support/digest.h"

#include <llvm-c/blake3.h>

namespace norn {

std::string digest(std::initializer_list<std::string_view> parts) {
  llvm_blake3_hasher hasher;
  llvm_blake3_hasher_init(&hasher);
  for (const std::string_view part : parts) llvm_blake3_hasher_update(&hasher, part.data(), part.size());
  std::string result(kDigestBytes, '\0');
  llvm_blake3_hasher_finalize(&hasher, reinterpret_cast<std::uint8_t*>(result.data()), result.size());
  return result;
}

std::string to_hex(std::string_view bytes) {
  constexpr char kDigits[] = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) text += {kDigits[byte >> 4], kDigits[byte & 15]};
  return text;
}

}  // namespace norn
