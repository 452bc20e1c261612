// Opening inputs with errors that name the file.
#include "files.h"

#include <dlfcn.h>
#include <norn/custom.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "npy.h"
#include "refuse.h"

namespace norn::cli {
namespace {

namespace fs = std::filesystem;

std::ifstream open_input(const std::string& path) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) refuse("cannot read '{}': {}", path, std::strerror(errno));
  if (fs::is_directory(path)) refuse("cannot read '{}': it is a folder", path);
  return stream;
}

template <class Read>
auto read_npy_file(const std::string& path, Read read) {
  std::ifstream stream = open_input(path);
  try {
    return read(stream);
  } catch (const Error& error) {
    refuse("{}: {}", path, error.what());
  }
}

// The library stays loaded, since programs hold its callbacks. An absolute path is never searched for.
void load_plugin(const std::string& path, Registry& registry) {
  void* library = dlopen(fs::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) refuse("cannot load the plugin '{}': {}", path, dlerror());
  void* entry = dlsym(library, "norn_register");
  if (entry == nullptr) refuse("the plugin '{}' exports no extern \"C\" void norn_register(norn::Registry&)", path);
  reinterpret_cast<void (*)(Registry&)>(entry)(registry);
}

}  // namespace

Fusion load_fusion(const std::string& path, const std::vector<std::string>& plugins, Progress& progress) {
  // Above the parser's own limit, which is the one that users meet. This one ends an endless stream.
  constexpr std::size_t kMaxBytes = 256 << 20;
  std::ifstream stream = open_input(path);
  std::string text;
  for (char block[1 << 16]; stream && text.size() < kMaxBytes;) {
    text.append(block, stream.read(block, sizeof block).gcount());
  }
  if (!stream.eof()) refuse("cannot read '{}': {}", path, stream.bad() ? std::strerror(errno) : "it is too large");
  Registry registry;
  for (const std::string& plugin : plugins) load_plugin(plugin, registry);
  return progress.during("parsing", [&] { return parse(text, {.file = path, .registry = &registry}); });
}

Tensor load_tensor(const std::string& path, DType wanted) {
  return read_npy_file(path, [&](std::istream& stream) { return read_npy(stream, wanted); });
}

TensorView describe_tensor(const std::string& path, DType wanted) {
  return read_npy_file(path, [&](std::istream& stream) { return describe_npy(stream, wanted); });
}

bool can_read_twice(const std::string& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

}  // namespace norn::cli
