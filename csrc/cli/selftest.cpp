// Runs the corpus, and compares its digests.
#include "selftest.h"

#include <zlib.h>

#include "arguments.h"
#include "device_name.h"
#include "progress.h"

namespace norn::cli {
namespace {

/// A case, ready to run.
struct Trial {
  Trial(const Case& subject, const Options& options)
      : program(compile(subject.fusion(), options.compile)),
        call(make_call(program, subject.dims, Missing::fill, /*seed=*/0)),
        run_options{.generator = &generator, .threads = options.threads} {}

  Program program;
  Call call;
  Generator generator{0};
  RunOptions run_options;
};

std::string name_of_device(const Options& options) {
  const std::string& processor = options.compile.cpu;
  return full_name(options.compile.device) + (processor.empty() ? "" : " as " + processor);
}

/// The interpreter tells which element differs, unless it is itself what differs.
void report_difference(const Case& subject, std::uint32_t digest, const Options& options) {
  fmt::print("FAILED: the case '{}' has the digest {:08x} on {}, but {:08x} in Norn {}\n", subject.title(), digest,
             name_of_device(options), subject.digest, version());
  const Trial trial(subject, options);
  const CheckReport report = trial.program.check(trial.call.arguments, trial.run_options);
  for (const std::string& failure : report.failures) fmt::print("  {}\n", failure);
  if (report.failures.empty())
    fmt::print("  This build's interpreter agrees with the device, so suspect the C++ compiler and its flags\n");
}

}  // namespace

std::uint32_t digest_of(const Case& subject, const Options& options) {
  const Trial trial(subject, options);
  std::vector<Tensor> results = trial.program.run(trial.call.arguments, trial.run_options);
  const std::vector<Signature::Entry>& parameters = trial.program.signature().parameters;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].updated) results.push_back(trial.call.tensors[i]);
  }
  synchronize(options.compile.device);

  uLong digest = 0;
  for (const Tensor& result : results) {
    const Tensor on_host = moved_to(Device::cpu(), result);
    const TensorView& view = on_host.view();
    digest = crc32_z(digest, static_cast<const Bytef*>(view.data), view.element_count() * size_of(view.dtype));
  }
  return static_cast<std::uint32_t>(digest);
}

int selftest(const std::vector<Case>& cases, const Options& options) {
  Progress progress;
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const std::string step = fmt::format("case {} of {}: {}", i + 1, cases.size(), cases[i].title());
    const std::uint32_t digest = progress.during(step.c_str(), [&] { return digest_of(cases[i], options); });
    if (digest == cases[i].digest) continue;
    report_difference(cases[i], digest, options);
    return 1;
  }
  fmt::print("ok: all {} cases on {} have the bits of Norn {}\n", cases.size(), name_of_device(options), version());
  return 0;
}

}  // namespace norn::cli
