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

// A norn_run_options as RunOptions, with the objects that those point to.
class Options final : Allocator, ThreadPool {
 public:
  explicit Options(const norn_run_options* options) : given_(read_sized(options, "norn_run_options")) {
    check_flags(given_.flags, NORN_RUN_NO_COMPILE, "norn_run_options");
    if (given_.deallocate && !given_.allocate)
      fail(kArgument, "the options have a deallocate hook but no allocate hook");
    if (given_.threads < 0) fail(kArgument, "threads must be 0 or more, but is {}", given_.threads);
    if (given_.other_stream_count > 0) required(given_.other_streams, "other_streams");
    const norn_random_state random = read_sized(given_.random_state, "norn_random_state");
    random_state_ = {random.seed, random.offset, random.device_seed, random.device_offset};
  }

  RunOptions converted() {
    return {.generator = given_.generator ? &given_.generator->generator : nullptr,
            .stream = given_.stream,
            .threads = static_cast<int>(std::min<int64_t>(given_.threads, INT32_MAX)),
            .thread_pool = given_.parallel_for ? this : nullptr,
            .allocator = given_.allocate ? this : nullptr,
            .workspace = given_.workspace,
            .workspace_bytes = given_.workspace_bytes,
            .compile = !(given_.flags & NORN_RUN_NO_COMPILE),
            .random_state = given_.random_state ? &random_state_ : nullptr,
            .other_streams = {given_.other_streams, given_.other_stream_count}};
  }

 private:
  void* allocate(std::size_t bytes, Device device, Stream stream) override {
    const DLDevice where = to_dlpack(device);
    return call_hook("allocate", given_.allocate, given_.allocator_user, bytes, where.device_type, where.device_id,
                     stream);
  }
  void deallocate(void* data, std::size_t bytes, Device device, Stream stream) noexcept override {
    if (!given_.deallocate) return;
    const DLDevice where = to_dlpack(device);
    given_.deallocate(given_.allocator_user, data, bytes, where.device_type, where.device_id, stream);
  }
  void parallel_for(std::int64_t count, norn_task task, void* context) override {
    call_hook("parallel_for", given_.parallel_for, given_.parallel_for_user, count, task, context);
  }

  const norn_run_options given_;
  RandomState random_state_;
};

}  // namespace

norn_status norn_run(const norn_program* program, const norn_argument* arguments, size_t argument_count,
                     const DLTensor* outputs, size_t output_count, const norn_run_options* options) {
  return guarded([&] {
    const Views views(program, arguments, argument_count, outputs, output_count);
    program->program.run_into(views.arguments(), views.outputs(), Options(options).converted());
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
  return norn_prepare_with(program, arguments, argument_count, outputs, output_count, nullptr);
}

norn_status norn_prepare_with(const norn_program* program, const norn_argument* arguments, size_t argument_count,
                              const DLTensor* outputs, size_t output_count, const norn_run_options* options) {
  return guarded([&] {
    const Views views(program, arguments, argument_count, outputs, output_count);
    program->program.prepare_with(views.arguments(), views.outputs(), Options(options).converted());
  });
}
