// Reads the list of elementary functions.
#include "harness/functions.h"

#include "graph/elementary.h"

namespace norn::test {

std::vector<std::string> elementary_functions(int arity) {
  std::vector<std::string> names;
#define NORN_ADD(name, own_arity, cost, call) \
  if ((own_arity) == arity) names.emplace_back(#name);
  NORN_PUBLIC_FUNCTIONS(NORN_ADD)
#undef NORN_ADD
  return names;
}

}  // namespace norn::test
