/* Dropout and layer norm through the C API. */
#include <dlpack/dlpack.h>
#include <norn/c_api.h>
#include <stdio.h>
#include <string.h>

static const char text[] =
    "dim rows, width\n"
    "input x: f32[rows, width]\n"
    "scalar p: f64\n"
    "y = layer_norm(dropout(x, p))\n"
    "output y\n";

int main(void) {
  float x[] = {1, 2, 3, 4, 5, 6, 7, 8}, y[8];
  int64_t shape[] = {2, 4};
  const DLTensor input = {x, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  const DLTensor output = {y, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  const norn_argument arguments[] = {{NORN_TENSOR, {.tensor = &input}}, {NORN_FLOAT, {.f64 = 0.5}}};
  const norn_random_state random = {.size = sizeof random, .seed = 42};
  const norn_run_options options = {.size = sizeof options, .random_state = &random};

  norn_program* program;
  norn_status status = norn_compile(text, strlen(text), NULL, &program);
  if (status == NORN_OK) status = norn_run(program, arguments, 2, &output, 1, &options);
  norn_program_free(program);
  if (status != NORN_OK) {
    fprintf(stderr, "%s\n", norn_last_error());
    return 1;
  }
  for (int i = 0; i < 8; ++i) printf("%.4f\n", y[i]);
  return 0;
}
