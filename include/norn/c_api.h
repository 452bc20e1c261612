/* The C API: fusions as text, tensors as DLPack. docs/embedding.md is its manual.
 *
 * No exception leaves these functions. A struct that starts with `size` may grow at its end: set `size` to its
 * `sizeof` and zero the rest, which gives the defaults. Null options are the defaults too.
 */
#ifndef NORN_C_API_H
#define NORN_C_API_H

#include <stddef.h>
#include <stdint.h>

#define NORN_C_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using) */

/* To make tensors, include any release of dlpack.h before this file: its DLTensor has no tag to declare ahead. */
#ifndef DLPACK_DLPACK_H_
typedef struct DLTensor DLTensor;
#endif

/** DLPack's type code for bool, which its headers before 0.8 lack. A bool has 8 bits. */
#define NORN_DL_BOOL 6
/** Its codes for f8e4m3 and f8e5m2, which its headers before 1.1 lack. */
#define NORN_DL_FLOAT8_E4M3FN 10
#define NORN_DL_FLOAT8_E5M2 12

/** One of the values below. */
typedef int32_t norn_status;
enum {
  NORN_OK = 0,
  NORN_ERROR_SYNTAX = 1,   /**< Text that does not parse. */
  NORN_ERROR_FUSION = 2,   /**< An operation that is refused. */
  NORN_ERROR_ARGUMENT = 3, /**< A call whose arguments do not fit. */
  NORN_ERROR_DEVICE = 4,   /**< A missing device, or a failure of its driver or compiler. */
  NORN_ERROR_MEMORY = 5,   /**< A failed allocation. */
  NORN_ERROR_CALLBACK = 6, /**< A custom operation that failed, or a hook that threw. */
  NORN_ERROR_INTERNAL = 7  /**< A defect in Norn. */
};

/** The message of this thread's latest failure, valid until its next one. Empty before the first. */
NORN_C_API const char* norn_last_error(void);
/** The library's version, as "major.minor.patch". */
NORN_C_API const char* norn_version(void);

/* Custom operations: those that the host implements, and that text calls by name. */

/** What a callback gets. All that it points to lasts until the callback returns. Later releases may add members. */
typedef struct norn_call {
  size_t size;
  /** Arrays, in the order of the signature. `byte_offset` is 0, and `strides` is never null and may be anything. */
  const DLTensor* inputs;
  size_t input_count;
  const DLTensor* outputs;
  size_t output_count;
  /** The members of the DLDevice that the call is for. */
  int32_t device_type, device_id;
  /** On CUDA, the CUstream or cudaStream_t to queue the work on. Its context is current. */
  void* stream;
  /** Room for the message of a failure, as in `snprintf(call->error, call->error_size, ...)`. */
  char* error;
  size_t error_size;
} norn_call;

/** Writes every element of the outputs and returns 0. Any other result fails the run with NORN_ERROR_CALLBACK. */
typedef int32_t (*norn_callback)(void* user, const norn_call* call);

enum {
  /** Calls are never merged, dropped, duplicated, or reordered against other such calls or keyless draws. */
  NORN_OPERATION_NONDETERMINISTIC = 1
};

typedef struct norn_operation {
  size_t size;
  /** In text, it hides a built-in operation of this name. */
  const char* name;
  /** The operands and results, such as "(a: f32[m, k], b: f32[k, n]) -> (product: f32[m, n])". */
  const char* signature;
  /** At least one. The interpreter uses `on_cpu`. Runs on several threads call them at once. */
  norn_callback on_cpu, on_cuda;
  void* user;
  /** Null, or called once with `user`, by the call that frees the last of the registry and the programs that use the
   * operation. It must not throw. */
  void (*release)(void* user);
  /** Null, or the text of a `fn` for `grad`. It takes the operands, the results and the gradient by each result, and
   * returns the gradient by each operand. */
  const char* derivative;
  /** NORN_OPERATION_* bits. */
  uint64_t flags;
} norn_operation;

/** Custom operations by name. Any number of threads may compile with one at once, while none adds to it. */
typedef struct norn_registry norn_registry;

