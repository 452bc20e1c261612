// Asks the host what it has: an x86-64 or an AArch64.
#include "backend/cpu/processor.h"

#include <fmt/ranges.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/X86TargetParser.h>
#include <sys/auxv.h>

#include <set>

#include "backend/cpu/caches.h"
#include "support/error.h"

namespace norn::cpu {
namespace {

/// Asking is slow in a virtual machine, where each question traps.
const std::string& host_name() {
  static const std::string name = llvm::sys::getHostCPUName().str();
  return name;
}

#if defined(__x86_64__)

const llvm::StringMap<bool>& host_features() {
  static const llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  return features;
}

/// Each feature with a plus or a minus, in a fixed order.
std::string host_flags() {
  std::set<std::string> flags;
  for (const auto& feature : host_features()) flags.insert((feature.second ? "+" : "-") + feature.first().str());
  return fmt::format("{}", fmt::join(flags, ","));
}

std::set<std::string> features_of(const std::string& name) {
  const llvm::StringMap<bool>& host = host_features();
  std::set<std::string> present;
  if (name.empty()) {
    for (const auto& feature : host) {
      if (feature.second) present.insert(feature.first().str());
    }
    return present;
  }
  if (llvm::X86::parseArchX86(name, true) == llvm::X86::CK_None) {
    fail(Error::Kind::device,
         "'{}' is no processor that this host can stand for; x86-64-v2, x86-64-v3 and x86-64-v4 are such names", name);
  }
  llvm::SmallVector<llvm::StringRef> features;
  llvm::X86::getFeaturesForCPU(name, features);
  for (const llvm::StringRef feature : features) {
    if (host.contains(feature) && !host.lookup(feature))
      fail(Error::Kind::device, "the processor '{}' has {}, which this host lacks", name, feature.str());
    present.insert(feature.str());
  }
  return present;
}

Processor describe(const std::string& name) {
  const std::set<std::string> present = features_of(name);
  const bool has_avx512 = present.contains("avx512bw"), has_avx2 = present.contains("avx2");
  Processor processor{.name = name.empty() ? host_name() : name, .features = name.empty() ? host_flags() : ""};
  processor.tuned_for = processor.name;
  processor.masked_bytes = has_avx512 ? 1 : has_avx2 ? 4 : 16;
  processor.target.vector_bytes = has_avx512 ? 64 : has_avx2 ? 32 : 16;
  processor.target.multiplies_in_wide_lanes = true;
  processor.target.converts_f16 = present.contains("f16c");
  const bool has_vnni = present.contains(has_avx512 ? "avx512vnni" : "avxvnni");
  processor.target.dot = has_vnni ? kernel::Dot::u8_by_i8 : kernel::Dot::i16_by_i16;
  return processor;
}

#elif defined(__aarch64__)

/// Kernels use NEON alone. A processor's own name would bring in SVE, which its operating system may have turned off.
Processor describe(const std::string& name) {
  if (!name.empty() && name != "armv8-a")
    fail(Error::Kind::device, "'{}' is no processor that this host can stand for; armv8-a is such a name", name);
  const bool has_dot = name.empty() && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  Processor processor{.name = "generic",
                      .features = has_dot ? "+neon,+dotprod" : "+neon",
                      .tuned_for = name.empty() ? host_name() : "generic"};
  processor.casts_longs_through_doubles = true;
  processor.target.converts_f16 = true;
  if (has_dot) processor.target.dot = kernel::Dot::i8_by_i8;
  return processor;
}

#else
#error "Norn's CPU back end needs x86-64 or AArch64"
#endif

}  // namespace

Processor Processor::named(const std::string& name) {
  Processor processor = describe(name);
  // Four registers of f32, as most schedules have them.
  processor.target.most_row_lanes = processor.target.vector_bytes;
  processor.target.least_masked_bytes = processor.masked_bytes;
  processor.target.passes_nans_on = true;
  processor.target.cache_bytes = cache_bytes();
  return processor;
}

}  // namespace norn::cpu
