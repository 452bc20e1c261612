// The host, with the interpreter in place of kernels.
#include "backend/reference/backend.h"

#include "backend/host.h"
#include "backend/reference/interpreter.h"

namespace norn::reference {
namespace {

class ReferenceBackend final : public backend::Host {
 public:
  std::string name(Device) const override { return "the reference interpreter"; }
  Interpreter interpreter() const override { return run; }
};

}  // namespace

const backend::Backend& instance() {
  static constexpr ReferenceBackend kInstance;
  return kInstance;
}

}  // namespace norn::reference
