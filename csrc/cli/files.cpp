// Opening inputs with errors that name the file, and saving results all or none.
#include "files.h"

#include <dlfcn.h>
#include <norn/custom.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <random>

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

/// The files and folders that a save has made so far. They are removed, newest first, unless the list is cleared.
struct Leftovers {
  ~Leftovers() {
    std::error_code ignored;
    for (; !paths.empty(); paths.pop_back()) fs::remove(paths.back(), ignored);
  }
  std::vector<fs::path> paths;
};

void make_folder(const fs::path& folder, Leftovers& leftovers) {
  fs::path path;
  for (const fs::path& part : folder) {
    std::error_code error;
    if (fs::create_directory(path /= part, error)) leftovers.paths.push_back(path);
    if (error) refuse("cannot make the folder '{}': {}", path.string(), error.message());
  }
}

fs::path write_temporary(const fs::path& target, const TensorView& view, Leftovers& leftovers) {
  std::random_device entropy;
  fs::path path = target.parent_path() / fmt::format(".norn-{:08x}{:08x}", entropy(), entropy());
  const std::string header = npy_header(view.dtype, view.shape());
  const std::size_t bytes = view.element_count() * size_of(view.dtype);
  std::FILE* file = std::fopen(path.c_str(), "wbx");
  if (file == nullptr) refuse("cannot write '{}': {}", target.string(), std::strerror(errno));
  leftovers.paths.push_back(path);
  const bool written = std::fwrite(header.data(), header.size(), 1, file) == 1 &&
                       (bytes == 0 || std::fwrite(view.data, bytes, 1, file) == 1) && std::fflush(file) == 0 &&
                       fsync(fileno(file)) == 0;
  if (std::fclose(file) != 0 || !written) refuse("cannot write '{}': {}", target.string(), std::strerror(errno));
  return path;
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

Fusion load_fusion(const std::string& path, const std::vector<std::string>& plugins) {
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
  return parse(text, {.file = path, .registry = &registry});
}

Tensor load_tensor(const std::string& path, bool as_bf16) {
  std::ifstream stream = open_input(path);
  try {
    return read_npy(stream, as_bf16);
  } catch (const Error& error) {
    refuse("{}: {}", path, error.what());
  }
}

void save_results(const std::string& folder, const std::vector<Result>& results) {
  Leftovers leftovers;
  make_folder(folder, leftovers);
  std::vector<fs::path> targets, temporaries;
  for (const auto& [name, tensor] : results) {
    if (name.find_first_of(std::string_view("/\0", 2)) != std::string::npos) refuse("'{}' cannot name a file", name);
    const fs::path target = fs::path(folder) / (name + ".npy");
    if (std::ranges::count(targets, target) != 0) refuse("two results would be written to '{}'", target.string());
    std::error_code error;
    const fs::file_status status = fs::symlink_status(target, error);
    if (!fs::status_known(status)) refuse("cannot write '{}': {}", target.string(), error.message());
    if (fs::is_directory(status)) refuse("cannot write '{}': it is a folder", target.string());
    targets.push_back(target);
    temporaries.push_back(write_temporary(target, tensor.view(), leftovers));
  }
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const bool is_new = !fs::exists(fs::symlink_status(targets[i]));
    fs::rename(temporaries[i], targets[i]);
    if (is_new) leftovers.paths.push_back(targets[i]);
  }
  leftovers.paths.clear();
}

}  // namespace norn::cli
