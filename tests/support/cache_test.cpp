// The caches give back what was made, stay within their bounds, and treat all damage as a miss.
#include "support/cache.h"

#include <gtest/gtest.h>
#include <norn/types.h>

#include <atomic>
#include <thread>

#include "support/digest.h"
#include "support/scratch.h"

namespace norn::test {
namespace {

namespace fs = std::filesystem;

class Cache : public testing::Test {
 protected:
  /// With no room in memory, every call is like a new process's.
  Cache() {
    setenv("NORN_CACHE_DIR", folder_.c_str(), 1);
    setenv("NORN_CACHE_MEMORY_ENTRIES", "0", 1);
    unsetenv("NORN_CACHE_DISK_MIB");
  }

  std::string key(int k) const { return folder_.string() + std::to_string(k); }
  fs::path entry(int k) const { return folder_ / (to_hex(digest({key(k)})) + ".kernel"); }

  bool hits(int k, std::size_t size = 100) const {
    const std::string expected = std::to_string(k) + std::string(size, 'x');
    const Cached result = cached(key(k), [&] { return std::string(expected); });
    EXPECT_EQ(*result.bytes, expected);
    return result.hit;
  }

  ScratchFolder scratch_;
  const fs::path folder_ = scratch_.path / "a" / "b";
};

TEST(Digest, IsBlake3) {
  EXPECT_EQ(to_hex(digest({})), "af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262");
  EXPECT_EQ(to_hex(digest({"a", "bc"})), "6437b3ac38465133ffb63b75273a8db548c558465d79db03fd359c6cd5bd9d85");
}

TEST_F(Cache, KeepsEntriesPrivateOnDisk) {
  EXPECT_FALSE(hits(1));
  EXPECT_TRUE(hits(1));
  EXPECT_FALSE(hits(2));
  EXPECT_EQ(fs::status(folder_).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(entry(1)).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Cache, MissesAndRepairsADamagedOrForeignEntry) {
  hits(1);
  hits(2);
  const std::string good = read_file(entry(1));
  std::vector<std::string> damaged{"", good.substr(0, 7), good.substr(0, 60), good + "x", read_file(entry(2))};
  for (const std::size_t at : {std::size_t{0}, good.size() - 1}) damaged.emplace_back(good)[at] ^= 1;
  for (const std::string& contents : damaged) {
    write_file(entry(1), contents);
    EXPECT_FALSE(hits(1));
    EXPECT_TRUE(hits(1));
  }
  fs::permissions(entry(1), fs::perms::others_write, fs::perm_options::add);
  EXPECT_FALSE(hits(1));
}

TEST_F(Cache, WorksWithoutAUsableFolder) {
  write_file(scratch_.path / "a", "a file where a folder should be");
  EXPECT_FALSE(hits(1));
  EXPECT_FALSE(hits(1));
  setenv("NORN_CACHE_DIR", "", 1);
  EXPECT_FALSE(hits(1));
  EXPECT_FALSE(hits(1));
}

TEST_F(Cache, DropsTheLeastRecentlyUsedFromMemory) {
  setenv("NORN_CACHE_DIR", "", 1);
  setenv("NORN_CACHE_MEMORY_ENTRIES", "8", 1);
  const Cached held = cached(key(-1), [] { return "held"; });
  hits(0);
  for (int k = 1; k < 200; ++k) {
    EXPECT_FALSE(hits(k));
    EXPECT_TRUE(hits(0));
  }
  EXPECT_TRUE(hits(193));
  EXPECT_FALSE(hits(192));
  EXPECT_EQ(*held.bytes, "held");
  EXPECT_EQ(held.bytes.use_count(), 1);
}

TEST_F(Cache, BoundsTheFolderAndRemovesOnlyItsOwnFiles) {
  setenv("NORN_CACHE_DISK_MIB", "1", 1);
  hits(0, 30000);
  write_file(folder_ / "notes.kernel", "");
  fs::last_write_time(entry(0), fs::last_write_time(entry(0)) - std::chrono::hours(1));
  for (int k = 1; k < 100; ++k) {
    hits(k, 30000);
    std::uintmax_t total = 0;
    for (const auto& file : fs::directory_iterator(folder_)) total += file.file_size();
    ASSERT_LE(total, 1 << 20);
  }
  EXPECT_TRUE(hits(99, 30000));
  EXPECT_FALSE(fs::exists(entry(0)));
  EXPECT_TRUE(fs::exists(folder_ / "notes.kernel"));
}

TEST_F(Cache, IsSharedByProcessesAndThreads) {
  setenv("NORN_CACHE_MEMORY_ENTRIES", "4", 1);
  const auto fill = [&] {
    for (int k = 0; k < 40; ++k) hits(k, 5000);
    return !HasFailure();
  };
  std::vector<pid_t> children(8);
  for (pid_t& child : children) child = start_child(fill);
  std::thread first(fill), second(fill);
  first.join();
  second.join();
  for (const pid_t child : children) EXPECT_TRUE(succeeds(child));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 40);
  for (int k = 0; k < 40; ++k) EXPECT_TRUE(hits(k, 5000));
}

TEST_F(Cache, StoresNothingWhenMakingFails) {
  EXPECT_THROW(cached(key(1), []() -> std::string { throw std::logic_error("no"); }), std::logic_error);
  EXPECT_FALSE(hits(1));
}

TEST_F(Cache, RefusesACapacityThatIsNoNumber) {
  setenv("NORN_CACHE_DISK_MIB", "1G", 1);
  EXPECT_THROW(hits(1), Error);
}

}  // namespace
}  // namespace norn::test
