// Names for people, as identifiers that are safe in CUDA C++.
#pragma once

#include <set>
#include <string>
#include <vector>

namespace norn::cuda {

/// An identifier that recalls `name`, and is no keyword, no macro, and nothing that generated code calls.
/// "R - 1" gives R_minus_1, and "int" gives int_.
std::string identifier(std::string_view name);

/// The identifiers of the open scopes. None hides another.
class Scopes {
 public:
  Scopes() { open(); }
  void open() { declared_.emplace_back(); }
  void close();

  /// A new identifier for each of `count` parts of one thing: x for one, else x_0, x_1 and so on. Where those are
  /// taken, x2, and then x3.
  std::vector<std::string> declare(std::string_view name, int count = 1);

 private:
  std::set<std::string> taken_;
  std::vector<std::vector<std::string>> declared_;
};

}  // namespace norn::cuda
