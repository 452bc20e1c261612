// Drives LLVM's code generator.
#include "backend/cpu/compiler.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/Transforms/Scalar.h>

#include "backend/cpu/translate.h"
#include "support/error.h"

namespace norn::cpu {
namespace {

// The options belong to Norn's own, hidden copy of LLVM. Scheduling from the bottom saves registers by running
// independent chains one after another, which leaves the processor waiting. Moving scalars into mask registers takes
// quadratic time on a long chain of integer operations.
constexpr std::pair<const char*, const char*> kOptions[] = {
#if LLVM_VERSION_MAJOR >= 20
    {"misched-prera-direction", "topdown"},
#else
    {"misched-topdown", "true"},
#endif
#if defined(__x86_64__)
    {"disable-x86-domain-reassignment", "true"},
#endif
};

/// In the form in which this LLVM takes it.
auto host_triple() {
#if LLVM_VERSION_MAJOR >= 21
  return llvm::Triple(llvm::sys::getProcessTriple());
#else
  return llvm::sys::getProcessTriple();
#endif
}

const llvm::Target* set_up_llvm() {
  llvm::InitializeNativeTarget();
  llvm::InitializeNativeTargetAsmPrinter();
  for (const auto& [name, value] : kOptions) {
    if (llvm::cl::Option* option = llvm::cl::getRegisteredOptions().lookup(name)) option->addOccurrence(0, name, value);
  }
  std::string error;
  return llvm::TargetRegistry::lookupTarget(host_triple(), error);
}

std::unique_ptr<llvm::TargetMachine> make_machine(const Processor& processor) {
  static const llvm::Target* const target = set_up_llvm();
  if (!target) fail(Error::Kind::device, "LLVM has no code generator for {}", llvm::sys::getProcessTriple());
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(target->createTargetMachine(
      host_triple(), processor.name, processor.features, options, llvm::Reloc::PIC_, llvm::CodeModel::Small));
}

}  // namespace

std::string compile(std::span<const lower::Launch> launches, const Processor& processor, Output output) {
  const std::unique_ptr<llvm::TargetMachine> machine = make_machine(processor);
  llvm::LLVMContext context;
  llvm::Module module("norn", context);
  module.setTargetTriple(host_triple());
  module.setDataLayout(machine->createDataLayout());
  for (int i = 0; i < launches.size(); ++i)
    translate(launches[i].function, fmt::format("kernel_{}", i), processor, module);

  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  if (llvm::verifyModule(module, &stream))
    fail(Error::Kind::internal, "internal error: bad LLVM IR: {}", bytes.c_str());
  // Kernel IR is already vectorised, merged and hoisted, so only its variables are left to promote.
  llvm::legacy::PassManager passes;
  passes.add(llvm::createSROAPass());
  if (output != Output::llvm) {
    const auto type =
        output == Output::object ? llvm::CodeGenFileType::ObjectFile : llvm::CodeGenFileType::AssemblyFile;
    ensure(!machine->addPassesToEmitFile(passes, stream, nullptr, type), "LLVM cannot write code for this host");
  }
  passes.run(module);
  if (output == Output::llvm) module.print(stream, nullptr);
  return std::string(bytes);
}

std::string cache_key(std::span<const lower::Launch> launches, const Processor& processor) {
  std::string key = fmt::format("cpu {} LLVM {} {} {} {}\n", NORN_CPU_SOURCE_HASH, LLVM_VERSION_STRING, processor.name,
                                processor.tuned_for, processor.features);
  for (const lower::Launch& launch : launches) key += fingerprint(launch.function);
  return key;
}

}  // namespace norn::cpu
