// The `norn` command, run as a user runs it.
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <nlohmann/json.hpp>

#include <csignal>
#include <vector>

#include "support/scratch.h"

namespace norn::test {
namespace {

namespace fs = std::filesystem;

template <class T>
std::string bytes_of(std::initializer_list<T> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(T)};
}

std::string npy_with_header(const std::string& header, const std::string& data, char version = 1) {
  const std::string length = bytes_of({static_cast<std::uint32_t>(header.size())}).substr(0, version == 1 ? 2 : 4);
  return "\x93NUMPY" + std::string{version, 0} + length + header + data;
}

/// The bytes that numpy.save writes.
std::string npy(const std::string& type, const std::string& shape, const std::string& data, bool fortran = false,
                char version = 1) {
  std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}", type, fortran ? "True" : "False", shape);
  header.resize(version == 1 ? 117 : 115, ' ');
  return npy_with_header(header + '\n', data, version);
}

class Command : public testing::Test {
 protected:
  Command() {
    write("scale.norn", "dim R, C\ninput x: f32[R, C]\nscalar k: f64\ny = x * k\ns = sum(x, 1)\noutput y, s\n");
    write("x.npy", npy("<f4", "2, 3", bytes_of<float>({1, 2, 3, 4, 5, 6})));
  }

  void write(const std::string& name, const std::string& contents) const { write_file(scratch_.path / name, contents); }
  std::string read(const std::string& name) const { return read_file(scratch_.path / name); }
  bool exists(const std::string& name) const { return fs::exists(scratch_.path / name); }

  /// `before` is shell text.
  std::string shell_line(const std::string& arguments, const std::string& before) const {
    return fmt::format("cd '{}' && export NORN_CACHE_DIR=cache && {} '{}' >stdout 2>stderr {}", scratch_.path.string(),
                       before, NORN_COMMAND, arguments);
  }

  /// The command's own process, with the default action for the signals that `before` does not trap.
  pid_t start(const std::string& arguments, const std::string& before = "") const {
    const std::string line = shell_line(arguments, before + " exec");
    return start_child([&] {
      for (const int number : {SIGHUP, SIGINT}) std::signal(number, SIG_DFL);
      return execl("/bin/sh", "sh", "-c", line.c_str(), nullptr) == 0;
    });
  }

  std::int64_t peak_bytes(const std::string& arguments, int expected_status = 0) const {
    int status = -1;
    rusage usage{};
    wait4(start(arguments), &status, 0, &usage);
    EXPECT_TRUE(WIFEXITED(status) && WEXITSTATUS(status) == expected_status) << read("stderr");
    return usage.ru_maxrss * 1024;
  }

  /// Sends a signal to `run --out o` while it writes a large result, and gives the wait status.
  int signal_while_saving(int number, const std::string& before = "") const {
    constexpr std::uintmax_t kBytes = 64 << 20;
    write("large.norn", fmt::format("y = iota({})\noutput y\n", kBytes / 8));
    const auto is_half_written = [&] {
      for (const fs::directory_entry& entry : fs::directory_iterator(scratch_.path / "o")) {
        std::error_code gone;
        const std::uintmax_t size = entry.file_size(gone);
        if (size > sizeof "earlier" && size < kBytes) return true;
      }
      return false;
    };
    // A run that finishes before it can be stopped shows nothing, and another is tried.
    for (int attempt = 0; attempt < 50; ++attempt) {
      fs::create_directory(scratch_.path / "o");
      write("o/y.npy", "earlier");
      const pid_t child = start("run large.norn --out o", before);
      int status = 0;
      pid_t ended = 0;
      while (ended == 0 && !is_half_written()) ended = waitpid(child, &status, WNOHANG);
      if (ended != 0) continue;
      kill(child, SIGSTOP);
      if (waitpid(child, &status, WUNTRACED) != child || !WIFSTOPPED(status)) continue;
      const bool in_time = is_half_written();
      if (in_time) kill(child, number);
      kill(child, SIGCONT);
      waitpid(child, &status, 0);
      if (in_time) return status;
    }
    throw std::runtime_error("the command was never seen writing: " + read("stderr"));
  }

  std::ptrdiff_t count_entries(const std::string& folder) const {
    return std::distance(fs::directory_iterator(scratch_.path / folder), {});
  }

