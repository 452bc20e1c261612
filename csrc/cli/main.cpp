// The command line of `norn`, and its exit statuses.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <csignal>
#include <cstdio>

#include "arguments.h"
#include "commands.h"
#include "selftest.h"

namespace norn::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

/// An option with one value, which `read` stores, or refuses by throwing.
CLI::Option* add(CLI::App* command, const std::string& name, const std::string& kind, const std::string& help,
                 const std::function<void(const std::string&)>& read) {
  const auto checked = [=](const std::string& text) {
    try {
      read(text);
    } catch (const Error& error) {
      throw CLI::ValidationError(name, error.what());
    }
  };
  return command->add_option_function<std::string>(name, checked, help)->type_name(kind);
}

void require(bool condition, const std::string& expected, const std::string& text) {
  if (!condition) throw Error(Error::Kind::argument, "expected " + expected + ", but got '" + text + "'");
}

std::uint64_t number(const std::string& text, std::uint64_t max = UINT64_MAX) {
  const std::optional<std::uint64_t> value = parse_unsigned(text);
  require(value && *value <= max, "an integer from 0 to " + std::to_string(max), text);
  return *value;
}

/// Where and how to run, none of which changes a result.
void add_device_options(CLI::App* command, Options& o) {
  add(command, "--device", "NAME", "cpu (the default), cuda, cuda:N or reference",
      [&](const std::string& text) { o.compile.device = Device::parse(text); });
  add(command, "--threads", "N", "The most CPU threads to use (default: all)",
      [&](const std::string& text) { o.threads = static_cast<int>(number(text, 1 << 16)); });
  command->add_flag_callback("--no-fuse", [&] { o.compile.fuse = false; }, "Give each operation its own kernel");
  command->add_option("--cpu", o.compile.cpu, "An LLVM processor, such as x86-64-v2 (default: this one)")
      ->type_name("NAME")
      ->envname("NORN_CPU");
}

CLI::App* add_command(CLI::App& app, const std::string& name, const std::string& help, Options& o) {
  CLI::App* command = app.add_subcommand(name, help);
  command->add_option("FILE", o.file, "A fusion in the .norn format")->required()->type_name("");
  command->add_option("ARGS", o.words, "A .npy file for an input, or a number for a scalar or a dim")
      ->type_name("name=value");
  add_device_options(command, o);
  add(command, "--seed", "N", "The generator's seed (default 0)",
      [&](const std::string& text) { o.seed = number(text); });
  add(command, "--offset", "N", "The generator's offset, a multiple of 4 (default 0)",
      [&](const std::string& text) { o.offset = number(text); });
  add(command, "--rng-order", "ORDER", "definition (the default), or relaxed, which can fuse more",
      [&](const std::string& text) {
        require(text == "definition" || text == "relaxed", "definition or relaxed", text);
        o.compile.rng_order = text == "relaxed" ? RngOrder::relaxed : RngOrder::definition;
      });
  command->add_option("--plugin", o.plugins, "A shared library that registers custom operations; may be repeated")
      ->type_name("FILE")
      ->allow_extra_args(false);
  return command;
}

int dispatch(int argc, char** argv) {
  Options o;
  CLI::App app("Compiles a graph of tensor operations into fused kernels, with the same bits on every device.", "norn");
  app.set_version_flag("--version", std::string("norn ") + version());
  app.require_subcommand(0, 1);

  CLI::App* running = add_command(app, "run", "Run, and print each output's first values", o);
  add(running, "--out", "DIR", "Write DIR/NAME.npy for each output and update", [&](const std::string& text) {
    require(!text.empty(), "a folder", text);
    o.out = text;
  });
  running->add_flag("--stats", o.stats, "End with a line of counts, in JSON");

  CLI::App* explaining = add_command(app, "explain", "Show the plan", o);
  CLI::Option* json = explaining->add_flag("--json", o.json, "As JSON");
  explaining->add_flag("--dot", o.dot, "As a Graphviz graph")->excludes(json);

  CLI::App* emitting = add_command(app, "emit", "Print one stage of compilation", o);
  const std::string stages = "graph, primitives, kernel, llvm, asm, cuda, ptx or cubin";
  add(emitting, "--stage", "STAGE", stages, [&](const std::string& text) {
    const std::map<std::string, Stage> by_name{{"graph", Stage::graph},   {"primitives", Stage::primitives},
                                               {"kernel", Stage::kernel}, {"llvm", Stage::llvm},
                                               {"asm", Stage::assembly},  {"cuda", Stage::cuda},
                                               {"ptx", Stage::ptx},       {"cubin", Stage::cubin}};
    require(by_name.contains(text), stages, text);
    o.stage = by_name.at(text);
  })->required();
  for (CLI::App* command : {explaining, emitting})
    command->add_option("--arch", o.architecture, "A CUDA architecture, such as sm_90")->type_name("NAME");

  CLI::App* checking = add_command(app, "check", "Run twice, and compare with the reference interpreter", o);
  add_command(app, "bench", "Time the compiler, each kernel and a whole call", o)
      ->add_flag("--json", o.json, "As JSON");
  CLI::App* testing =
      app.add_subcommand("selftest", "Check that this machine gives the bits recorded for this release");
  add_device_options(testing, o);

  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::RequiredError("One of run, explain, emit, check, bench and selftest");
    for (const std::string& word : o.words) {
      const std::size_t equals = word.find('=');
      if (equals == 0 || equals == std::string::npos) throw CLI::ValidationError("'" + word + "' is not name=value");
    }
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }

  if (running->parsed()) return run(o);
  if (explaining->parsed()) return explain(o);
  if (checking->parsed()) return check(o);
  if (testing->parsed()) return selftest(corpus(), o);
  if (!emitting->parsed()) return bench(o);
  const bool is_for_gpu = o.stage == Stage::cuda || o.stage == Stage::ptx || o.stage == Stage::cubin ||
                          (o.stage == Stage::kernel && !o.architecture.empty());
  if (is_for_gpu && emitting->count("--device") == 0) o.compile.device = Device::cuda();
  return emit(o);
}

}  // namespace
}  // namespace norn::cli

int main(int argc, char** argv) {
  // A file over the size limit then fails like any other write, and is cleaned up.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const int status = norn::cli::dispatch(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return status;
    std::perror("norn: cannot write the output");
  } catch (const std::bad_alloc&) {
    std::fputs("norn: out of memory\n", stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "norn: %s\n", error.what());
  }
  return norn::cli::kFailed;
}
