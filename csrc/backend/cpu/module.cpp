// Links an object into the process with ORC. Each module has a session of its own, so modules share no lock.
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
// Later releases move these out of Core.h.
#if __has_include(<llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>)
#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#endif
#if __has_include(<llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>)
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>
#endif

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
  /// Why linking failed.
  std::string cause;
  orc::ExecutionSession session{
      checked(orc::SelfExecutorProcessControl::Create(nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))};
  orc::ObjectLinkingLayer linker{session};
  ~Session() { llvm::consumeError(session.endSession()); }
};

Module::Module(const std::string& object, int functions) : session_(std::make_unique<Session>()) {
  orc::ExecutionSession& session = session_->session;
  // A failed lookup says only that it failed. By default ORC would print the cause.
  session.setErrorReporter([&cause = session_->cause](llvm::Error error) { cause = llvm::toString(std::move(error)); });
  orc::JITDylib& library = session.createBareJITDylib("kernels");
  check(library.define(orc::absoluteSymbols(library_calls(session))));
  check(session_->linker.add(library, llvm::MemoryBuffer::getMemBufferCopy(object)));
  for (int i = 0; i < functions; ++i) {
    llvm::Expected<orc::ExecutorSymbolDef> symbol = session.lookup({&library}, fmt::format("kernel_{}", i));
    if (!symbol && session_->cause == std::strerror(ENOMEM)) {
      llvm::consumeError(symbol.takeError());
      fail(Error::Kind::memory,
           "cannot load a CPU kernel: the process is out of memory, or out of memory mappings, of which each different "
           "kernel takes a few (the system's vm.max_map_count limits them)");
    }
    if (!symbol) check(llvm::joinErrors(symbol.takeError(), llvm::createStringError(session_->cause)));
    entries_.push_back(symbol->getAddress().toPtr<Entry>());
  }
}

Module::~Module() = default;

}  // namespace norn::cpu
