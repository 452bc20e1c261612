// Compiling a fusion and running it.
#pragma once

#include <norn/fusion.h>
#include <norn/generator.h>
#include <norn/tensor.h>

#include <bit>
#include <concepts>
#include <functional>
#include <optional>
#include <vector>

namespace norn {

enum class RngOrder : std::uint8_t {
  definition,  ///< Segments first compute the generator's draws in the order of their definition.
  relaxed,     ///< Any order, which can fuse more. The values are the same.
};

struct CompileOptions {
  /// Where everything runs that the fusion does not place itself.
  Device device;
  RngOrder rng_order = RngOrder::definition;
  /// False gives each operation a kernel of its own.
  bool fuse = true;
  /// An LLVM processor name such as "x86-64-v2" whose instructions the host has; empty for the host's own.
  std::string cpu;
  /// Receives the lines of every NORN_LOG topic, in place of standard error.
  std::function<void(std::string_view topic, std::string_view line)> log;
};

/// The host's threads.
class NORN_API ThreadPool {
 public:
  virtual ~ThreadPool() = default;
  /// Calls `task(context, i)` for each i in [0, count), on any threads, and returns when all calls have.
  virtual void parallel_for(std::int64_t count, void (*task)(void* context, std::int64_t i), void* context) = 0;
};

/// The time of one kernel launch, copy or callback.
struct Timing {
  /// The first, if several share the launch.
  int segment = 0;
  double milliseconds = 0;
  /// What the segments must read and write, each given with its first launch.
  std::int64_t bytes = 0;
};

struct RunOptions {
  /// The source of keyless draws. `random_state` and `capture` take its place.
  Generator* generator = nullptr;
  /// The stream of the program's device.
  Stream stream = nullptr;
  /// The most CPU threads to use; 0 for all that the process may.
  int threads = 0;
  ThreadPool* thread_pool = nullptr;
  Allocator* allocator = nullptr;
  /// Memory on the program's device for temporaries, aligned to 16 bytes or more.
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
  /// False refuses a call that needs a kernel which is not loaded yet.
  bool compile = true;
  const RandomState* random_state = nullptr;
  Capture* capture = nullptr;
  /// Receives the time of each launch. The run then waits for each.
  std::vector<Timing>* timings = nullptr;
  /// The streams of the other GPUs that the plan uses, by ordinal; the default stream for any that is missing.
  std::span<const Stream> other_streams;
};

/// One argument of a call: a tensor for an input, or a number for a scalar or a dim.
struct Argument {
  enum class Kind : std::uint8_t { tensor, boolean, signed_integer, unsigned_integer, real };

  Argument(const TensorView& view) : tensor(view) {}
  Argument(const Tensor& owner) : tensor(owner.view()) {}
  Argument(std::same_as<bool> auto value) : kind(Kind::boolean), bits(value) {}
  Argument(std::signed_integral auto value) : kind(Kind::signed_integer), bits(static_cast<std::uint64_t>(value)) {}
  template <std::unsigned_integral T>
    requires(!std::same_as<T, bool>)
  Argument(T value) : kind(Kind::unsigned_integer), bits(value) {}
  Argument(std::floating_point auto value)
      : kind(Kind::real), bits(std::bit_cast<std::uint64_t>(static_cast<double>(value))) {}

