// The subcommands that take a fusion, and how they print.
#include "commands.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>
#include <map>

#include "arguments.h"
#include "device_name.h"
#include "files.h"
#include "json.h"
#include "progress.h"
#include "refuse.h"
#include "results.h"

namespace norn::cli {
namespace {

/// The outputs, and then the updated inputs.
std::vector<std::string> result_names(const Signature& signature) {
  std::vector<std::string> names;
  for (const Signature::Entry& entry : signature.outputs) names.push_back(entry.name);
  for (const Signature::Entry& entry : signature.parameters) {
    if (entry.updated) names.push_back(entry.name);
  }
  return names;
}

Program plan(const Fusion& fusion, const Options& options, Progress& progress) {
  return progress.during("planning", [&] { return compile(fusion, options.compile); });
}

std::string describe_compiling(const Statistics& so_far) {
  return fmt::format("{} kernel{} compiled, {} from the cache", so_far.compiled, so_far.compiled == 1 ? "" : "s",
                     so_far.cache_hits);
}

/// A program with its arguments, ready to run.
struct Job {
  Job(const Options& options, Missing missing)
      : fusion(load_fusion(options.file, options.plugins, progress)),
        program(plan(fusion, options, progress)),
        device_name(full_name(options.compile.device)),
        generator(options.seed, options.offset),
        run_options{.generator = &generator, .threads = options.threads} {
    if (options.out) check_destination(*options.out, result_names(program.signature()));
    call = make_call(program, options.words, missing, options.seed);
  }

  /// Compiles or loads the call's kernels. No outputs stand for those that a run allocates.
  void prepare(List<TensorView> outputs = {}) {
    progress.during([&] { return describe_compiling(program.statistics()); },
                    [&] { program.prepare_with(call.arguments, outputs, run_options); });
  }