  /// Standard output, of a call that must end with `status`.
  std::string norn(const std::string& arguments, int status = 0, const std::string& before = "") const {
    const int result = std::system(shell_line(arguments, before).c_str());
    EXPECT_TRUE(WIFEXITED(result) && WEXITSTATUS(result) == status)
        << "norn " << arguments << " gave wait status " << result << "\n"
        << read("stderr");
    return read("stdout");
  }

  static void expect_all(const std::string& text, std::initializer_list<const char*> parts) {
    for (const char* part : parts) EXPECT_NE(text.find(part), std::string::npos) << "no '" << part << "' in\n" << text;
  }

  void expect_refusal(const std::string& arguments, std::initializer_list<const char*> parts) const {
    EXPECT_EQ(norn(arguments + " --out refused", 1), "");
    expect_all(read("stderr"), parts);
    EXPECT_FALSE(exists("refused"));
  }

  ScratchFolder scratch_;
};

TEST_F(Command, ChecksThatAPluginsOperationsArePure) {
  const std::string plugin = fmt::format("--plugin '{}'", NORN_PLUGIN);
  for (const std::string name : {"answer", "ticket", "clock"})
    write(name + ".norn", fmt::format("input x: f32[2, 3]\ny = x + {}(x)\noutput y\n", name));
  expect_all(norn("run answer.norn " + plugin + " x=x.npy"), {"[43, 44, 45, 46, 47, 48]"});
  expect_all(norn("check answer.norn " + plugin), {"ok"});
  expect_all(norn("check ticket.norn " + plugin, 1), {"'ticket'", "not marked nondeterministic"});
}

TEST_F(Command, SaysWhatANondeterministicOperationKeptItFromComparing) {
  const std::string check = fmt::format("check f.norn --plugin '{}'", NORN_PLUGIN);
  const std::string body = "input x: f32[2, 3]\ny = x + clock(x)\nz = x * 2\n";
  write("f.norn", body + "output y\n");
  const std::string none = norn(check);
  expect_all(none, {"not compared: 'y'", "'clock'", "nothing was compared"});
  write("f.norn", body + "output y, z\n");
  const std::string some = norn(check);
  expect_all(some, {"not compared: 'y'", "ok in part", "1 of 2"});
  EXPECT_EQ((none + some).find("bit for bit"), std::string::npos);
  write("f.norn", body + "output z\n");
  EXPECT_TRUE(norn(check).starts_with("ok: "));
}

TEST_F(Command, RefusesAPluginThatItCannotUse) {
  expect_refusal("run scale.norn x=x.npy k=1 --plugin libc.so.6", {"cannot load the plugin 'libc.so.6'"});
  expect_refusal("run scale.norn x=x.npy k=1 --plugin x.npy", {"cannot load the plugin 'x.npy'"});
  expect_refusal(fmt::format("run scale.norn x=x.npy k=1 --plugin '{}'", NORN_LIBRARY), {"norn_register"});
  expect_refusal(fmt::format("run scale.norn x=x.npy k=1 --plugin '{0}' --plugin '{0}'", NORN_PLUGIN), {"answer"});
}

TEST_F(Command, RunsAndWritesWhatNumpyWould) {
  for (const char* flags : {"", "--device reference", "--no-fuse --threads 3"}) {
    EXPECT_EQ(norn(fmt::format("run scale.norn x=x.npy k=-0.5 --out a/b {}", flags)),
              "y: f32[2, 3] = [-0.5, -1, -1.5, -2, -2.5, -3]\ns: f32[2] = [6, 15]\n");
    EXPECT_EQ(read("a/b/y.npy"), npy("<f4", "2, 3", bytes_of<float>({-0.5, -1, -1.5, -2, -2.5, -3})));
    EXPECT_EQ(read("a/b/s.npy"), npy("<f4", "2,", bytes_of<float>({6, 15})));
    EXPECT_EQ(fs::remove_all(scratch_.path / "a/b"), 3);
  }
}

TEST_F(Command, WritesUpdatesAndLeavesTheInputFileAlone) {
  write("f.norn", "input count: i64[]\nscalar step: i64\nupdate count = count + step\n");
  const std::string before = npy("<i8", "", bytes_of<std::int64_t>({7}));
  write("count.npy", before);
  EXPECT_EQ(norn("run f.norn count=count.npy step=-0x10 --out o"), "count: i64[] = -9\n");
  EXPECT_EQ(read("o/count.npy"), npy("<i8", "", bytes_of<std::int64_t>({-9})));
  EXPECT_EQ(read("count.npy"), before);
}

