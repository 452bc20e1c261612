// Shields results from the caller's rounding mode, flush-to-zero flags and traps.
#pragma once

#include <cfenv>

namespace norn {

/// Gives this thread IEEE 754's default mode for a scope.
class DefaultFloatMode {
 public:
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

#if defined(__x86_64__)
  DefaultFloatMode() : saved_(__builtin_ia32_stmxcsr()) {
    if (differs()) __builtin_ia32_ldmxcsr(kDefault);
  }
  ~DefaultFloatMode() {
    if (differs()) __builtin_ia32_ldmxcsr(saved_);
  }

 private:
  static constexpr unsigned kDefault = 0x1F80;
  static constexpr unsigned kStatusFlags = 0x3F;
  bool differs() const { return (saved_ & ~kStatusFlags) != kDefault; }
  unsigned saved_;
#else
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
#endif
};

}  // namespace norn
