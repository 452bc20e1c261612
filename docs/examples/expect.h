// What the examples check their results with.
#pragma once

#include <norn/tensor.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

/// Prints the claim, and ends the program if it is false.
inline void expect(bool holds, const char* claim) {
  std::printf("%s: %s\n", holds ? "ok" : "FAILED", claim);
  if (!holds) std::exit(1);
}

/// The elements of a tensor on any device.
template <class T = float>
std::vector<T> elements(const norn::Tensor& tensor) {
  const norn::Tensor host = tensor.to(norn::Device::cpu());
  return {host.data<T>(), host.data<T>() + host.view().element_count()};
}
