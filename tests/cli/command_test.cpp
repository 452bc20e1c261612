// The `norn` command, run as a user runs it.
#include <fmt/format.h>
#include <gtest/gtest.h>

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

  /// Standard output, of a call that must end with `status`. `before` is shell text.
  std::string norn(const std::string& arguments, int status = 0, const std::string& before = "") const {
    const std::string line = fmt::format("cd '{}' && {} NORN_CACHE_DIR=cache '{}' >stdout 2>stderr {}",
                                         scratch_.path.string(), before, NORN_COMMAND, arguments);
    const int result = std::system(line.c_str());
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
  norn("check clock.norn " + plugin);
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
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch_.path / "o"), {}), 2);

  write("f.norn", "a = iota(2)\nb = iota(100000)\noutput a, b\n");
  norn("run f.norn --out new/folder", 1, "ulimit -f 64 &&");
  expect_all(read("stderr"), {"b.npy"});
  EXPECT_FALSE(exists("new"));
  norn("run f.norn >/dev/full", 1);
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

TEST_F(Command, DrawsFromTheSeedAndCountsItsWork) {
  // Philox4x32-10's known answer for a key and a counter of zeros starts with 0x6627e8d5.
  write("f.norn", "dim N\ny = random_bits([N])\noutput y\n");
  const std::string first = norn("run f.norn N=9 --stats");
  expect_all(first, {"y: u32[9] = [1713891541, ", ", ...]\n",
                     R"({"compiled": 1, "cache_hits": 0, "launches": 1, "copies": 0, "next_offset": 4})"});
  expect_all(norn("run f.norn N=9 --stats --offset 8"), {R"("compiled": 0, "cache_hits": 1)", R"("next_offset": 12)"});
  EXPECT_NE(norn("run f.norn N=9 --seed 0xffffffffffffffff"), norn("run f.norn N=9"));
  expect_refusal("run f.norn", {"missing dim 'N'"});
}

TEST_F(Command, ExplainsBoundariesOrderAndDims) {
  write("f.norn",
        "dim H in [1, 100]\ndim N\nrequire H % 8 == 0\ninput t0: f32[N, H]\n"
        "t1 = normal([N, H])\nt2 = normal([H])\nt5 = t1 * segment_boundary(sum(t2) + t0)\noutput t5\n");
  expect_all(norn("explain f.norn"), {"segment 0: ", "on cpu", "t0: f32[N, H]", "writes t5", "(order edge)",
                                      "(data edge)", "dim H in [8, 96]", "require H % 8 == 0"});
  expect_all(norn("explain f.norn --json --device cuda"),
             {R"({"id": 0, "device": "cuda:0", "schedule": "pointwise", "draws": [0], "after": [])", R"("after": [0])",
              R"("copies": [])", R"("H": {"min": 8, "max": 96})", R"("N": {"min": 0, "max": null})"});
  expect_all(norn("explain f.norn --dot"), {"digraph plan {", "s0 -> s1 [style=dashed"});
  EXPECT_EQ(norn("explain f.norn --rng-order relaxed").find("order edge"), std::string::npos);
  norn("explain f.norn H=12", 1);
}

TEST_F(Command, ExplainsCopiesAndUpdates) {
  write("f.norn",
        "input a: f32[9, 9] on \"cuda:0\"\ninput b: f32[9] on \"cpu\"\ninput node: f32[9] on \"cpu\"\n"
        "update a = transpose(a, 0, 1) + b\nupdate node = node + 1\n");
  expect_all(norn("explain f.norn"),
             {"copy b from cpu to cuda:0: ", "update a through a temporary", "update node in place"});
  expect_all(norn("explain f.norn --json"),
             {R"({"value": "b", "from": "cpu", "to": "cuda:0", )", R"({"value": "node", "in_place": true})"});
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
  expect_all(norn("bench f.norn N=100 --json"), {R"("compile_ms": )", R"("median_ms": )", R"("bytes": 800,)"});
  expect_all(norn("bench f.norn N=100"), {"compile ", "1 from the cache", "segment 0", "GB/s", "call "});
}

}  // namespace
}  // namespace norn::test