  Progress progress;
  Fusion fusion;
  Program program;
  std::string device_name;
  Call call;
  Generator generator;
  RunOptions run_options;
};

/// Waits for every device on which a run leaves a result.
void wait(const Program& program) {
  for (const Signature::Entry& entry : program.signature().outputs) synchronize(entry.device);
  for (const Signature::Entry& entry : program.signature().parameters) {
    if (entry.updated) synchronize(entry.device);
  }
}

float from_f16(std::uint64_t bits) {
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const float fraction = static_cast<float>(bits & 1023);
  const float magnitude = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                          : exponent == 0 ? std::ldexp(fraction, -24)
                                          : std::ldexp(fraction + 1024, exponent - 25);
  return bits >> 15 ? -magnitude : magnitude;
}

/// Its bits are those of an f16 that is 256 times smaller.
float from_f8e4m3(std::uint64_t bits) {
  const std::uint64_t magnitude = bits & 127;
  return magnitude == 127 ? NAN : 256 * from_f16((bits & 128) << 8 | magnitude << 7);
}

/// With enough digits to tell it from its neighbours.
std::string element(const TensorView& view, std::int64_t index) {
  const std::size_t width = size_of(view.dtype), unused = 64 - 8 * width;
  std::uint64_t bits = 0;
  std::memcpy(&bits, static_cast<const char*>(view.data) + index * width, width);
  const auto real = [](auto value, fmt::string_view format) {
    return std::isnan(value) ? "nan" : fmt::format(fmt::runtime(format), value);
  };
  switch (view.dtype) {
    case boolean: return bits ? "true" : "false";
    case i8:
    case i16:
    case i32:
    case i64: return fmt::to_string(static_cast<std::int64_t>(bits << unused) >> unused);
    case f16: return real(from_f16(bits), "{:.5g}");
    case bf16: return real(std::bit_cast<float>(static_cast<std::uint32_t>(bits << 16)), "{:.4g}");
    case f8e4m3: return real(from_f8e4m3(bits), "{:.4g}");
    case f8e5m2: return real(from_f16(bits << 8), "{:.5g}");
    case f32: return real(std::bit_cast<float>(static_cast<std::uint32_t>(bits)), "{}");
    case f64: return real(std::bit_cast<double>(bits), "{}");
    default: return fmt::to_string(bits);
  }
}

void print(const Result& result) {
  constexpr std::int64_t kShown = 8;
  const TensorView& view = result.tensor.view();
  std::vector<std::string> values;
  for (std::int64_t i = 0; i < std::min(view.element_count(), kShown); ++i) values.push_back(element(view, i));
  if (view.element_count() > kShown) values.emplace_back("...");
  fmt::print("{}: {}[{}] = {}\n", result.name, to_string(view.dtype), fmt::join(view.shape(), ", "),
             view.rank == 0 ? values[0] : fmt::format("[{}]", fmt::join(values, ", ")));
}

void print_bytes(const std::string& bytes) { std::fwrite(bytes.data(), 1, bytes.size(), stdout); }

template <class Action>
double milliseconds(Action action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

/// Times `action` at least three times, and until `budget` milliseconds are spent.
template <class Action>
std::vector<double> sample(double budget, Action action) {
  std::vector<double> times;
  while (times.size() < 3 || (budget > 0 && times.size() < 20000)) budget -= times.emplace_back(milliseconds(action));
  return times;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

double gigabytes_per_second(std::int64_t bytes, double time) {
  return time > 0 ? static_cast<double>(bytes) / time / 1e6 : 0;
}

/// A call with made-up sizes and scalars, if one can be found quickly.
Call make_typical_call(const Program& program, std::uint64_t seed) {
  // The search for sizes grows faster than the number of requirements that they must meet.
  constexpr std::size_t kMostRequirements = 12;
  if (const std::size_t count = program.signature().requirements.size(); count > kMostRequirements)
    refuse("sizes that meet {} requirements take long to find; give them as DIM=SIZE", count);
  return make_call(program, {}, Missing::describe, seed);
}

std::string to_text(const Measurements& measured, const std::string& device_name) {
  std::string text = fmt::format("{}\ncompile    {:10.4f} ms  {} compiled, {} from the cache\n", device_name,
                                 measured.compile_time, measured.statistics.compiled, measured.statistics.cache_hits);
  for (const Measurements::Segment& segment : measured.segments) {
    text += fmt::format("segment {:<3}{:10.4f} ms  {:.1f} GB/s\n", segment.number, segment.median_time,
                        segment.gigabytes_per_second);
  }
  return text + fmt::format("call       {:10.4f} ms  median of {}\n", measured.median_time, measured.calls);
}

}  // namespace

int run(const Options& options) {
  Job job(options, Missing::refuse);
  job.prepare();
  const std::vector<Tensor> outputs = job.program.run(job.call.arguments, job.run_options);
  wait(job.program);

  const Signature& signature = job.program.signature();
  std::vector<Result> results;
  const auto add = [&](const std::string& name, const Tensor& tensor) {
    results.push_back({name, moved_to(Device::cpu(), tensor)});
  };
  for (std::size_t i = 0; i < outputs.size(); ++i) add(signature.outputs[i].name, outputs[i]);
  for (std::size_t i = 0; i < signature.parameters.size(); ++i) {
    if (signature.parameters[i].updated) add(signature.parameters[i].name, job.call.tensors[i]);
  }
  if (options.out) save_results(*options.out, results);
  for (const Result& result : results) print(result);
  if (options.stats) fmt::print("{}\n", to_json(job.program.statistics(), job.generator.offset()));
  return 0;
}

int explain(const Options& options) {
  Progress progress;
  const Program program = plan(load_fusion(options.file, options.plugins, progress), options, progress);
  const Format format = options.json ? Format::json : options.dot ? Format::dot : Format::text;
  // Arguments that the user gave must be right. Those that are made up need not even exist.
  std::optional<Call> call;
  if (!options.words.empty()) {
    call = make_call(program, options.words, Missing::describe, options.seed);
    program.output_shapes(call->arguments);
  }
  try {
    if (!call) call = make_typical_call(program, options.seed);
    print_bytes(progress.during("scheduling",
                                [&] { return program.explain_call(format, call->arguments, options.architecture); }));
  } catch (const Error& error) {
    // The architecture is the user's too.
    if (!options.architecture.empty()) throw;
    print_bytes(program.explain(format));
    fmt::print(stderr, "norn: the launches are left out: {}\n", error.what());
  }
  return 0;
}

int emit(const Options& options) {
  Progress progress;
  const Program program = plan(load_fusion(options.file, options.plugins, progress), options, progress);
  const Call call = make_call(program, options.words, Missing::describe, options.seed);
  print_bytes(progress.during("generating code",
                              [&] { return program.emit(options.stage, call.arguments, options.architecture); }));
  return 0;
}

int check(const Options& options) {
  Job job(options, Missing::fill);
  job.prepare();
  const CheckReport report = job.program.check(job.call.arguments, job.run_options);
  for (const std::string& warning : report.warnings) fmt::print("warning: {}\n", warning);
  for (const std::string& failure : report.failures) fmt::print("FAILED: {}\n", failure);
  if (!report.failures.empty()) return 1;

  const auto is_omission = [](const std::string& warning) { return warning.starts_with("not compared: "); };
  const std::int64_t results = std::ssize(result_names(job.program.signature()));
  const std::int64_t compared = results - std::ranges::count_if(report.warnings, is_omission);
  if (compared == 0) {
    fmt::print("nothing was compared: two runs on {} finished, but have no result that must repeat\n", job.device_name);
  } else if (compared < results) {
    fmt::print(
        "ok in part: two runs on {} equal the reference interpreter in the {} of {} results that could be compared\n",
        job.device_name, compared, results);
  } else {
    fmt::print("ok: two runs on {} equal the reference interpreter, bit for bit\n", job.device_name);
  }
  return 0;
}

int bench(const Options& options) {
  Job job(options, Missing::fill);
  const std::vector<Argument>& arguments = job.call.arguments;
  std::vector<Tensor> tensors;
  std::vector<TensorView> outputs;
  for (const std::vector<std::int64_t>& shape : job.program.output_shapes(arguments)) {
    const Signature::Entry& entry = job.program.signature().outputs[outputs.size()];
    outputs.push_back(tensors.emplace_back(entry.dtype, shape, entry.device));
  }

  const double compile_time = milliseconds([&] {
    job.program = plan(job.fusion, options, job.progress);
    job.prepare(outputs);
  });
  const auto call = [&] {
    job.program.run_into(arguments, outputs, job.run_options);
    wait(job.program);
  };
  call();
  const std::vector<double> times = sample(500, call);

  struct Samples {
    std::vector<double> times;
    std::int64_t bytes = 0;
  };
  std::map<int, Samples> segments;
  std::vector<Timing> timings;
  job.run_options.timings = &timings;
  sample(200, [&] {
    timings.clear();
    call();
    std::map<int, Timing> totals;
    for (const Timing& timing : timings) {
      totals[timing.segment].milliseconds += timing.milliseconds;
      totals[timing.segment].bytes += timing.bytes;
    }
    for (const auto& [id, total] : totals) {
      segments[id].times.push_back(total.milliseconds);
      segments[id].bytes = total.bytes;
    }
  });

  Measurements measured{options.compile.device, compile_time, job.program.statistics(), median(times), times.size()};
  for (const auto& [id, samples] : segments) {
    const double time = median(samples.times);
    measured.segments.push_back({id, time, samples.bytes, gigabytes_per_second(samples.bytes, time)});
  }
  print_bytes(options.json ? to_json(measured) + '\n' : to_text(measured, job.device_name));
  return 0;
}

}  // namespace norn::cli