  Kind kind = Kind::tensor;
  std::uint64_t bits = 0;
  TensorView tensor;
};

/// A borrowed list, written in braces or given as any contiguous range.
template <class T>
class List : public std::span<const T> {
 public:
  using std::span<const T>::span;
  List(std::initializer_list<T> items) : std::span<const T>(items.begin(), items.size()) {}
};

/// What a program takes and gives.
struct Signature {
  struct Entry {
    enum class Kind : std::uint8_t { tensor, scalar, dim };
    std::string name;
    Kind kind = Kind::tensor;
    DType dtype = f32;
    /// Each size as the text format writes it.
    std::vector<std::string> shape;
    Device device;
    /// Whether an `update` writes to this input.
    bool updated = false;
  };
  /// Inputs and scalars in the order of their declaration, then the dims that no input fixes.
  std::vector<Entry> parameters;
  std::vector<Entry> outputs;
  /// The simplest set of conditions on the dims that is equivalent to all that the fusion needs.
  std::vector<std::string> requirements;
  /// How many positions of the generator a run takes.
  std::uint64_t positions = 0;
};

/// Totals since the program was made.
struct Statistics {
  std::int64_t compiled = 0;    ///< Kernel variants that went through a compiler.
  std::int64_t cache_hits = 0;  ///< Kernel variants found in the memory or disk cache.
  std::int64_t launches = 0;
  std::int64_t copies = 0;  ///< Copies between devices.
};

enum class Format : std::uint8_t { text, json, dot };
enum class Stage : std::uint8_t { graph, primitives, kernel, llvm, assembly, cuda, ptx, cubin };

/// What `Program::check` found.
struct CheckReport {
  /// Differences from the interpreter or between two runs, and custom operations that are not pure.
  std::vector<std::string> failures;
  /// Likely mistakes in the fusion or its arguments, which docs/command.md lists. Each output or updated input that
  /// depends on a nondeterministic custom operation has one too, which starts with "not compared: ".
  std::vector<std::string> warnings;
};

/// A planned fusion. Kernels are compiled when a call first needs them. Copies share their kernels, and any number of
/// threads may call one at once.
class NORN_API Program {
 public:
  const Signature& signature() const;
  Statistics statistics() const;

  /// Runs into new row-major tensors. CUDA work is queued, not awaited.
  std::vector<Tensor> run(List<Argument> arguments, const RunOptions& options = {}) const;
  /// Runs into the caller's memory.
  void run_into(List<Argument> arguments, List<TensorView> outputs, const RunOptions& options = {}) const;

  /// The next four read no tensor's memory, and take `outputs`, when absent, to be as `run` would make them.
  std::vector<std::vector<std::int64_t>> output_shapes(List<Argument> arguments) const;
  std::size_t workspace_bytes(List<Argument> arguments, List<TensorView> outputs = {}) const;
  /// Compiles and loads what this call would need.
  void prepare(List<Argument> arguments, List<TensorView> outputs = {}) const;
  /// Likewise, on the threads and for the streams of `options`, whose other members play no part.
  void prepare_with(List<Argument> arguments, List<TensorView> outputs, const RunOptions& options) const;

  /// The sizes of every parameter (none for a scalar, its value for a dim), given some dims by name and some inputs'
  /// sizes by name. Dims that these leave open take a typical value that meets the requirements.
  std::vector<std::vector<std::int64_t>> parameter_shapes(
      const std::vector<std::pair<std::string, std::vector<std::int64_t>>>& known) const;

  /// The plan. Needs no GPU.
  std::string explain(Format format = Format::text) const;
  /// The plan, and what each segment's schedule decides for this call, which is given as to `emit`. Needs no GPU.
  std::string explain_call(Format format, List<Argument> arguments, std::string_view architecture = {}) const;
  /// One stage of compilation for this call, whose pointers may be null. `architecture` is such as "sm_90". Needs no
  /// GPU.
  std::string emit(Stage stage, List<Argument> arguments, std::string_view architecture = {}) const;
  /// Runs twice on copies of the arguments and compares with the interpreter. The generator does not move.
  CheckReport check(List<Argument> arguments, const RunOptions& options = {}) const;

  struct State;
  explicit Program(std::shared_ptr<State> state) : state_(std::move(state)) {}  ///< Not part of the API.

 private:
  std::shared_ptr<State> state_;
};

/// Plans a fusion. Touches no device.
NORN_API Program compile(const Fusion& fusion, const CompileOptions& options = {});

}  // namespace norn
