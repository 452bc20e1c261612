// The reports that the command gives as JSON, each on one line.
#pragma once

#include <norn/program.h>

namespace norn::cli {

/// What `bench` measured. Times are in milliseconds.
struct Measurements {
  struct Segment {
    int number = 0;
    double median_time = 0;
    std::int64_t bytes = 0;
    double gigabytes_per_second = 0;
  };
  Device device;
  double compile_time = 0;
  Statistics statistics;
  double median_time = 0;
  std::size_t calls = 0;
  std::vector<Segment> segments;
};

std::string to_json(const Measurements& measurements);
std::string to_json(const Statistics& statistics, std::uint64_t next_offset);

}  // namespace norn::cli
