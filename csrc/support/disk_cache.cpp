// Reading, writing and evicting the files of the disk cache.
#include "support/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <tuple>
#include <vector>

#include "support/digest.h"

namespace norn {
namespace {

constexpr std::string_view kSuffix = ".kernel";
/// Every entry counts as at least this share of the capacity, which keeps a scan of the folder short.
constexpr std::uint64_t kMaxEntries = 4096;

struct File {
  explicit File(int opened) : descriptor(opened) {}
  File(const File&) = delete;
  ~File() {
    if (descriptor >= 0) close(descriptor);
  }
  const int descriptor;
};

/// Repeats `::read` or `::write` until all is moved.
template <class Call, class Byte>
bool move_all(Call call, const File& file, Byte* data, std::size_t size) {
  for (std::size_t done = 0; done < size;) {
    const ssize_t moved = call(file.descriptor, data + done, size - done);
    if (moved > 0) {
      done += moved;
    } else if (moved == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

std::string path_of(const DiskCache& cache, const std::string& key_digest) {
  return cache.folder + "/" + to_hex(key_digest) + std::string(kSuffix);
}

std::uint64_t charge(const DiskCache& cache, std::uint64_t size) {
  return std::max(size, cache.capacity_bytes / kMaxEntries);
}

void make_folders(const std::string& path) {
  for (std::size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    mkdir(path.substr(0, end).c_str(), 0700);
  }
}

/// Whether `name` is an entry, or a temporary file that a killed process left. Nothing else is ever removed.
bool is_ours(std::string_view name) {
  return name.find_first_not_of("0123456789abcdef") == 2 * kDigestBytes &&
         name.substr(2 * kDigestBytes).starts_with(kSuffix);
}

void shrink(const DiskCache& cache, std::uint64_t limit) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(cache.folder.c_str()), closedir);
  if (!folder) return;
  std::vector<std::tuple<std::int64_t, std::int64_t, std::uint64_t, std::string>> entries;
  std::uint64_t total = 0;
  while (const dirent* entry = readdir(folder.get())) {
    struct stat status;
    if (!is_ours(entry->d_name) || fstatat(dirfd(folder.get()), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        status.st_uid != geteuid()) {
      continue;
    }
    entries.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, charge(cache, status.st_size), entry->d_name);
    total += charge(cache, status.st_size);
  }
  std::ranges::sort(entries);
  for (const auto& [seconds, nanoseconds, size, name] : entries) {
    if (total <= limit) break;
    unlinkat(dirfd(folder.get()), name.c_str(), 0);
    total -= size;
  }
}

/// A scan leaves a sixteenth of the capacity free, and this process writes no more than that before it scans again.
void make_room(const DiskCache& cache, std::uint64_t size) {
  static constinit std::atomic<std::int64_t> allowance = 0;
  static constinit std::atomic<std::size_t> scanned = 0;
  const std::size_t identity = std::hash<std::string>{}(cache.folder) + cache.capacity_bytes;
  const bool spent = (allowance -= static_cast<std::int64_t>(size)) < 0;
  if (scanned.exchange(identity) == identity && !spent) return;
  const std::uint64_t spare = std::min(cache.capacity_bytes / 16, cache.capacity_bytes - size);
  shrink(cache, cache.capacity_bytes - size - spare);
  allowance = static_cast<std::int64_t>(spare);
}

}  // namespace

std::optional<std::string> DiskCache::read(const std::string& key_digest) const {
  const File file(open(path_of(*this, key_digest).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
  struct stat status;
  if (file.descriptor < 0 || fstat(file.descriptor, &status) != 0) return {};
  if (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0) return {};
  const std::uint64_t size = status.st_size;
  if (size < kDigestBytes || size > capacity_bytes) return {};
  std::string checksum(kDigestBytes, '\0'), bytes(size - kDigestBytes, '\0');
  if (!move_all(::read, file, checksum.data(), checksum.size()) ||
      !move_all(::read, file, bytes.data(), bytes.size()) || checksum != digest({key_digest, bytes})) {
    return {};
  }
  futimens(file.descriptor, nullptr);
  return bytes;
}

void DiskCache::write(const std::string& key_digest, const std::string& bytes) const {
  const std::string contents = digest({key_digest, bytes}) + bytes;
  if (contents.size() > capacity_bytes) return;
  make_folders(folder);
  make_room(*this, charge(*this, contents.size()));
  const std::string path = path_of(*this, key_digest);
  std::string temporary = path + ".XXXXXX";
  const File file(mkostemp(temporary.data(), O_CLOEXEC));
  if (file.descriptor < 0) return;
  // There is no fsync: an entry that a crash tears fails its checksum.
  if (!move_all(::write, file, contents.data(), contents.size()) || rename(temporary.c_str(), path.c_str()) != 0) {
    unlink(temporary.c_str());
  }
}

}  // namespace norn