TEST_F(Command, ReadsEveryLayoutOfNpy) {
  write("f.norn", "dim R, C\ninput x: i16[R, C]\ny = x + 0\noutput y\n");
  const std::string rows = bytes_of<std::int16_t>({1, 2, 3, 4, 5, -2});
  for (const std::string& file : {
           npy("<i2", "2, 3", rows, false, 2),
           npy("<i2", "2, 3", rows, false, 3),
           npy("<i2", "2, 3", bytes_of<std::int16_t>({1, 4, 2, 5, 3, -2}), true),
           npy(">i2", "2, 3", bytes_of<std::uint8_t>({0, 1, 0, 2, 0, 3, 0, 4, 0, 5, 255, 254})),
           npy_with_header(R"({"shape":(2L,3L,),"fortran_order":False,"descr":"=i2"})", rows),
       }) {
    write("x.npy", file);
    EXPECT_EQ(norn("run f.norn x=x.npy"), "y: i16[2, 3] = [1, 2, 3, 4, 5, -2]\n");
  }
  write("x.npy", npy("<i2", "0, 3", ""));
  EXPECT_EQ(norn("run f.norn x=x.npy --out o"), "y: i16[0, 3] = []\n");
  EXPECT_EQ(read("o/y.npy"), read("x.npy"));
}

TEST_F(Command, CarriesHalfTypesAndBools) {
  write("f.norn", "input x: bf16[2]\ninput c: bool[2]\ny = -x\nh = cast(x, f16)\nn = ~c\noutput y, h, n\n");
  write("x.npy", npy("<u2", "2,", bytes_of<std::uint16_t>({0x3FC0, 0xC020})));
  write("c.npy", npy("|b1", "2,", {0, 2}));
  EXPECT_EQ(norn("run f.norn x=x.npy c=c.npy --out o"),
            "y: bf16[2] = [-1.5, 2.5]\nh: f16[2] = [1.5, -2.5]\nn: bool[2] = [true, false]\n");
  EXPECT_EQ(read("o/y.npy"), npy("<u2", "2,", bytes_of<std::uint16_t>({0xBFC0, 0x4020})));
  EXPECT_EQ(read("o/n.npy"), npy("|b1", "2,", {1, 0}));
}

TEST_F(Command, ReadsTheBfloat16OfMlDtypes) {
  write("f.norn", "input x: bf16[2]\ny = -x\noutput y\n");
  // The second is what NumPy writes when it has loaded the first.
  for (const char* type : {"<V2", "|V2"}) {
    write("x.npy", npy(type, "2,", bytes_of<std::uint16_t>({0x3FC0, 0xC020})));
    EXPECT_EQ(norn("run f.norn x=x.npy"), "y: bf16[2] = [-1.5, 2.5]\n");
  }
  write("f.norn", "input x: f16[2]\ny = -x\noutput y\n");
  expect_refusal("run f.norn x=x.npy", {"must have dtype f16, but has bf16"});
}

TEST_F(Command, CarriesEightBitFloats) {
  write("f.norn", "input a: f8e4m3[3]\ninput b: f8e5m2[3]\nx = -a\ny = -b\noutput x, y\n");
  // As Norn writes them, and as NumPy does those of ml_dtypes.
  for (const auto& [first, second] : {std::pair{"|u1", "|u1"}, {"<V1", "<f1"}}) {
    write("a.npy", npy(first, "3,", bytes_of<std::uint8_t>({0x7E, 0x81, 0x3C})));
    write("b.npy", npy(second, "3,", bytes_of<std::uint8_t>({0x7B, 0xFC, 0x7F})));
    EXPECT_EQ(norn("run f.norn a=a.npy b=b.npy --out o"),
              "x: f8e4m3[3] = [-448, 0.001953, -1.5]\ny: f8e5m2[3] = [-57344, inf, nan]\n");
    EXPECT_EQ(read("o/x.npy"), npy("|u1", "3,", bytes_of<std::uint8_t>({0xFE, 0x01, 0xBC})));
  }
  expect_refusal("run f.norn a=b.npy b=b.npy", {"must have dtype f8e4m3, but has f8e5m2"});
}

