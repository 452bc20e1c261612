// Links an object into the process with ORC. Each module has a session of its own, so modules share no lock.
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>

#include <cmath>
#include <cstring>

#include "backend/cpu/compiler.h"
#include "support/error.h"

namespace norn::cpu {
namespace {

namespace orc = llvm::orc;

void check(llvm::Error error) {
  if (error) fail(Error::Kind::device, "cannot load a CPU kernel: {}", llvm::toString(std::move(error)));
}

template <class T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::move(*result);
}

// All that a kernel may call: copies, and exact operations for which an old processor has no instruction.
orc::SymbolMap library_calls(orc::ExecutionSession& session) {
  orc::SymbolMap symbols;
  const auto add = [&](const char* name, auto* function) {
    symbols[session.intern(name)] = {orc::ExecutorAddr::fromPtr(function), llvm::JITSymbolFlags::Exported};
  };
  using Unary = double (*)(double);
  add("memcpy", &std::memcpy);
  add("memmove", &std::memmove);
  add("memset", &std::memset);
  add("fmaf", &::fmaf);
  add("fma", static_cast<double (*)(double, double, double)>(&::fma));
  add("floorf", &::floorf);
  add("floor", static_cast<Unary>(&::floor));
  add("ceilf", &::ceilf);
  add("ceil", static_cast<Unary>(&::ceil));
  add("truncf", &::truncf);
  add("trunc", static_cast<Unary>(&::trunc));
  add("rintf", &::rintf);
  add("rint", static_cast<Unary>(&::rint));
  return symbols;
}

}  // namespace

struct Module::Session {
  orc::ExecutionSession session{
      checked(orc::SelfExecutorProcessControl::Create(nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))};
  orc::ObjectLinkingLayer linker{session};
  ~Session() { llvm::consumeError(session.endSession()); }
};

Module::Module(const std::string& object, int functions) : session_(std::make_unique<Session>()) {
  orc::ExecutionSession& session = session_->session;
  // The failed lookup reports it; by default ORC would print as well.
  session.setErrorReporter([](llvm::Error error) { llvm::consumeError(std::move(error)); });
  orc::JITDylib& library = session.createBareJITDylib("kernels");
  check(library.define(orc::absoluteSymbols(library_calls(session))));
  check(session_->linker.add(library, llvm::MemoryBuffer::getMemBufferCopy(object)));
  for (int i = 0; i < functions; ++i) {
    entries_.push_back(checked(session.lookup({&library}, fmt::format("kernel_{}", i))).getAddress().toPtr<Entry>());
  }
}

Module::~Module() = default;

}  // namespace norn::cpu
