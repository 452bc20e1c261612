// libFuzzer's entry for the text format: any text is refused with an ordinary error, or prints as a fixed point.
#include <norn/fusion.h>

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  std::string printed;
  try {
    printed = to_string(norn::parse({data, size}));
  } catch (const norn::Error& error) {
    if (error.kind() == norn::Error::Kind::internal) throw;
    return 0;
  }
  if (to_string(norn::parse(printed)) != printed) std::abort();
  return 0;
}