TEST_F(Command, ReordersAFortranFileOfManyBlocks) {
  constexpr std::uint32_t kA = 3, kB = 500, kC = 401;
  std::string data;
  for (std::uint32_t i = 0; i < kA * kB * kC; ++i) {
    const std::uint32_t row_major_position = (i % kA * kB + i / kA % kB) * kC + i / (kA * kB);
    data += bytes_of({__builtin_bswap32(row_major_position)});
  }
  write("x.npy", npy(">u4", "3, 500, 401", data, true));
  write("f.norn", "dim A, B, C\ninput x: u32[A, B, C]\ny = all(reshape(x, [-1]) == iota(A * B * C))\noutput y\n");
  EXPECT_EQ(norn("run f.norn x=x.npy"), "y: bool[] = true\n");
}

TEST_F(Command, ReadsAnInputFromAPipe) {
  expect_all(norn("run scale.norn x=/dev/stdin k=1", 0, "cat x.npy |"), {"s: f32[2] = [6, 15]"});
  norn("run scale.norn x=/dev/stdin k=1", 1, "head -c 150 x.npy |");
  expect_all(read("stderr"), {"needs 24 bytes, but only 22"});
}

TEST_F(Command, HoldsAnInputOnceAndOnlyToRunIt) {
  constexpr std::int64_t kBytes = 256 << 20;
  const auto write_sparse = [&](const std::string& name, const std::string& header) {
    write(name, header);
    fs::resize_file(scratch_.path / name, header.size() + kBytes);
  };
  write_sparse("c.npy", npy("<f4", "8388608, 8", ""));
  write_sparse("fortran.npy", npy("<f4", "8388608, 8", "", true));
  write_sparse("wrong.npy", npy("<i4", "8388608, 8", ""));
  write("f.norn", "dim R, C\ninput x: f32[R, C]\ny = sum(x)\noutput y\n");
  const std::int64_t idle = peak_bytes("run f.norn x=x.npy");
  EXPECT_LT(peak_bytes("explain f.norn x=c.npy"), idle + kBytes / 2);
  EXPECT_LT(peak_bytes("emit f.norn --stage kernel x=c.npy"), idle + kBytes / 2);
  EXPECT_LT(peak_bytes("run f.norn x=wrong.npy", 1), idle + kBytes / 2);
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer's shadow memory is larger than the input";
#endif
  EXPECT_LT(peak_bytes("run f.norn x=c.npy"), idle + kBytes * 3 / 2);
  EXPECT_LT(peak_bytes("run f.norn x=fortran.npy"), idle + kBytes * 3 / 2);
}

TEST_F(Command, RefusesDamagedNpy) {
  const std::string good = read("x.npy");
  const std::vector<std::pair<std::string, const char*>> files{
      {"", "truncated"},
      {good.substr(0, 9), "truncated"},
      {good.substr(0, 50), "truncated"},
      {good.substr(0, good.size() - 1), "needs 24 bytes, but only 23"},
      {"PK\3\4 an archive", "not a .npy"},
      {npy("|O", "2, 3", "pickle"), "pickled"},
      {npy("<c8", "2, 3", ""), "'<c8'"},
      {npy("<f4", "2, 3", "", false, 4), "version 4.0"},
      {npy("<f4", "-2, 3", ""), "a size"},
      {npy("<f4", "1000000000, 1000000000", "abcd"), "truncated"},
      {npy("<f4", "4611686018427387904, 4", ""), "too large"},
      {npy("<f4", "1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1", "abcd"), "16 axes"},
      {npy_with_header("{'descr': [('a', '<f4')]}", ""), "structured"},
      {npy_with_header("{'descr': '<f4', 'shape': ()}", ""), "fortran_order"},
      {npy_with_header("{'descr': '", ""), "malformed"},
  };
  for (const auto& [contents, cause] : files) {
    write("bad.npy", contents);
    expect_refusal("run scale.norn x=bad.npy k=1", {"bad.npy", cause});
    norn("explain scale.norn x=bad.npy", 1);
  }
}

