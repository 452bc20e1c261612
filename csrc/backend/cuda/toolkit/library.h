// A shared library that is loaded at run time and stays loaded.
#pragma once

#include <dlfcn.h>

#include "support/error.h"

namespace norn::cuda {

class Library {
 public:
  Library(const char* what, const std::string& name) : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (!handle_) fail(Error::Kind::device, "no {} was found: {}", what, dlerror());
  }

  template <class Function>
  Function find(const char* name) const {
    void* symbol = dlsym(handle_, name);
    if (!symbol) fail(Error::Kind::device, "the CUDA installation is too old: it lacks {}", name);
    return reinterpret_cast<Function>(symbol);
  }

 private:
  void* handle_;
};

}  // namespace norn::cuda
