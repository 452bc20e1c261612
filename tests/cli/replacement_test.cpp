// How `--out` replaces earlier files, on file systems with and without hard links.
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <vector>

#include "support/scratch.h"

namespace norn::test {
namespace {

namespace fs = std::filesystem;

/// Makes a system call fail in this process and its children, as on a file system that lacks it.
bool refuse_system_call(std::uint32_t number) {
  sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EOPNOTSUPP),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog program{std::size(filter), filter};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

/// The parameter is the system calls that the file system lacks.
class Replacement : public testing::TestWithParam<std::vector<std::uint32_t>> {
 protected:
  void SetUp() override {
    if (!GetParam().empty() && !succeeds(start_child([] { return refuse_system_call(SYS_linkat); })))
      GTEST_SKIP() << "this kernel cannot filter system calls";
    write_file(scratch_.path / "first.norn", "x = iota(3)\noutput x\n");
    write_file(scratch_.path / "f.norn", "input x: i64[3]\na = x + 1\nb = x + 2\noutput a, b\n");
    ASSERT_TRUE(shell("norn run first.norn --out ."));
    fs::create_directory(out_);
    write_file(out_ / "a.npy", "earlier");
    inotify_add_watch(watcher_, out_.c_str(), IN_DELETE | IN_MOVED_FROM);
  }
  ~Replacement() override { close(watcher_); }

  bool shell(const std::string& line) const {
    const std::string script =
        fmt::format("cd '{}'; norn() {{ NORN_CACHE_DIR= '{}' \"$@\" --device reference >stdout 2>stderr; }}; {}",
                    scratch_.path.string(), NORN_COMMAND, line);
    return succeeds(start_child([&] {
      return std::ranges::all_of(GetParam(), refuse_system_call) &&
             execl("/bin/sh", "sh", "-c", script.c_str(), nullptr) == 0;
    }));
  }

  /// An exchange is reported as two moves, although the name stays, so this says nothing about one.
  void expect_name_never_left() const {
    if (GetParam().size() == 1) return;
    std::string events(1 << 16, '\0');
    ASSERT_GT(read(watcher_, events.data(), events.size()), 0);
    EXPECT_EQ(events.find("a.npy"), std::string::npos);
  }

  std::ptrdiff_t count_entries() const { return std::distance(fs::directory_iterator(out_), {}); }

  ScratchFolder scratch_;
  const fs::path out_ = scratch_.path / "o";
  const int watcher_ = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
};

TEST_P(Replacement, LeavesNoMomentWithoutAFile) {
  ASSERT_TRUE(shell("norn run f.norn x=x.npy --out o")) << read_file(scratch_.path / "stderr");
  EXPECT_TRUE(read_file(out_ / "a.npy").starts_with("\x93NUMPY"));
  EXPECT_EQ(count_entries(), 2);
  expect_name_never_left();
}

TEST_P(Replacement, IsUndoneIfALaterResultCannotTakeItsName) {
  // The pipe opens after the destination was checked, and only then does a folder get in the way.
  EXPECT_FALSE(shell("mkfifo pipe; { mkdir o/b.npy; cat x.npy; } >pipe & norn run f.norn x=pipe --out o"));
  EXPECT_NE(read_file(scratch_.path / "stderr").find("b.npy': it is a folder"), std::string::npos);
  EXPECT_EQ(read_file(out_ / "a.npy"), "earlier");
  EXPECT_EQ(count_entries(), 2);
  expect_name_never_left();
}

constexpr const char* kWays[] = {"ByLink", "ByExchange", "ByCopy"};
INSTANTIATE_TEST_SUITE_P(, Replacement,
                         testing::Values(Replacement::ParamType{}, Replacement::ParamType{SYS_linkat},
                                         Replacement::ParamType{SYS_linkat, SYS_renameat2}),
                         [](const auto& each) { return kWays[each.index]; });

}  // namespace
}  // namespace norn::test