TEST_F(Command, NamesTheCauseOfEachBadArgument) {
  write("wide.npy", npy("<f8", "1, 1", bytes_of<double>({1})));
  write("flat.npy", npy("<f4", "1,", bytes_of<float>({1})));
  write("typo.norn", "input x: f32[3]\ny = sigmod(x)\noutput y\n");
  expect_refusal("run scale.norn x=wide.npy k=1", {"'x'", "f32", "f64"});
  expect_refusal("run scale.norn x=flat.npy k=1", {"'x'", "rank"});
  expect_refusal("run scale.norn x=x.npy k=1 C=4", {"C", "4"});
  expect_refusal("run scale.norn k=1", {"missing input 'x'"});
  expect_refusal("run scale.norn x=x.npy", {"missing scalar 'k'"});
  expect_refusal("run scale.norn x=x.npy k=1.5x", {"'k'", "1.5x"});
  expect_refusal("run scale.norn x=x.npy k=1 k=2", {"'k'", "twice"});
  expect_refusal("run scale.norn x=x.npy k=1 z=x.npy", {"'z'"});
  expect_refusal("run scale.norn x=x.npy k=1 Z=3", {"'Z'"});
  expect_refusal("run scale.norn x=x.npy k=1 --offset 3", {"multiple of 4"});
  expect_refusal("run scale.norn x=x.npy k=1 --cpu abacus", {"abacus"});
  expect_refusal("run scale.norn x=absent.npy k=1", {"absent.npy", "No such file"});
  expect_refusal("run absent.norn", {"absent.norn", "No such file"});
  expect_refusal("run typo.norn", {"typo.norn:2:5", "sigmoid"});
}

TEST_F(Command, SaysSoWhenThereIsNoDriver) {
  EXPECT_EQ(norn("run scale.norn x=x.npy k=1 --device cuda", 1, "NORN_CUDA_DRIVER=./absent.so"), "");
  expect_all(read("stderr"), {"CUDA"});
}

TEST_F(Command, WritesNoResultUnlessAllCanBeWritten) {
  fs::create_directories(scratch_.path / "o/s.npy");
  write("o/y.npy", "earlier");
  norn("run scale.norn x=x.npy k=1 --out o", 1);
  EXPECT_EQ(read("o/y.npy"), "earlier");
  EXPECT_EQ(count_entries("o"), 2);

  write("f.norn", "a = iota(2)\nb = iota(100000)\noutput a, b\n");
  norn("run f.norn --out new/folder", 1, "ulimit -f 64 &&");
  expect_all(read("stderr"), {"b.npy"});
  EXPECT_FALSE(exists("new"));
  norn("run f.norn >/dev/full", 1);
}

TEST_F(Command, RefusesADestinationBeforeAnyWork) {
  // The input does not exist, so a refusal for any other cause came before it was opened.
  const auto run_into = [&](const std::string& folder, const std::string& name, const char* cause) {
    write("f.norn", fmt::format("input x: f32[3]\n{0} = x + 1\noutput {0}\n", name));
    norn("run f.norn x=absent.npy --out " + folder, 1);
    expect_all(read("stderr"), {"cannot write", cause});
  };
  fs::create_directories(scratch_.path / "o/y.npy");
  run_into("new/folder", std::string(255, 'y'), "its name has 259 bytes");
  run_into("o", std::string(252, 'y'), "its name has 256 bytes");
  run_into("new/" + std::string(256, 'f'), "y", "its name has 256 bytes");
  run_into("x.npy/below", "y", "'x.npy' is not a folder");
  run_into("o", "y", "it is a folder");
  EXPECT_FALSE(exists("new"));
}

TEST_F(Command, LeavesTheFolderAsItWasWhenASignalEndsASave) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    const int status = signal_while_saving(number);
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == number) << status;
    ASSERT_EQ(count_entries("o"), 1) << number;
    EXPECT_TRUE(read("o/y.npy") == "earlier");
  }
}

TEST_F(Command, FinishesASaveThroughASignalThatItIgnores) {
  EXPECT_EQ(signal_while_saving(SIGHUP, "trap '' HUP &&"), 0);
  EXPECT_EQ(count_entries("o"), 1);
  EXPECT_EQ(fs::file_size(scratch_.path / "o/y.npy"), 128 + (64 << 20));
}

