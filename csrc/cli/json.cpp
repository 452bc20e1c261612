// Writes the command's JSON. It is a file of its own because the JSON library is slow to compile.
#include "json.h"

#include <nlohmann/json.hpp>

namespace norn::cli {
namespace {

using Json = nlohmann::ordered_json;

/// With a space after each colon and comma, which the library sets only in its form of many lines.
std::string one_line(const Json& json) {
  std::string line;
  for (const char c : json.dump(0, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace)) {
    if (c != '\n' || line.ends_with(',')) line += c == '\n' ? ' ' : c;
  }
  return line;
}

}  // namespace

std::string to_json(const Measurements& measurements) {
  Json kernels = Json::array();
  for (const Measurements::Segment& segment : measurements.segments) {
    kernels.push_back({{"segment", segment.number},
                       {"median_ms", segment.median_time},
                       {"bytes", segment.bytes},
                       {"gb_per_s", segment.gigabytes_per_second}});
  }
  return one_line({{"device", to_string(measurements.device)},
                   {"compile_ms", measurements.compile_time},
                   {"compiled", measurements.statistics.compiled},
                   {"cache_hits", measurements.statistics.cache_hits},
                   {"median_ms", measurements.median_time},
                   {"calls", measurements.calls},
                   {"kernels", std::move(kernels)}});
}

std::string to_json(const Statistics& statistics, std::uint64_t next_offset) {
  return one_line({{"compiled", statistics.compiled},
                   {"cache_hits", statistics.cache_hits},
                   {"launches", statistics.launches},
                   {"copies", statistics.copies},
                   {"next_offset", next_offset}});
}

}  // namespace norn::cli
