// The progress line, as a terminal gets it.
#include <fcntl.h>
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <pty.h>

#include <regex>

#include "support/scratch.h"

namespace norn::test {
namespace {

const std::string kErase = "\r\033[K";

/// Each command's parser waits at a gate, which opens once the terminal shows a line.
class Progress : public testing::Test {
 protected:
  /// All that the terminal gets from a shell's `line`, in which `norn SUBCOMMAND` takes the fusion `text`.
  std::string on_terminal(const std::string& line, const std::string& text, unsigned short columns = 80) const {
    write_file(scratch_.path / "f.norn", "x = iota(3)\ny = x + gate(x)\n" + text);
    const std::string script = fmt::format(
        "cd '{}'; export NORN_CACHE_DIR= NORN_LOG= TERM=xterm; norn() {{ '{}' \"$@\" f.norn --plugin '{}'; }}; {}",
        scratch_.path.string(), NORN_COMMAND, NORN_GATE, line);
    int screen = -1, terminal = -1, gate[2];
    winsize size{.ws_row = 24, .ws_col = columns};
    if (openpty(&screen, &terminal, nullptr, nullptr, &size) != 0 || pipe2(gate, O_CLOEXEC) != 0)
      throw std::runtime_error("cannot open a terminal and a pipe");
    const pid_t child = start_child([&] {
      dup2(gate[0], STDIN_FILENO);
      dup2(terminal, STDERR_FILENO);
      return execl("/bin/sh", "sh", "-c", script.c_str(), nullptr) == 0;
    });
    close(terminal);
    close(gate[0]);
    std::string shown;
    char block[256];
    for (ssize_t count = 0; (count = read(screen, block, sizeof block)) > 0;) {
      if (shown.empty()) close(gate[1]);
      shown.append(block, count);
    }
    close(screen);
    waitpid(child, nullptr, 0);
    return shown;
  }

  std::string file(const char* name) const { return read_file(scratch_.path / name); }

  ScratchFolder scratch_;
};

TEST_F(Progress, ShowsEachStepAndIsErased) {
  const std::string shown = on_terminal("norn run >stdout", "output y\n");
  EXPECT_TRUE(std::regex_search(shown, std::regex(R"(norn: parsing, \d+\.\d s)"))) << shown;
  EXPECT_NE(shown.find(kErase + "norn: planning, "), std::string::npos) << shown;
  EXPECT_TRUE(std::regex_search(shown, std::regex(R"(norn: \d kernels? compiled, 0 from the cache, \d+\.\d s)")))
      << shown;
  EXPECT_TRUE(shown.ends_with(kErase));
  EXPECT_EQ(shown.find('\n'), std::string::npos);
  EXPECT_EQ(file("stdout"), "y: i64[3] = [1, 2, 3]\n");
}

TEST_F(Progress, FitsANarrowTerminalAndIsErasedBeforeAnError) {
  const std::string shown = on_terminal("norn check", "output z\n", 10);
  EXPECT_TRUE(shown.starts_with(kErase + "norn: par" + kErase)) << shown;
  EXPECT_NE(shown.find(kErase + "norn: f.norn:3:8: "), std::string::npos) << shown;
}

TEST_F(Progress, NeverGoesToAFile) {
  const std::string shown = on_terminal("sleep 1.5 | norn run >stdout 2>stderr", "output y\n");
  EXPECT_EQ(shown + file("stderr"), "");
  EXPECT_EQ(file("stdout"), "y: i64[3] = [1, 2, 3]\n");
}

}  // namespace
}  // namespace norn::test