TEST_F(Command, ExitsWithTwoOnWrongUsage) {
  for (const char* arguments :
       {"", "fly", "run", "run scale.norn x.npy", "run scale.norn --fast", "run scale.norn --device tpu",
        "run scale.norn --seed -1", "run scale.norn --threads many", "run scale.norn --rng-order any",
        "emit scale.norn", "emit scale.norn --stage elf", "explain scale.norn --json --dot"}) {
    EXPECT_EQ(norn(arguments, 2), "");
    EXPECT_NE(read("stderr"), "");
  }
  expect_all(norn("--help"), {"run", "explain", "emit", "check", "bench"});
  expect_all(norn("--version"), {"norn "});
}

using Json = nlohmann::json;

void expect_fields(const Json& object, const char* fields) {
  const Json expected = Json::parse(fields);
  for (const auto& [name, value] : expected.items()) EXPECT_EQ(object.at(name), value) << name;
}

TEST_F(Command, DrawsFromTheSeedAndCountsItsWork) {
  // Philox4x32-10's known answer for a key and a counter of zeros starts with 0x6627e8d5.
  write("f.norn", "dim N\ny = random_bits([N])\noutput y\n");
  const std::string first = norn("run f.norn N=9 --stats");
  expect_all(first, {"y: u32[9] = [1713891541, ", ", ...]\n",
                     R"({"compiled": 1, "cache_hits": 0, "launches": 1, "copies": 0, "next_offset": 4})"});
  expect_all(norn("run f.norn N=9 --stats --offset 8"), {R"("compiled": 0, "cache_hits": 1)", R"("next_offset": 12)"});
  EXPECT_NE(norn("run f.norn N=9 --seed 0xffffffffffffffff"), norn("run f.norn N=9"));
  expect_refusal("run f.norn", {"missing dim 'N'"});
  expect_refusal("run f.norn n=10", {"no input or dim named 'n'"});
}

TEST_F(Command, ExplainsBoundariesOrderAndDims) {
  write("f.norn",
        "dim H in [1, 100]\ndim N\nrequire H % 8 == 0\ninput t0: f32[N, H]\n"
        "t1 = normal([N, H])\nt2 = normal([H])\nt5 = t1 * segment_boundary(sum(t2) + t0)\noutput t5\n");
  expect_all(norn("explain f.norn"), {"segment 0: ", "on cpu", "t0: f32[N, H]", "writes t5", "(order edge)",
                                      "(data edge)", "dim H in [8, 96]", "require H % 8 == 0"});
  const Json plan = Json::parse(norn("explain f.norn --json --device cuda"));
  expect_fields(plan["segments"][0],
                R"({"id": 0, "device": "cuda:0", "schedule": "pointwise", "draws": [0], "after": [], "lines": [5]})");
  expect_fields(plan["segments"][1], R"({"after": [0]})");
  expect_fields(plan, R"({"copies": [], "dims": {"H": {"min": 8, "max": 96}, "N": {"min": 0, "max": null}},
                          "requirements": ["H % 8 == 0", "H in [8, 96]"]})");
  expect_all(norn("explain f.norn --dot"), {"digraph plan {", "s0 -> s1 [style=dashed"});
  EXPECT_EQ(norn("explain f.norn --rng-order relaxed").find("order edge"), std::string::npos);
  norn("explain f.norn H=12", 1);
}

TEST_F(Command, ExplainsLaunchesForTheGivenOrTypicalSizes) {
  expect_all(norn("explain scale.norn"), {"\n  launch ", "launches are for R = 1024, C = 1024\n"});
  const Json plan = Json::parse(norn("explain scale.norn x=x.npy --json --device cuda --arch sm_75"));
  expect_fields(plan, R"({"sizes": {"R": 2, "C": 3}})");
  EXPECT_FALSE(plan["segments"][0].at("launches").at(0).at("decisions").empty());
  norn("explain scale.norn --arch volta", 1);
  expect_all(read("stderr"), {"no architecture"});
}

TEST_F(Command, ExplainsThePlanWhenNoArgumentsCanBeMadeUp) {
  write("f.norn", "scalar p: f64\ny = bernoulli([4], p + 1)\noutput y\n");
  expect_all(norn("explain f.norn"), {"segment 0: "});
  expect_all(read("stderr"), {"launches are left out: bernoulli"});

  std::string ascending = "dim d0\ny = iota(d0)\noutput y\n";
  for (int i = 1; i < 50; ++i) ascending += fmt::format("dim d{0}\nrequire d{1} < d{0}\n", i, i - 1);
  write("f.norn", ascending);
  expect_all(norn("explain f.norn"), {"segment 0: "});
  expect_all(read("stderr"), {"requirements take long to find"});
}

