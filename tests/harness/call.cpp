// Makes up calls, runs them on guarded memory, and compares what they give.
#include "harness/call.h"

#include <fmt/format.h>

#include <algorithm>

#include "harness/environment.h"
#include "harness/plan.h"

namespace norn::test {
namespace {

using Entry = Signature::Entry;

Device memory_of(const Entry& entry) { return entry.device.kind == Device::Kind::cuda ? entry.device : Device::cpu(); }

Operand number_of(const Array& scalar) {
  if (scalar.dtype == boolean) return scalar.bits(0) != 0;
  if (is_float(scalar.dtype)) return scalar[0];
  if (!is_signed(scalar.dtype)) return scalar.bits(0);
  return scalar.dtype == i64 ? static_cast<std::int64_t>(scalar.bits(0)) : static_cast<std::int64_t>(scalar[0]);
}

Operand random_operand(const Entry& entry, const Argument& placeholder, std::uint64_t seed, Variety variety) {
  if (entry.kind == Entry::Kind::dim) return static_cast<std::int64_t>(placeholder.bits);
  Random random(seed, entry.name);
  const bool is_scalar = entry.kind == Entry::Kind::scalar;
  if (is_scalar && entry.name.starts_with("chance")) return random.pick({0., 1., 0.5, 0.1, 0.9, random.unit()});
  Fill fill = random.pick({Fill::ordinary, Fill::ordinary, Fill::ordinary, Fill::small, Fill::sprinkled, Fill::wild});
  if (!variety.values) fill = Fill::ordinary;
  if (entry.name.starts_with("index") && fill != Fill::wild) fill = Fill::small;
  if (is_scalar) return number_of(random_array(entry.dtype, {}, random, fill));

  const Sizes shape(placeholder.tensor.shape().begin(), placeholder.tensor.shape().end());
  const Layout layout = variety.layouts && random.percent(70) ? random_layout(shape, random, !entry.updated)
                                                              : Layout{.at_end = random.percent(50)};
  Array array = random_array(entry.dtype, shape, random, fill);
  if (std::ranges::count(layout.strides, 0) > 0) array = Buffer(array, Device::cpu(), layout).read();
  return {std::move(array), layout};
}

std::vector<std::string> result_names(const Signature& signature) {
  std::vector<std::string> names;
  for (const Entry& entry : signature.outputs) names.push_back(entry.name);
  for (const Entry& entry : signature.parameters) {
    if (entry.updated) names.push_back(entry.name);
  }
  return names;
}

/// Absent for a plan on several devices.
std::optional<Device> only_device(const Program& program) {
  const std::vector<std::string> devices = plan_fields(program, "segments", "device");
  if (devices.empty() || std::ranges::count(devices, devices[0]) != devices.size()) return {};
  return Device::parse(devices[0]);
}

}  // namespace

std::vector<Argument> placeholders(const Program& program, const DimValues& dims) {
  std::vector<std::pair<std::string, Sizes>> known;
  for (const auto& [name, value] : dims) known.emplace_back(name, Sizes{value});
  const std::vector<Sizes> shapes = program.parameter_shapes(known);
  std::vector<Argument> arguments;
  for (const Entry& entry : program.signature().parameters) {
    const Sizes& shape = shapes.at(arguments.size());
    if (entry.kind == Entry::Kind::tensor) {
      arguments.emplace_back(TensorView(nullptr, entry.dtype, shape, memory_of(entry)));
    } else if (entry.kind == Entry::Kind::dim) {
      arguments.emplace_back(shape.at(0));
    } else {
      arguments.push_back(*number_of(Array(entry.dtype, {}, {0.5})).number);
    }
  }
  return arguments;
}

Call random_call(const Program& program, const DimValues& dims, std::uint64_t seed, Variety variety) {
  const Signature& signature = program.signature();
  const std::vector<Argument> arguments = placeholders(program, dims);
  Call call;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    call.operands.push_back(random_operand(signature.parameters[i], arguments[i], seed, variety));
  }
  for (const Sizes& shape : program.output_shapes(arguments)) {
    Random random(seed, "output " + signature.outputs.at(call.output_layouts.size()).name);
    call.output_layouts.push_back(variety.layouts && random.percent(60) ? random_layout(shape, random, false)
                                                                        : Layout{.at_end = random.percent(50)});
  }
  return call;
}

Results execute(const Program& program, const Call& call, RunOptions options, bool own_workspace) {
  const Signature& signature = program.signature();
  std::map<std::size_t, Buffer> inputs;
  std::vector<Argument> arguments;
  for (const Operand& operand : call.operands) {
    const std::size_t i = arguments.size();
    if (!operand.number) inputs.try_emplace(i, operand.array, memory_of(signature.parameters.at(i)), operand.layout);
    arguments.push_back(operand.number ? *operand.number : inputs.at(i).view());
  }
  std::vector<Buffer> outputs;
  std::vector<TensorView> views;
  for (const Sizes& shape : program.output_shapes(arguments)) {
    const std::size_t i = outputs.size();
    Array stale(signature.outputs[i].dtype, shape);
    std::ranges::fill(stale.bytes, 0x6b);
    outputs.emplace_back(stale, memory_of(signature.outputs[i]),
                         i < call.output_layouts.size() ? call.output_layouts[i] : Layout{});
    views.push_back(outputs.back().view());
  }
  std::optional<Buffer> workspace;
  if (const auto device = own_workspace ? only_device(program) : std::nullopt) {
    options.workspace_bytes = program.workspace_bytes(arguments, views);
    Array stale(u8, {static_cast<std::int64_t>(options.workspace_bytes)});
    std::ranges::fill(stale.bytes, 0x6b);
    options.workspace = workspace.emplace(stale, *device).view().data;
  }

  program.run_into(arguments, views, options);
  if (program.statistics().copies > 0) {
    for (int gpu = 0; gpu < std::min(driver().gpus, 2); ++gpu) synchronize(Device::cuda(gpu));
  }

  Results results;
  for (const Buffer& output : outputs) results.push_back(output.read());
  for (const auto& [i, input] : inputs) {
    Array after = input.read();
    if (signature.parameters[i].updated) {
      results.push_back(std::move(after));
    } else if (after.bytes != call.operands[i].array.bytes) {
      throw std::runtime_error(fmt::format("the input '{}' was written", signature.parameters[i].name));
    }
  }
  if (workspace) workspace->read();
  return results;
}

std::string difference(const Signature& signature, const Results& expected, const Results& actual) {
  const std::vector<std::string> names = result_names(signature);
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string found = difference(expected.at(i), actual.at(i));
    if (!found.empty()) return fmt::format("'{}': {}", names[i], found);
  }
  return {};
}

}  // namespace norn::test
