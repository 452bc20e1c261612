// A folder of checksummed entries that many processes share without locks.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace norn {

/// An entry is a file named for its key's digest. It holds a hash of that digest and the bytes, and then the bytes.
/// No member reports a failure of the file system.
struct DiskCache {
  std::string folder;
  std::uint64_t capacity_bytes = 0;

  /// Nothing for an entry that is missing or damaged, or that another user owns or may write to.
  std::optional<std::string> read(const std::string& key_digest) const;
  /// Readers see the whole entry or none. Makes room by removing the entries that were used longest ago.
  void write(const std::string& key_digest, const std::string& bytes) const;
};

}  // namespace norn
