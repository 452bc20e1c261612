// Custom operations through the C API.
#include <memory_resource>

#include "capi/boundary.h"
#include "capi/dlpack.h"
#include "frontend/text/custom_rules.h"

using namespace norn;
using namespace norn::capi;

namespace {

/// Room for one of Norn's own messages, which a callback that runs another program passes on.
constexpr std::size_t kErrorBytes = 2048;
/// A call with up to this many operands and results allocates nothing.
constexpr std::size_t kTensorsOnStack = 32;

/// The host's pointer, which an operation's callbacks share.
struct UserData {
  explicit UserData(void* given) : pointer(given) {}
  UserData(const UserData&) = delete;
  ~UserData() {
    if (release) release(pointer);
  }

  void* pointer;
  void (*release)(void*) = nullptr;
};

void run_callback(norn_callback callback, void* user, const CustomCall& call) {
  alignas(DLTensor) std::byte room[kTensorsOnStack * sizeof(DLTensor)];
  std::pmr::monotonic_buffer_resource memory(room, sizeof room);
  std::pmr::vector<DLTensor> tensors(&memory);
  tensors.reserve(call.inputs.size() + call.outputs.size());
  for (const TensorView& input : call.inputs) tensors.push_back(to_dlpack(input));
  for (const TensorView& output : call.outputs) tensors.push_back(to_dlpack(output));

  const DLDevice device = to_dlpack(call.device);
  // Its last byte is kept back, to end a message that fills the rest.
  char error[kErrorBytes + 1] = "";
  const norn_call given{.size = sizeof given,
                        .inputs = tensors.data(),
                        .input_count = call.inputs.size(),
                        .outputs = tensors.data() + call.inputs.size(),
                        .output_count = call.outputs.size(),
                        .device_type = device.device_type,
                        .device_id = device.device_id,
                        .stream = call.stream,
                        .error = error,
                        .error_size = kErrorBytes};
  const std::int32_t status = callback(user, &given);
  if (status == 0) return;
  if (error[0] == '\0') fail(Error::Kind::callback, "its callback returned {}", status);
  throw Error(Error::Kind::callback, error);
}

std::function<void(const CustomCall&)> wrap(norn_callback callback, const std::shared_ptr<UserData>& user) {
  if (!callback) return {};
  return [callback, user](const CustomCall& call) { run_callback(callback, user->pointer, call); };
}

}  // namespace

norn_status norn_registry_create(norn_registry** registry) {
  return guarded([&] {
    required(registry, "registry") = nullptr;
    *registry = new norn_registry;
  });
}

norn_status norn_registry_add(norn_registry* registry, const norn_operation* operation) {
  return guarded([&] {
    Registry& own = required(registry, "registry").registry;
    const norn_operation given = read_sized(&required(operation, "operation"), "norn_operation");
    check_flags(given.flags, NORN_OPERATION_NONDETERMINISTIC, "norn_operation");
    if (!given.name) fail(Error::Kind::argument, "a norn_operation has no name");
    if (!given.signature) fail(Error::Kind::argument, "the custom operation '{}' has no signature", given.name);

    const text::CustomSignature signature = text::parse_signature(given.name, given.signature);
    const auto user = std::make_shared<UserData>(given.user);
    CustomOp op{signature.shape_rule, wrap(given.on_cpu, user), wrap(given.on_cuda, user),
                (given.flags & NORN_OPERATION_NONDETERMINISTIC) != 0};
    if (given.derivative) {
      // A program keeps the derivative beyond the registry's end, but only norn_compile calls it.
      own.add_with_derivative(given.name, std::move(op),
                              text::parse_derivative(given.name, given.derivative, signature, own));
    } else {
      own.add(given.name, std::move(op));
    }
    // Only now, so that a refused operation's data stays the host's.
    user->release = given.release;
  });
}

void norn_registry_free(norn_registry* registry) { delete registry; }
