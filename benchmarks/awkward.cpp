// Work that is easily slow on a CPU, against the same in its easiest form: rows of each length, rolls, and slices.
#include <algorithm>
#include <limits>

#include "suite.h"

namespace norn::bench {
namespace {

// Those of the workloads, and the row length whose time for an element counts as the usual one.
constexpr std::int64_t kElements = 4096 * 1024, kUsualLength = 1024;

/// `body`, which has the sizes R and C, with these sizes as dims or as constants.
Case sized_case(const std::string& body, std::int64_t rows, std::int64_t columns, bool constant_sizes) {
  if (!constant_sizes) return Case({.dims = {{"R", rows}, {"C", columns}}, .text = "dim R, C\n" + body});
  rows = std::max<std::int64_t>(1, rows / settings.shrink);
  return Case({.text = "R = " + std::to_string(rows) + "\nC = " + std::to_string(columns) + "\n" + body});
}

/// The time for an element of the first case's output, over that of the second's.
double time_ratio(const Case& subject, const Case& usual) {
  const auto turn = [](const Case& timed) -> Turn {
    return [&timed] {
      return measure_briefly(device_time([&] { timed.call(); })) /
             static_cast<double>(timed.outputs[0].element_count());
    };
  };
  return in_turns({turn(subject), turn(usual)}, [](const std::vector<double>& times) { return times[0] / times[1]; });
}

/// Registers a benchmark that runs once, and whose counters are all that it has to say.
void add_once(const std::string& name, const std::function<benchmark::UserCounters()>& body) {
  add(name, [body](benchmark::State& state) {
    while (state.KeepRunning()) state.SetIterationTime(seconds([&] { state.counters = body(); }));
  })->Iterations(1);
}

// Row lengths.

/// The workloads of these names, with any number of rows.
const std::pair<const char*, const char*> kRowKernels[] = {
    {"dropout_add_layer_norm", R"(input x: f32[R, C]
       input residual: f32[R, C]
       input weight: f32[C]
       input bias: f32[C]
       y = layer_norm(dropout(x, 0.1) + residual, weight, bias)
       output y)"},
    {"softmax_dropout", R"(input scores: f32[R, C]
       input mask: f32[C]
       y = dropout(softmax(scores * 0.125 + mask), 0.1)
       output y)"},
};

/// Every length up to 160. After that, those just past a multiple of a vector, which waste most, and some primes.
std::vector<std::vector<std::int64_t>> bands_of_lengths() {
  std::vector<std::vector<std::int64_t>> bands(3);
  for (int length = 64; length <= 160; ++length) bands[length <= 96 ? 0 : length <= 128 ? 1 : 2].push_back(length);
  bands.push_back({161, 177, 193, 211, 225, 251, 257, 289, 321, 353, 385, 449, 509});
  bands.push_back({513, 577, 641, 769, 1021, 1025, 1153, 1543, 2049, 3079, 4099});
  return bands;
}

/// The least time for an element, of a few calls.
double quick_time(const Case& subject) {
  constexpr int kCalls = 6;
  double least = std::numeric_limits<double>::infinity();
  for (int call = 0; call < kCalls; ++call) least = std::min(least, seconds([&] { subject.call(); }));
  return least / static_cast<double>(subject.outputs[0].element_count());
}

/// A quick look at each length finds the slowest few, and those are then measured with care.
benchmark::UserCounters worst_length(const std::string& body, const std::vector<std::int64_t>& lengths,
                                     bool constant_sizes) {
  constexpr std::size_t kSuspects = 3;
  const auto at = [&](std::int64_t length) { return sized_case(body, kElements / length, length, constant_sizes); };
  const Case usual = at(kUsualLength);
  std::vector<std::pair<double, std::int64_t>> ratios;
  for (const std::int64_t length : lengths) {
    const double time = quick_time(at(length));
    ratios.emplace_back(time / quick_time(usual), length);
  }
  std::ranges::sort(ratios, std::greater());
  ratios.resize(kSuspects);
  for (auto& [ratio, length] : ratios) ratio = time_ratio(at(length), usual);
  const auto [worst, length] = std::ranges::max(ratios);
  return {{"worst_slowdown", worst}, {"at_length", static_cast<double>(length)}, {"limit", 1.5}};
}

// Indexing.

struct Pairing {
  const char* name;
  /// Both compute `y`.
  const char *subject, *easiest;
};

const Pairing kStencils[] = {
    {"periodic_1d",
     "v = reshape(s, [-1])\ni = iota(R * C)\ny = take(v, (i + 1) % (R * C), 0) + take(v, (i - 1) % (R * C), 0) - 2 * v",
     R"(v = reshape(s, [-1])
        next = concat([slice(v, 0, 1, R * C), slice(v, 0, 0, 1)], 0)
        previous = concat([slice(v, 0, -1, R * C), slice(v, 0, 0, -1)], 0)
        y = next + previous - 2 * v)"},
    {"periodic_2d", R"(across = take(s, (iota(C) + 1) % C, 1) + take(s, (iota(C) - 1) % C, 1)
        y = across + take(s, (iota(R) + 1) % R, 0) + take(s, (iota(R) - 1) % R, 0) - 4 * s)",
     R"(right = concat([slice(s, 1, 1, C), slice(s, 1, 0, 1)], 1)
        left = concat([slice(s, 1, -1, C), slice(s, 1, 0, -1)], 1)
        below = concat([slice(s, 0, 1, R), slice(s, 0, 0, 1)], 0)
        above = concat([slice(s, 0, -1, R), slice(s, 0, 0, -1)], 0)
        y = right + left + below + above - 4 * s)"},
    {"run_time_shift", "scalar k: i64\ny = take(s, (iota(C) + k) % C, 1)",
     "y = concat([slice(s, 1, 42, C), slice(s, 1, 0, 42)], 1)"},
    {"clamped", "y = take(s, minimum(iota(C) + 1, C - 1), 1) - s",
     "y = concat([slice(s, 1, 1, C), slice(s, 1, -1, C)], 1) - s"},
};

/// Each against a sum of consecutive slices, which reads as many bytes for each element.
const Pairing kSlices[] = {
    {"step_2", "y = slice(s, 1, 0, C, 2)", "y = slice(s, 1, 0, C // 2) + slice(s, 1, C // 2, C // 2 * 2)"},
    {"pairs", "y = slice(s, 1, 0, C // 2 * 2, 2) + slice(s, 1, 1, C // 2 * 2, 2)",
     "y = slice(s, 1, 0, C // 2) + slice(s, 1, C // 2, C // 2 * 2)"},
    {"step_3", "y = slice(s, 1, 0, C, 3)",
     "n = C // 3\ny = slice(s, 1, 0, n) + slice(s, 1, n, 2 * n) + slice(s, 1, 2 * n, 3 * n)"},
    {"step_4", "y = slice(s, 1, 0, C, 4)",
     "n = C // 4\ny = slice(s, 1, 0, n) + slice(s, 1, n, 2 * n) + slice(s, 1, 2 * n, 3 * n) + slice(s, 1, 3 * n, 4 * "
     "n)"},
    {"backwards", "y = slice(s, 1, -1, -C - 1, -1) * 2", "y = s * 2"},
};

/// At a size that fits the second-level cache, where instructions count, with short rows, and at a large one.
void add_pairing(const std::string& group, const Pairing& pairing, std::optional<double> limit) {
  for (const auto& [rows, columns] : {std::pair(64, 1024), std::pair(640, 100), std::pair(2048, 2048)}) {
    const std::string size = std::to_string(rows) + "x" + std::to_string(columns);
    add_once(group + "/" + pairing.name + "/" + size, [=] {
      const auto make = [&](const std::string& lines) {
        return sized_case("input s: f32[R, C]\n" + lines + "\noutput y", rows, columns, false);
      };
      benchmark::UserCounters counters{{"slowdown", time_ratio(make(pairing.subject), make(pairing.easiest))}};
      if (limit) counters["limit"] = *limit;
      return counters;
    });
  }
}

}  // namespace

void add_awkward_benchmarks() {
  if (settings.on_gpu()) return;
  for (const auto& [name, body] : kRowKernels) {
    for (const bool constant_sizes : {false, true}) {
      for (const std::vector<std::int64_t>& lengths : bands_of_lengths()) {
        const std::string band = std::to_string(lengths.front()) + "-" + std::to_string(lengths.back());
        add_once(std::string("row_lengths/") + name + (constant_sizes ? "/constant/" : "/symbolic/") + band,
                 [text = body, lengths, constant_sizes] { return worst_length(text, lengths, constant_sizes); });
      }
    }
  }
  for (const Pairing& pairing : kStencils) add_pairing("take_over_concat", pairing, 1.3);
  for (const Pairing& pairing : kSlices) add_pairing("strided_over_dense", pairing, std::nullopt);
}

}  // namespace norn::bench
