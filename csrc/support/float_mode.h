// Shields results from the caller's rounding mode, flush-to-zero flags and traps.
#pragma once

#include <cstdint>

namespace norn {

/// Gives this thread IEEE 754's default mode for a scope. Writing the register is slow, so it is read first.
class DefaultFloatMode {
 public:
  DefaultFloatMode() : saved_(read()) {
    if (differs()) write(kDefault);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (differs()) write(saved_);
  }

 private:
#if defined(__x86_64__)
  // MXCSR, with every trap masked.
  static constexpr std::uint64_t kDefault = 0x1F80, kStatusFlags = 0x3F;
  static std::uint64_t read() { return __builtin_ia32_stmxcsr(); }
  static void write(std::uint64_t mode) { __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  // FPCR, which also has bits for one NaN in place of all and for another format of halves. The status is elsewhere.
  static constexpr std::uint64_t kDefault = 0, kStatusFlags = 0;
  static std::uint64_t read() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
#error "Norn needs x86-64 or AArch64"
#endif

  bool differs() const { return (saved_ & ~kStatusFlags) != kDefault; }

  std::uint64_t saved_;
};

}  // namespace norn
