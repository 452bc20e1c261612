// The table of workloads, and setting one up.
#include "suite.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <utility>

namespace norn::bench {
namespace {

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (std::size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
}

std::string read_file(const std::string& name) {
  const char* root = std::getenv("NORN_SOURCE_DIR");
  const std::string path = (root ? root : NORN_SOURCE_DIR) + ("/benchmarks/" + name);
  std::string text;
  if (!std::getline(std::ifstream(path), text, '\0')) throw std::runtime_error("cannot read " + path);
  return text;
}

std::string read_text(const Workload& workload, DType dtype) {
  if (!workload.text.empty()) return workload.text;
  std::string text = read_file(workload.file.empty() ? "workloads/" + workload.name + ".norn" : workload.file);
  if (dtype == bf16) {
    replace_all(text, "f32[", "bf16[");
    replace_all(text, "([R, C])", "([R, C], bf16)");
  }
  return text;
}

/// An i64 is an index below `bound`.
Tensor random_values(DType dtype, std::int64_t count, std::int64_t bound, std::uint64_t seed) {
  static const std::map<DType, std::string> draws{{boolean, "bernoulli([N], 0.01)"},
                                                  {i8, "randint([N], -128, 128, i8)"},
                                                  {i64, "randint([N], 0, V, i64)"},
                                                  {u64, "random_bits([N], u64)"}};
  static std::map<DType, Program> programs;
  if (!programs.contains(dtype)) {
    const std::string draw = draws.contains(dtype) ? draws.at(dtype) : "normal([N], " + to_string(dtype) + ")";
    programs.emplace(dtype, compile(parse("dim N, V\ny = " + draw + "\noutput y"), {.device = settings.device}));
  }
  Generator generator(seed);
  return programs.at(dtype).run({count, bound}, {.generator = &generator, .stream = settings.stream})[0];
}

std::vector<Workload> read_table(const std::string& folder) {
  std::vector<Workload> rows;
  std::istringstream table(read_file(folder + "/table.txt"));
  for (std::string line; std::getline(table, line);) {
    std::istringstream words(line);
    std::string name, fusion, target;
    if (line.starts_with('#') || !(words >> name >> fusion >> target)) continue;
    rows.push_back({.name = name, .file = folder + "/" + fusion + ".norn"});
    for (std::string size; words >> size;) {
      const std::size_t equals = size.find('=');
      rows.back().dims.emplace_back(size.substr(0, equals), std::stoll(size.substr(equals + 1)));
    }
  }
  return rows;
}

}  // namespace

const std::vector<Workload>& suite() {
  static const decltype(Workload::dims) matrix{{"R", 4096}, {"C", 1024}};
  static const std::vector<Workload> workloads{
      {"uniform", matrix},
      {"normal", matrix},
      {"dropout", matrix},
      {"bias_gelu_dropout", matrix},
      {"dropout_add_layer_norm", matrix},
      {"softmax_dropout", {{"B", 8}, {"N", 8}, {"S", 256}}},
      {"monte_carlo", {{"paths", 4194304}}, false},
      {"gumbel_argmax", {{"B", 128}, {"V", 32768}}},
      {"softmax", matrix},
      {"rms_norm", matrix},
      {"layer_norm_backward", matrix},
      {"column_sum", matrix},
      {"transpose_add", {{"R", 2048}, {"C", 2048}}},
      {"adam", matrix},
      {"tiny", {{"N", 64}}},
      {"threefry_uniform", matrix, false},
  };
  return workloads;
}

const std::map<std::string, std::vector<Workload>>& tables() {
  static const std::map<std::string, std::vector<Workload>> rows{
      {"product", read_table("products")}, {"line", read_table("lines")}, {"draw", read_table("draws")}};
  return rows;
}

const Workload& workload(std::string_view name) { return *std::ranges::find(suite(), name, &Workload::name); }

Case::Case(const Workload& workload, const Variant& variant)
    : text(read_text(workload, variant.dtype)),
      program(compile(parse(text), settings.compile_options())),
      options{.generator = &generator, .stream = settings.stream, .threads = settings.threads} {
  std::vector<std::pair<std::string, std::vector<std::int64_t>>> dims;
  for (const auto& [name, size] : workload.dims) dims.push_back({name, {size}});
  if (!dims.empty()) {
    std::int64_t& outer = dims[0].second[0];
    if (variant.columns != 0) outer = outer * std::exchange(dims[1].second[0], variant.columns) / variant.columns;
    outer = std::max<std::int64_t>(1, outer * variant.scale / (workload.name == "tiny" ? 1 : settings.shrink));
  }
  std::int64_t bound = 1;
  for (const auto& [name, size] : dims) {
    elements *= size[0];
    if (name == "V") bound = size[0];
  }

  const auto make = [&](DType dtype, const std::vector<std::int64_t>& shape, bool is_input) {
    TensorView view(nullptr, dtype, shape, settings.device);
    const std::int64_t count = view.element_count() + variant.misalignment;
    memory.push_back(is_input ? random_values(dtype, count, bound, memory.size())
                              : Tensor(dtype, {count}, settings.device, settings.stream));
    view.data = memory.back().data<char>() + variant.misalignment * size_of(dtype);
    bytes += view.element_count() * size_of(dtype);
    return view;
  };
  for (const std::vector<std::int64_t>& shape : program.parameter_shapes(dims)) {
    const Signature::Entry& entry = program.signature().parameters[arguments.size()];
    switch (entry.kind) {
      case Signature::Entry::Kind::tensor: arguments.emplace_back(make(entry.dtype, shape, true)); break;
      case Signature::Entry::Kind::dim: arguments.emplace_back(shape[0]); break;
      case Signature::Entry::Kind::scalar: arguments.emplace_back(42); break;
    }
  }
  for (const std::vector<std::int64_t>& shape : program.output_shapes(arguments)) {
    outputs.push_back(make(program.signature().outputs[outputs.size()].dtype, shape, false));
  }
  options.workspace_bytes = program.workspace_bytes(arguments, outputs);
  if (const std::int64_t size = options.workspace_bytes; size > 0) {
    options.workspace = memory.emplace_back(u8, Extents{size}, settings.device, settings.stream).data();
  }
  call();
  synchronize(settings.device, settings.stream);
}

}  // namespace norn::bench
