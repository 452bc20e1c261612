// What the fuzzer makes, runs and shrinks: a fusion's text and the sizes to call it at.
#pragma once

#include "harness/call.h"

namespace norn::test {

struct Case {
  struct Sizing {
    int number = 0;
    DimValues dims;
  };
  /// Decides which options the back ends get, and with a call's number its values and layouts.
  std::uint64_t seed = 0;
  std::vector<Sizing> calls;
  /// Makes every layout row-major and every value ordinary.
  bool plain_layouts = false, plain_values = false;
  /// One statement each, of which a whole function is one. A definition ends in a comment that gives its type.
  std::vector<std::string> lines;

  /// A .norn file whose comments hold all that is not the fusion.
  std::string text() const;
  static Case parse(const std::string& text);
  /// The fusion with a segment boundary in place of each placement.
  std::string unplaced_text() const;
};

/// Reads a case's text. It may call the custom operation `reverse_each`, which gives each of its operands with the
/// elements in reverse row-major order.
Fusion parse_fusion(const std::string& text);

/// The identifiers in a statement, in order, without those of its comment.
std::vector<std::string> words_of(const std::string& line);

/// A random case, with placements on up to `gpus` GPUs, and `more_steps` beyond the usual few. `before_probe` gets each
/// draft that goes to the library.
Case generate(std::uint64_t seed, int gpus, int more_steps, const std::function<void(const Case&)>& before_probe);

struct Devices {
  bool cpu = true, cuda = false;
};

/// What `examine` takes as `only` on these devices and this processor.
std::vector<std::string> configuration_names(Devices devices);

/// Runs a case in each configuration, or in the one named `only`, and gives what went wrong first, or nothing.
/// `before_run` gets the name of each configuration.
std::string examine(const Case& trial, Devices devices, const std::string& only,
                    const std::function<void(const std::string&)>& before_run);

/// The smallest case that it finds for which `still_fails`. It does not call the library.
Case shrink(Case failing, const std::function<bool(const Case&)>& still_fails);

}  // namespace norn::test
