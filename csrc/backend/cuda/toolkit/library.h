// A shared library that is loaded at run time and stays loaded.
#pragma once

#include <dlfcn.h>

#include <vector>

#include "support/error.h"

namespace norn::cuda {

class Library {
 public:
  /// Takes the first of `names` that loads.
  Library(const char* what, const std::vector<std::string>& names) {
    std::string reason;
    for (const std::string& name : names) {
      handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (handle_) return;
      if (reason.empty()) reason = dlerror();
    }
    fail(Error::Kind::device, "no {} was found: {}", what, reason);
  }

  void* find(const char* name) const {
    void* symbol = dlsym(handle_, name);
    if (!symbol) fail(Error::Kind::device, "the CUDA installation is too old: it lacks {}", name);
    return symbol;
  }

 private:
  void* handle_ = nullptr;
};

// Declares a member for an entry point of `library`, under the versioned name that CUDA's header gives it.
#define NORN_STRING(name) #name
#define NORN_ENTRY(name) decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.find(NORN_STRING(name)))

}  // namespace norn::cuda
