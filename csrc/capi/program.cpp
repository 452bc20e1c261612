// Compiling and asking a program through the C API.
#include <algorithm>
#include <cstring>

#include "capi/boundary.h"
#include "capi/dlpack.h"

using namespace norn;
using namespace norn::capi;

static_assert(NORN_ENTRY_SCALAR == static_cast<int>(Signature::Entry::Kind::scalar) &&
              NORN_ENTRY_DIM == static_cast<int>(Signature::Entry::Kind::dim));
static_assert(NORN_FORMAT_JSON == static_cast<int>(Format::json) && NORN_FORMAT_DOT == static_cast<int>(Format::dot));

norn_program::norn_program(Program compiled) : program(std::move(compiled)) {
  const auto strings = [&](const std::vector<std::string>& texts) {
    std::vector<const char*>& list = string_lists.emplace_back();
    for (const std::string& text : texts) list.push_back(text.c_str());
    return list.data();
  };
  const Signature& own = program.signature();
  for (const auto* group : {&own.parameters, &own.outputs}) {
    for (const Signature::Entry& entry : *group) {
      const DLDataType type = to_dlpack(entry.dtype);
      const DLDevice device = to_dlpack(entry.device);
      entries.push_back({entry.name.c_str(), static_cast<std::int32_t>(entry.kind), entry.updated, type.code, type.bits,
                         device.device_type, device.device_id, entry.shape.size(), strings(entry.shape)});
      entry_list.push_back(&entries.back());
    }
  }
  signature = {
      own.parameters.size(),   entry_list.data(),         own.outputs.size(), entry_list.data() + own.parameters.size(),
      own.requirements.size(), strings(own.requirements), own.positions};
}

norn_status norn_compile(const char* text, size_t length, const norn_compile_options* options, norn_program** program) {
  return guarded([&] {
    required(program, "program") = nullptr;
    if (length > 0) required(text, "text");
    const norn_compile_options given = read_sized(options, "norn_compile_options");
    check_flags(given.flags, NORN_COMPILE_RELAXED_RNG_ORDER | NORN_COMPILE_NO_FUSE, "norn_compile_options");

    ParseOptions parsing;
    if (given.file) parsing.file = given.file;
    if (given.registry) parsing.registry = &given.registry->registry;
    CompileOptions compiling;
    if (given.device) compiling.device = Device::parse(given.device);
    if (given.cpu) compiling.cpu = given.cpu;
    if (given.flags & NORN_COMPILE_RELAXED_RNG_ORDER) compiling.rng_order = RngOrder::relaxed;
    compiling.fuse = !(given.flags & NORN_COMPILE_NO_FUSE);
    if (given.log) {
      compiling.log = [log = given.log, user = given.log_user](std::string_view topic, std::string_view line) {
        call_hook("log", log, user, std::string(topic).c_str(), std::string(line).c_str());
      };
    }
    *program = new norn_program(compile(parse({text, length}, parsing), compiling));
  });
}

void norn_program_free(norn_program* program) { delete program; }

norn_status norn_get_signature(const norn_program* program, const norn_signature** signature) {
  return guarded([&] { required(signature, "signature") = &required(program, "program").signature; });
}

norn_status norn_explain(const norn_program* program, int32_t format, const char** text) {
  return guarded([&] {
    const std::lock_guard lock(required(program, "program").mutex);
    if (format < NORN_FORMAT_TEXT || format > NORN_FORMAT_DOT)
      fail(Error::Kind::argument, "the format is {}, which is no NORN_FORMAT_* value", format);
    std::string& explanation = program->explanations[format];
    if (explanation.empty()) explanation = program->program.explain(static_cast<Format>(format));
    required(text, "text") = explanation.c_str();
  });
}

norn_status norn_get_statistics(const norn_program* program, norn_statistics* statistics) {
  return guarded([&] {
    const size_t size = required(statistics, "statistics").size;
    check_struct_size(size, "norn_statistics");
    const Statistics own = required(program, "program").program.statistics();
    const norn_statistics known{size, own.compiled, own.cache_hits, own.launches, own.copies};
    std::memset(statistics, 0, size);
    std::memcpy(statistics, &known, std::min(size, sizeof known));
  });
}
