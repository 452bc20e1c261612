// Generators through the C API.
#include "capi/boundary.h"

using namespace norn::capi;

norn_status norn_generator_create(uint64_t seed, uint64_t offset, norn_generator** generator) {
  return guarded([&] {
    required(generator, "generator") = nullptr;
    *generator = new norn_generator{norn::Generator(seed, offset)};
  });
}

norn_status norn_generator_get(const norn_generator* generator, uint64_t* seed, uint64_t* offset) {
  return guarded([&] {
    const norn::Generator& own = required(generator, "generator").generator;
    required(offset, "offset");
    required(seed, "seed") = own.seed();
    *offset = own.offset();
  });
}

norn_status norn_generator_set(norn_generator* generator, uint64_t seed, uint64_t offset) {
  return guarded([&] {
    norn::Generator& own = required(generator, "generator").generator;
    const norn::Generator checked(seed, offset);
    own.set_seed(checked.seed());
    own.set_offset(checked.offset());
  });
}

void norn_generator_free(norn_generator* generator) { delete generator; }
