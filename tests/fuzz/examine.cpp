// Runs a case on the interpreter, and then in every configuration that must equal it.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "fuzz/case.h"
#include "harness/environment.h"
#include "harness/plan.h"

namespace norn::test {
namespace {

struct Configuration {
  std::string name;
  CompileOptions options;
  std::vector<int> threads{1};
  /// Each call may need new kernels, so only the main configurations make all of them.
  bool every_call = false;
  /// Whether it pretends to have no cache, so that small tensors are written as large ones are.
  bool streams = false;
  /// Whether this seed runs it without being asked by name. The rarer ones are left to a share of the seeds.
  bool by_default = true;
};

std::vector<Configuration> configurations(std::uint64_t seed, Devices devices) {
  Random random(seed, "configurations");
  const bool other_processor = random.percent(12);
  const int processor = random.below(6);
  const RngOrder order = random.pick({RngOrder::definition, RngOrder::relaxed});
  std::vector<Configuration> all{{"reference-strided", {.device = Device::reference()}, {1}, true}};
  for (const Device device : {Device::cpu(), Device::cuda()}) {
    const bool is_cpu = device == Device::cpu();
    if (!(is_cpu ? devices.cpu : devices.cuda)) continue;
    const std::string name = is_cpu ? "cpu" : "cuda";
    const std::vector<int> threads = is_cpu ? std::vector{1, 2, 5} : std::vector{2};
    all.push_back({name, {.device = device}, threads, true});
    // Where the order changes nothing, the cache has these kernels already.
    all.push_back({name + "-relaxed", {.device = device, .rng_order = RngOrder::relaxed}, {2}});
    all.push_back({name + "-unfused", {.device = device, .rng_order = order, .fuse = false}, threads});
  }
  if (!devices.cpu) return all;
  const bool streams = random.percent(30);
  const std::vector<std::string> levels = processor_levels();
  for (const std::string& level : levels) {
    const bool chosen = other_processor && level == levels[processor % levels.size()];
    all.push_back({.name = level, .options = {.cpu = level}, .threads = {2}, .streams = streams, .by_default = chosen});
  }
  all.push_back({.name = "cpu-streamed",
                 .threads = {2},
                 .every_call = true,
                 .streams = true,
                 .by_default = Random(seed, "streamed").percent(30)});
  return all;
}

Results run(const Program& program, const Call& call, std::uint64_t seed, int threads) {
  Random random(seed, "generator");
  const std::uint64_t offset = random.pick<std::uint64_t>({0, 4, 0x3fffffffc, -std::uint64_t{4}, random.next() << 2});
  Generator generator(random.next(), offset);
  Results results = execute(program, call, {.generator = &generator, .threads = threads}, random.percent(30));
  if (generator.offset() != offset + 4 * program.signature().positions) {
    throw std::runtime_error(fmt::format("the generator went from {} to {}", offset, generator.offset()));
  }
  return results;
}

std::string describe(const Signature& signature, const Call& call) {
  std::string text;
  const auto add = [&](const std::string& name, const Layout& layout) {
    if (layout.strides.empty() && layout.offset == 0) return;
    text +=
        fmt::format("\n  '{}' has strides {} and is {} elements past alignment", name, layout.strides, layout.offset);
  };
  for (std::size_t i = 0; i < call.operands.size(); ++i) add(signature.parameters[i].name, call.operands[i].layout);
  for (std::size_t i = 0; i < call.output_layouts.size(); ++i) add(signature.outputs[i].name, call.output_layouts[i]);
  return text;
}

struct Expectation {
  std::uint64_t seed = 0;
  Call call;
  Results results;
};

/// Absent when the sizes or the scalars break a requirement.
std::optional<Expectation> interpret(const Program& reference, const Case& trial, const Case::Sizing& sizing) {
  // The first call is row-major more often, since that is what the fast paths are for.
  Random random(trial.seed, fmt::format("call {}", sizing.number));
  const bool layouts = random.percent(sizing.number == 1 ? 35 : 85) && !trial.plain_layouts;
  Expectation expected{.seed = random.next()};
  try {
    expected.call = random_call(reference, sizing.dims, expected.seed, {layouts, !trial.plain_values});
    std::vector<Argument> arguments = placeholders(reference, sizing.dims);
    for (std::size_t i = 0; i < arguments.size(); ++i)
      arguments[i] = expected.call.operands[i].number.value_or(arguments[i]);
    reference.output_shapes(arguments);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::argument) throw;
    return {};
  }
  Call plain{expected.call.operands};
  for (Operand& operand : plain.operands) operand.layout = {};
  expected.results = run(reference, plain, expected.seed, 1);
  return expected;
}

}  // namespace

std::vector<std::string> configuration_names(Devices devices) {
  std::vector<std::string> names{"reference"};
  for (const Configuration& configuration : configurations(0, devices)) names.push_back(configuration.name);
  return names;
}

std::string examine(const Case& trial, Devices devices, const std::string& only,
                    const std::function<void(const std::string&)>& before_run) {
  std::string context;
  try {
    before_run("reference");
    std::optional<Program> reference;
    try {
      reference = compile(parse_fusion(trial.unplaced_text()), {.device = Device::reference()});
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::internal || only.empty()) throw;
      return fmt::format("invalid: {}", error.what());  // Shrinking can break the text.
    }
    std::vector<std::optional<Expectation>> expectations;
    for (const Case::Sizing& sizing : trial.calls) expectations.push_back(interpret(*reference, trial, sizing));

    for (const Configuration& configuration : configurations(trial.seed, devices)) {
      if (only.empty() ? !configuration.by_default : only != configuration.name) continue;
      before_run(configuration.name);
      context.clear();
      const Setting cache("NORN_CPU_CACHE_MIB", configuration.streams ? "0" : "");
      const bool is_reference = configuration.options.device == Device::reference();
      const Program program = is_reference ? *reference : compile(parse_fusion(trial.text()), configuration.options);
      if (configuration.options.rng_order == RngOrder::definition && !draws_in_definition_order(program)) {
        return fmt::format("the segments compute the draws {}, out of their order", draws_by_segment(program));
      }
      const std::size_t chosen = Random(trial.seed, configuration.name).below(expectations.size());
      for (std::size_t i = 0; i < expectations.size(); ++i) {
        const std::optional<Expectation>& expected = expectations[i];
        if (!expected || (i != chosen && !configuration.every_call && only.empty())) continue;
        for (const int threads : configuration.threads) {
          context = fmt::format("\n  in call {} with {} threads{}", trial.calls[i].number, threads,
                                describe(program.signature(), expected->call));
          const Results results = run(program, expected->call, expected->seed, threads);
          const std::string found = difference(program.signature(), expected->results, results);
          if (!found.empty()) return found + context;
        }
      }
    }
  } catch (const std::exception& error) {
    return fmt::format("exception: {}{}", error.what(), context);
  }
  return {};
}

}  // namespace norn::test
