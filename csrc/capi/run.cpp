// Calling a program through the C API.
#include <algorithm>

#include "capi/boundary.h"
#include "capi/dlpack.h"

using namespace norn;
using namespace norn::capi;

namespace {

constexpr Error::Kind kArgument = Error::Kind::argument;

// One call's arguments and outputs as C++ views. It borrows the thread's lists, so a warm call allocates nothing, and
// a hook that calls Norn in turn finds them gone and makes its own.
class Views {
 public:
  Views(const norn_program* program, const norn_argument* arguments, size_t argument_count, const DLTensor* outputs,
        size_t output_count)
      : lists_(std::move(spare())) {
    const Signature& signature = required(program, "program").program.signature();
    if (argument_count != signature.parameters.size())
      fail(kArgument, "the program has {} parameters, but got {}", signature.parameters.size(), argument_count);
    if (output_count != 0 && output_count != signature.outputs.size())
      fail(kArgument, "the program has {} outputs, but got {}", signature.outputs.size(), output_count);
    if (argument_count > 0) required(arguments, "arguments");
    if (output_count > 0) required(outputs, "outputs");

    if (lists_.arguments.size() < argument_count) lists_.arguments.resize(argument_count, Argument(0));
    if (lists_.outputs.size() < output_count) lists_.outputs.resize(output_count);
    for (size_t i = 0; i < argument_count; ++i) read(arguments[i], signature.parameters[i], lists_.arguments[i]);
    for (size_t i = 0; i < output_count; ++i)
      read_tensor(outputs + i, "output", signature.outputs[i], lists_.outputs[i]);
    argument_count_ = argument_count;
    output_count_ = output_count;
  }
  Views(const Views&) = delete;
  ~Views() { spare() = std::move(lists_); }

  List<Argument> arguments() const { return List<Argument>(lists_.arguments.data(), argument_count_); }
  List<TensorView> outputs() const { return List<TensorView>(lists_.outputs.data(), output_count_); }

 private:
  struct Lists {
    std::vector<Argument> arguments;
    std::vector<TensorView> outputs;
  };

  static Lists& spare() {
    thread_local Lists lists;
    return lists;
  }

  static void read(const norn_argument& given, const Signature::Entry& entry, Argument& argument) {
    switch (given.kind) {
      case NORN_TENSOR: argument.kind = Argument::Kind::tensor; break;
      case NORN_INT: argument.kind = Argument::Kind::signed_integer; break;
      case NORN_UINT: argument.kind = Argument::Kind::unsigned_integer; break;
      case NORN_FLOAT: argument.kind = Argument::Kind::real; break;
      default: fail(kArgument, "argument '{}' has the unknown kind {}", entry.name, given.kind);
    }
    argument.bits = std::bit_cast<std::uint64_t>(given.value);
    if (given.kind == NORN_TENSOR) read_tensor(given.value.tensor, "argument", entry, argument.tensor);
  }

  Lists lists_;
  size_t argument_count_ = 0, output_count_ = 0;
};

class Hooks final : public Allocator, public ThreadPool {
 public:
  explicit Hooks(const norn_run_options& options) : options_(options) {}

  void* allocate(std::size_t bytes, Device device, Stream stream) override {
    const DLDevice where = to_dlpack(device);
    return call_hook("allocate", options_.allocate, options_.allocator_user, bytes, where.device_type, where.device_id,
                     stream);
  }
  void deallocate(void* data, std::size_t bytes, Device device, Stream stream) noexcept override {
    if (!options_.deallocate) return;
    const DLDevice where = to_dlpack(device);
    options_.deallocate(options_.allocator_user, data, bytes, where.device_type, where.device_id, stream);
  }
  void parallel_for(std::int64_t count, norn_task task, void* context) override {
    call_hook("parallel_for", options_.parallel_for, options_.parallel_for_user, count, task, context);
  }

 private:
  const norn_run_options& options_;
};

}  // namespace

norn_status norn_run(const norn_program* program, const norn_argument* arguments, size_t argument_count,
                     const DLTensor* outputs, size_t output_count, const norn_run_options* options) {
  return guarded([&] {
    const Views views(program, arguments, argument_count, outputs, output_count);
    const norn_run_options given = read_sized(options, "norn_run_options");
    check_flags(given.flags, NORN_RUN_NO_COMPILE, "norn_run_options");
    if (given.deallocate && !given.allocate) fail(kArgument, "the options have a deallocate hook but no allocate hook");
    if (given.threads < 0) fail(kArgument, "threads must be 0 or more, but is {}", given.threads);
    if (given.other_stream_count > 0) required(given.other_streams, "other_streams");
    const norn_random_state random = read_sized(given.random_state, "norn_random_state");
    const RandomState state{random.seed, random.offset, random.device_seed, random.device_offset};
    Hooks hooks(given);
    program->program.run_into(views.arguments(), views.outputs(),
                              {.generator = given.generator ? &given.generator->generator : nullptr,
                               .stream = given.stream,
                               .threads = static_cast<int>(std::min<int64_t>(given.threads, INT32_MAX)),
                               .thread_pool = given.parallel_for ? &hooks : nullptr,
                               .allocator = given.allocate ? &hooks : nullptr,
                               .workspace = given.workspace,
                               .workspace_bytes = given.workspace_bytes,
                               .compile = !(given.flags & NORN_RUN_NO_COMPILE),
                               .random_state = given.random_state ? &state : nullptr,
                               .other_streams = {given.other_streams, given.other_stream_count}});
  });
}

norn_status norn_output_shapes(const norn_program* program, const norn_argument* arguments, size_t argument_count,
                               int64_t* sizes, size_t capacity) {
  return guarded([&] {
    const Views views(program, arguments, argument_count, nullptr, 0);
    size_t total = 0;
    for (const Signature::Entry& output : program->program.signature().outputs) total += output.shape.size();
    if (capacity < total) fail(kArgument, "the outputs have {} sizes, but there is room for {}", total, capacity);
    if (total > 0) required(sizes, "sizes");
    for (const std::vector<int64_t>& shape : program->program.output_shapes(views.arguments()))
      sizes = std::ranges::copy(shape, sizes).out;
  });
}

norn_status norn_workspace_bytes(const norn_program* program, const norn_argument* arguments, size_t argument_count,
                                 const DLTensor* outputs, size_t output_count, size_t* bytes) {
  return guarded([&] {
    const Views views(program, arguments, argument_count, outputs, output_count);
    required(bytes, "bytes") = program->program.workspace_bytes(views.arguments(), views.outputs());
  });
}

norn_status norn_prepare(const norn_program* program, const norn_argument* arguments, size_t argument_count,
                         const DLTensor* outputs, size_t output_count) {
  return guarded([&] {
    const Views views(program, arguments, argument_count, outputs, output_count);
    program->program.prepare(views.arguments(), views.outputs());
  });
}
