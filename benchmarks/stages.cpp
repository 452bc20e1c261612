// Takes one fusion from its text to warm calls in a fresh process, and prints what each stage cost, for growth.py.
#include <algorithm>
#include <fstream>
#include <iostream>
#include <sstream>

#include "measure.h"

namespace norn::bench {
namespace {

/// Warm calls go on for this long, and there are at least so many, so that their median is steady.
constexpr double kWarmSeconds = 0.1;
constexpr std::size_t kLeastWarmCalls = 3;

using NamedSizes = std::vector<std::pair<std::string, std::vector<std::int64_t>>>;

/// At once, so that a run which is stopped still tells how far it came.
void report(std::string_view figure, double value) { std::cout << figure << ' ' << value << '\n' << std::flush; }

/// Not from getrusage, whose peak includes that of the process which started this one.
double peak_megabytes() {
  std::ifstream status("/proc/self/status");
  double kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> kibibytes) return kibibytes * 1024 / 1e6;
  }
  throw std::runtime_error("/proc/self/status does not give the peak of memory");
}

/// Floats lie in (0, 1). Integers are valid indices into a vector of the same length, in no order.
Tensor make_input(DType dtype, const std::vector<std::int64_t>& shape) {
  constexpr std::int64_t kPrime = 7919;
  Tensor tensor(dtype, shape);
  const std::int64_t count = tensor.view().element_count();
  if (dtype != f32 && dtype != f64 && dtype != i64) throw std::runtime_error("an input must be f32, f64 or i64");
  for (std::int64_t i = 0; i < count; ++i) {
    const double fraction = static_cast<double>(i * i % kPrime + 1) / (kPrime + 1);
    if (dtype == f32) tensor.data<float>()[i] = static_cast<float>(fraction);
    if (dtype == f64) tensor.data<double>()[i] = fraction;
    if (dtype == i64) tensor.data<std::int64_t>()[i] = i * kPrime % count;
  }
  return tensor;
}

/// The arguments and outputs of a call, and their memory.
struct Call {
  Call(const Program& program, const std::vector<std::vector<std::int64_t>>& shapes) {
    for (const Signature::Entry& entry : program.signature().parameters) {
      const std::vector<std::int64_t>& shape = shapes[arguments.size()];
      using enum Signature::Entry::Kind;
      if (entry.kind == tensor) arguments.emplace_back(memory.emplace_back(make_input(entry.dtype, shape)));
      if (entry.kind == dim) arguments.emplace_back(shape[0]);
      if (entry.kind == scalar) arguments.push_back(entry.dtype == f32 ? Argument(1e-3) : Argument(42));
    }
    for (const std::vector<std::int64_t>& shape : program.output_shapes(arguments))
      outputs.push_back(memory.emplace_back(program.signature().outputs[outputs.size()].dtype, shape));
  }

  std::vector<Argument> arguments;
  std::vector<TensorView> outputs;
  std::vector<Tensor> memory;
};

double median_seconds(const Action& call) {
  std::vector<double> samples;
  for (double total = 0; total < kWarmSeconds || samples.size() < kLeastWarmCalls; total += samples.back())
    samples.push_back(seconds(call));
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

void measure_stages(const std::string& text, int threads, const NamedSizes& dims) {
  std::optional<Fusion> fusion;
  std::optional<Program> program;
  std::vector<std::vector<std::int64_t>> shapes;
  report("plan_ms", 1e3 * seconds([&] {
                      fusion = parse(text);
                      program = compile(*fusion);
                      shapes = program->parameter_shapes(dims);
                    }));

  const Call call(*program, shapes);
  Generator generator;
  const RunOptions options{.generator = &generator, .threads = threads};
  const Action run = [&] { program->run_into(call.arguments, call.outputs, options); };
  report("first_ms", 1e3 * seconds(run));
  report("kernels", static_cast<double>(program->statistics().compiled));
  report("launches", static_cast<double>(program->statistics().launches));
  report("warm_ms", 1e3 * median_seconds(run));
  report("peak_mb", peak_megabytes());
  report("show_ms", 1e3 * seconds([&] {
                      to_string(*fusion);
                      program->explain();
                    }));
}

}  // namespace
}  // namespace norn::bench

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() < 2) throw std::runtime_error("usage: norn_stages FILE THREADS [DIM=SIZE]...");
  std::ostringstream text;
  if (!(text << std::ifstream(words[0]).rdbuf())) throw std::runtime_error("cannot read " + words[0]);
  norn::bench::NamedSizes dims;
  for (const std::string& word : std::span(words).subspan(2))
    dims.push_back({word.substr(0, word.find('=')), {std::stoll(word.substr(word.find('=') + 1))}});
  norn::bench::measure_stages(std::move(text).str(), std::stoi(words[1]), dims);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