NORN_C_API norn_status norn_registry_create(norn_registry** registry);
/** Copies `operation` and its strings. After a failure the registry is as it was, and `release` is never called. */
NORN_C_API norn_status norn_registry_add(norn_registry* registry, const norn_operation* operation);
/** Takes null too. Programs keep the operations that they use. */
NORN_C_API void norn_registry_free(norn_registry* registry);

/* Compiling. */

/** A planned fusion. Any number of threads may call one at once. */
typedef struct norn_program norn_program;

enum {
  NORN_COMPILE_RELAXED_RNG_ORDER = 1, /**< Lets draws run in any order, which can fuse more. The values stay. */
  NORN_COMPILE_NO_FUSE = 2            /**< Gives each operation a kernel of its own. */
};

typedef struct norn_compile_options {
  size_t size;
  /** "cpu", the default, "cuda", "cuda:N" or "reference". */
  const char* device;
  /** The name that error messages give the text. */
  const char* file;
  /** An LLVM processor name whose instructions the host has; the host's own by default. */
  const char* cpu;
  /** Receives the lines of every NORN_LOG topic, on any thread, for as long as the program lives. */
  void (*log)(void* user, const char* topic, const char* line);
  void* log_user;
  /** NORN_COMPILE_* bits. */
  uint64_t flags;
  /** The custom operations that the text may call. */
  const norn_registry* registry;
} norn_compile_options;

/** Parses and plans `length` bytes of text. Touches no device. `*program` is null after a failure. */
NORN_C_API norn_status norn_compile(const char* text, size_t length, const norn_compile_options* options,
                                    norn_program** program);
/** Takes null too. */
NORN_C_API void norn_program_free(norn_program* program);

/* Asking a program. What these give lives as long as the program. */

enum { NORN_ENTRY_TENSOR = 0, NORN_ENTRY_SCALAR = 1, NORN_ENTRY_DIM = 2 };

/** A parameter or an output. Later releases may add members at the end. */
typedef struct norn_entry {
  const char* name;
  /** NORN_ENTRY_*. */
  int32_t kind;
  /** Whether an `update` writes to this input. */
  int32_t updated;
  /** The members of its DLDataType and DLDevice. */
  int32_t type_code, type_bits, device_type, device_id;
  size_t rank;
  /** Each size as the text format writes it. */
  const char* const* shape;
} norn_entry;

/** Later releases may add members at the end. */
typedef struct norn_signature {
  /** Inputs and scalars in the order of their declaration, then the dims that no input fixes. */
  size_t parameter_count;
  const norn_entry* const* parameters;
  size_t output_count;
  const norn_entry* const* outputs;
  /** The conditions that each call's dims must meet. */
  size_t requirement_count;
  const char* const* requirements;
  /** A run moves a generator's offset by 4 * positions. */
  uint64_t positions;
} norn_signature;

NORN_C_API norn_status norn_get_signature(const norn_program* program, const norn_signature** signature);

enum { NORN_FORMAT_TEXT = 0, NORN_FORMAT_JSON = 1, NORN_FORMAT_DOT = 2 };

/** The plan, in one of NORN_FORMAT_*. Needs no GPU. */
NORN_C_API norn_status norn_explain(const norn_program* program, int32_t format, const char** text);

/** Totals since the program was made. */
typedef struct norn_statistics {
  size_t size;
  int64_t compiled;   /**< Kernel variants that went through a compiler. */
  int64_t cache_hits; /**< Kernel variants found in the memory or disk cache. */
  int64_t launches;
  int64_t copies; /**< Copies between devices. */
} norn_statistics;

/** Fills the first `statistics->size` bytes. */
NORN_C_API norn_status norn_get_statistics(const norn_program* program, norn_statistics* statistics);

/* Random state. */

/** A Philox stream: a seed, and an offset that is a multiple of 4. Runs on many threads get disjoint offsets. */
typedef struct norn_generator norn_generator;

NORN_C_API norn_status norn_generator_create(uint64_t seed, uint64_t offset, norn_generator** generator);
NORN_C_API norn_status norn_generator_get(const norn_generator* generator, uint64_t* seed, uint64_t* offset);
NORN_C_API norn_status norn_generator_set(norn_generator* generator, uint64_t seed, uint64_t offset);
/** Takes null too. */
NORN_C_API void norn_generator_free(norn_generator* generator);