TEST_F(Command, ExplainsCopiesAndUpdates) {
  write("f.norn",
        "input a: f32[9, 9] on \"cuda:0\"\ninput b: f32[9] on \"cpu\"\ninput node: f32[9] on \"cpu\"\n"
        "update a = transpose(a, 0, 1) + b\nupdate node = node + 1\n");
  expect_all(norn("explain f.norn"),
             {"copy b from cpu to cuda:0: ", "update a through a temporary", "update node in place"});
  const Json plan = Json::parse(norn("explain f.norn --json"));
  expect_fields(plan["copies"][0], R"({"value": "b", "from": "cpu", "to": "cuda:0"})");
  expect_fields(plan["updates"][0], R"({"value": "a", "in_place": false, "temporary": "a_new", "rewrites": "all"})");
  expect_fields(plan["updates"][1], R"({"value": "node", "in_place": true, "temporary": null, "rewrites": "all"})");
}

TEST_F(Command, EmitsEachStageWithoutInputs) {
  expect_all(norn("emit scale.norn --stage graph"), {"sum"});
  expect_all(norn("emit scale.norn --stage primitives"), {"= mul"});
  expect_all(norn("emit scale.norn --stage kernel R=100000 C=100000"), {"store"});
  expect_all(norn("emit scale.norn --stage llvm x=x.npy"), {"define ", "fmul"});
  expect_all(norn("emit scale.norn --stage asm"), {".text"});
  expect_all(norn("emit scale.norn --stage cuda"), {"__global__"});
  if (!NORN_TESTS_HAVE_CUDA) GTEST_SKIP() << "PTX and cubins need a CUDA toolkit";
  expect_all(norn("emit scale.norn --stage ptx --arch sm_75"), {".target sm_75"});
  EXPECT_EQ(norn("emit scale.norn --stage cubin --arch sm_90").substr(0, 4), "\177ELF");
}

TEST_F(Command, ChecksWithMadeUpInputsAndWarns) {
  write("f.norn",
        "dim N, M\ninput x: bf16[N]\ninput i: i32[M]\nscalar p: f64\ny = dropout(take(x, i, 0), p)\noutput y");
  EXPECT_TRUE(norn("check f.norn N=5").starts_with("ok: "));
  write("i.npy", npy("<i4", "2,", bytes_of<std::int32_t>({0, 5})));
  expect_all(norn("check f.norn N=5 i=i.npy"), {"warning: ", "ok: "});
  write("f.norn", "k = philox_key(1)\na = uniform([4], key=k)\nb = normal([4], key=k)\noutput a, b\n");
  expect_all(norn("check f.norn"), {"warning: ", "key"});
}

TEST_F(Command, ChecksOnTheStandInDriver) {
  if (!NORN_TESTS_HAVE_CUDA) GTEST_SKIP() << "the stand-in driver needs a CUDA toolkit";
  const std::string driver = fmt::format("NORN_CUDA_DRIVER='{}'", NORN_STAND_IN);
  const std::string workload = NORN_SOURCE_DIR "/benchmarks/workloads/dropout_add_layer_norm.norn";
  expect_all(norn("check '" + workload + "' R=64 C=1024 --device cuda", 0, driver), {"ok: ", "cuda:0"});
  const std::string on_cpu = norn("run scale.norn x=x.npy k=3");
  EXPECT_EQ(norn("run scale.norn x=x.npy k=3 --device cuda:1", 0, driver), on_cpu);
}

TEST_F(Command, ReportsTimesAndTheBytesOfEachKernel) {
  write("f.norn", "dim N\ninput x: f32[N]\ny = x + 1\noutput y\n");
  const Json measured = Json::parse(norn("bench f.norn N=100 --json"));
  expect_fields(measured, R"({"device": "cpu", "compiled": 1, "cache_hits": 0})");
  for (const char* field : {"compile_ms", "median_ms", "calls"}) EXPECT_GT(measured.at(field), 0) << field;
  expect_fields(measured["kernels"][0], R"({"segment": 0, "bytes": 800})");
  expect_all(norn("bench f.norn N=100"), {"compile ", "1 from the cache", "segment 0", "GB/s", "call "});
}

}  // namespace
}  // namespace norn::test
