/* The manual's samples of the C API: dropout and layer norm, and a custom operation. */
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

static int print_layer_norm(void) {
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

static int32_t cube(void* user, const norn_call* call) {
  const DLTensor *x = &call->inputs[0], *y = &call->outputs[0];
  const float limit = *(const float*)user;
  for (int64_t i = 0; i < x->shape[0]; ++i) {
    const float value = ((const float*)x->data)[i * x->strides[0]];
    if (value > limit) {
      snprintf(call->error, call->error_size, "%g is above the limit", value);
      return 1;
    }
    ((float*)y->data)[i * y->strides[0]] = value * value * value;
  }
  return 0;
}

static norn_status compile_slope(norn_program** program) {
  static float limit = 100;
  const norn_operation operation = {.size = sizeof operation,
                                    .name = "cube",
                                    .signature = "(x: f32[n]) -> (y: f32[n])",
                                    .on_cpu = cube,
                                    .user = &limit,
                                    .derivative = "fn backward(x, y, dy) { return 3 * x * x * dy }"};
  const char* slope = "dim n\ninput x: f32[n]\ny = cube(x)\ndx = grad(sum(y), x)\noutput y, dx";

  norn_registry* registry;
  norn_status status = norn_registry_create(&registry);
  if (status == NORN_OK) status = norn_registry_add(registry, &operation);
  const norn_compile_options options = {.size = sizeof options, .registry = registry};
  if (status == NORN_OK) status = norn_compile(slope, strlen(slope), &options, program);
  norn_registry_free(registry);
  return status;
}

static int check_cube(void) {
  float x[] = {2, 5}, y[2], dx[2];
  int64_t shape[] = {2};
  const DLTensor input = {x, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape, NULL, 0};
  const DLTensor outputs[] = {{y, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape, NULL, 0},
                              {dx, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, shape, NULL, 0}};
  const norn_argument argument = {NORN_TENSOR, {.tensor = &input}};

  norn_program* program = NULL;
  int works = compile_slope(&program) == NORN_OK && norn_run(program, &argument, 1, outputs, 2, NULL) == NORN_OK &&
              y[0] == 8 && y[1] == 125 && dx[0] == 12 && dx[1] == 75;
  x[1] = 101;
  works = works && norn_run(program, &argument, 1, outputs, 2, NULL) == NORN_ERROR_CALLBACK &&
          strstr(norn_last_error(), "101 is above the limit");
  norn_program_free(program);
  if (!works) fprintf(stderr, "the custom operation does not work; the last error is: %s\n", norn_last_error());
  return !works;
}

int main(void) { return check_cube() || print_layer_norm(); }