/** The state of a host's own generator, which the host advances. */
typedef struct norn_random_state {
  size_t size;
  uint64_t seed, offset;
  /** Under CUDA graph capture: device memory that is read in place of `seed`, and that is added to `offset`. */
  const uint64_t* device_seed;
  const uint64_t* device_offset;
} norn_random_state;

/* Running. */

enum { NORN_TENSOR = 0, NORN_INT = 1, NORN_UINT = 2, NORN_FLOAT = 3 };

/** A tensor for an input, or a number for a scalar or a dim. A bool is the integer 0 or 1. */
typedef struct norn_argument {
  /** NORN_TENSOR, NORN_INT, NORN_UINT or NORN_FLOAT. */
  int64_t kind;
  union {
    const DLTensor* tensor;
    int64_t i64;
    uint64_t u64;
    double f64;
  } value;
} norn_argument;

typedef void (*norn_task)(void* context, int64_t index);

enum {
  NORN_RUN_NO_COMPILE = 1 /**< Refuses a call that needs a kernel which is not loaded yet. */
};

typedef struct norn_run_options {
  size_t size;
  /** The source of keyless draws. `random_state` takes its place. */
  norn_generator* generator;
  const norn_random_state* random_state;
  /** The CUstream or cudaStream_t of the program's device. */
  void* stream;
  /** The streams of the other GPUs that the plan uses, by ordinal. */
  void* const* other_streams;
  size_t other_stream_count;
  /** Memory on the program's device for temporaries, aligned to 16 bytes or more. */
  void* workspace;
  size_t workspace_bytes;
  /** Gives memory aligned to 16 bytes that work queued on `stream` may use, or null. The device is DLPack's. */
  void* (*allocate)(void* user, size_t bytes, int32_t device_type, int32_t device_id, void* stream);
  /** Called before the run returns; queued work may still use the memory. Null if the host frees it afterwards. */
  void (*deallocate)(void* user, void* data, size_t bytes, int32_t device_type, int32_t device_id, void* stream);
  void* allocator_user;
  /** Calls `task(context, i)` for each i in [0, count), on any threads, and returns when all calls have. */
  void (*parallel_for)(void* user, int64_t count, norn_task task, void* context);
  void* parallel_for_user;
  /** The most CPU threads to use, or the number that `parallel_for` has; 0 for all that the process may. */
  int64_t threads;
  /** NORN_RUN_* bits. */
  uint64_t flags;
} norn_run_options;

/** Runs into the caller's `outputs`, an array. CUDA work is queued, not awaited. A refused call has written nothing. */
NORN_C_API norn_status norn_run(const norn_program* program, const norn_argument* arguments, size_t argument_count,
                                const DLTensor* outputs, size_t output_count, const norn_run_options* options);

/* The next four read no tensor's memory. Without `outputs`, they take them to be row-major. */

/** Writes the sizes of every output, one output after another, into `sizes`, which has room for `capacity`. */
NORN_C_API norn_status norn_output_shapes(const norn_program* program, const norn_argument* arguments,
                                          size_t argument_count, int64_t* sizes, size_t capacity);
NORN_C_API norn_status norn_workspace_bytes(const norn_program* program, const norn_argument* arguments,
                                            size_t argument_count, const DLTensor* outputs, size_t output_count,
                                            size_t* bytes);
/** Compiles and loads what this call would need. */
NORN_C_API norn_status norn_prepare(const norn_program* program, const norn_argument* arguments, size_t argument_count,
                                    const DLTensor* outputs, size_t output_count);
/** Likewise, on the threads and for the streams of `options`, whose other members play no part. */
NORN_C_API norn_status norn_prepare_with(const norn_program* program, const norn_argument* arguments,
                                         size_t argument_count, const DLTensor* outputs, size_t output_count,
                                         const norn_run_options* options);

/** A `parallel_for` hook that uses the host's OpenMP threads. Its user is the address of `GOMP_parallel`, which the
 * GNU, LLVM and Intel run-time libraries all have. */
NORN_C_API void norn_openmp_parallel_for(void* gomp_parallel, int64_t count, norn_task task, void* context);

/* NOLINTEND(modernize-use-using) */

#ifdef __cplusplus
}
#endif

#endif
