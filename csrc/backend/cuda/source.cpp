// Kernel IR to CUDA C++, with a variable for each lane.
#include "backend/cuda/source.h"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "embedded_runtime.h"
#include "graph/evaluate.h"
#include "support/error.h"

namespace norn::cuda {
namespace {

using fmt::format;
using graph::Op;
using kernel::Code;
using kernel::Instruction;
using Space = kernel::Memory::Space;

constexpr const char* kPrelude = R"(typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;

)";

std::string reinterpret(const std::string& x, DType from, DType to) {
  if (to == f32) return format("__uint_as_float({})", x);
  if (to == f64) return format("__longlong_as_double({})", x);
  return from == f32 ? format("__float_as_uint({})", x) : from == f64 ? format("__double_as_longlong({})", x) : x;
}

std::string literal(Bits bits, DType dtype) {
  if (dtype == boolean) return bits ? "true" : "false";
  if (is_float(dtype)) {
    const double number = graph::to_double(bits, dtype);
    if (!std::isnormal(number) || (dtype == f32 && std::abs(number) < 0x1p-126))
      return reinterpret(format("{:#x}ull", bits), u64, dtype);
    return format("({:a}{})", number, dtype == f32 ? "f" : "");
  }
  const std::int64_t number = to_int64(bits, dtype);
  if (dtype == i32 && number >= 0) return std::to_string(number);
  return std::abs(static_cast<double>(number)) < 65536 ? format("{}({})", to_string(dtype), number)
                                                       : format("{}({:#x}ull)", to_string(dtype), bits);
}

std::string arithmetic(const Instruction& x, DType source, const std::vector<std::string>& in) {
  const std::string &a = in[0], &b = in.back();
  const auto infix = [&](const char* symbol) { return format("{} {} {}", a, symbol, b); };
  // C++ leaves signed overflow undefined, also where it promotes a narrow unsigned type.
  const char* word = byte_width(source) == 8 ? "u64" : "u32";
  const auto wrapping = [&](const char* symbol) {
    return is_float(source) || source == u32 || source == u64 ? infix(symbol)
                                                              : format("{}({}) {} {}", word, a, symbol, b);
  };
  const auto call = [&](const char* for_f32, const char* otherwise) {
    return format("{}({})", byte_width(source) == 4 ? for_f32 : otherwise, fmt::join(in, ", "));
  };
  switch (x.op) {
    case Op::add: return wrapping("+");
    case Op::sub: return wrapping("-");
    case Op::mul: return wrapping("*");
    case Op::shift_left: return wrapping("<<");
    case Op::neg: return is_float(source) ? "-" + a : format("-{}({})", word, a);
    case Op::div: return infix("/");
    case Op::rem: return infix("%");
    case Op::minimum: return format("{0} < {1} ? {0} : {1}", a, b);
    case Op::maximum: return format("{0} > {1} ? {0} : {1}", a, b);
    case Op::abs: return call("fabsf", "fabs");
    case Op::fma: return call("__fmaf_rn", "__fma_rn");
    case Op::sqrt: return call("__fsqrt_rn", "__dsqrt_rn");
    case Op::floor: return call("floorf", "floor");
    case Op::ceil: return call("ceilf", "ceil");
    case Op::round: return call("rintf", "rint");
    case Op::trunc: return call("truncf", "trunc");
    case Op::mul_high: return call("__umulhi", "__umul64hi");
    case Op::bit_and: return infix("&");
    case Op::bit_or: return infix("|");
    case Op::bit_xor: return infix("^");
    case Op::bit_not: return (source == boolean ? "!" : "~") + a;
    case Op::shift_right: return infix(">>");
    case Op::eq: return infix("==");
    case Op::ne: return infix("!=");
    case Op::lt: return infix("<");
    case Op::le: return infix("<=");
    case Op::select: return format("{} ? {} : {}", a, in[1], b);
    case Op::cast: return format("{}({})", to_string(x.dtype), a);
    case Op::bitcast: return reinterpret(a, source, x.dtype);
    default: fail(Error::Kind::internal, "internal error: no CUDA instruction for {}", info(x.op).name);
  }
}

class Printer {
 public:
  Printer(const kernel::Function& function, std::string& text)
      : function_(function), text_(text), names_(function.instructions.size()) {}

  void run(int number) {
    std::vector<std::string> parameters;
    for (const kernel::Parameter& parameter : function_.parameters) {
      parameters.push_back(format("{} p{}", to_string(parameter.dtype), parameters.size()));
    }
    line("extern \"C\" __global__ void __launch_bounds__({}{}) kernel_{}({}) {{", function_.max_threads,
         function_.few_blocks ? ", 1" : "", number, fmt::join(parameters, ", "));
    ++depth_;
    for (int m = 0; m < function_.memories.size(); ++m) {
      const kernel::Memory& memory = function_.memories[m];
      if (memory.space == Space::global) continue;
      line("{}{} m{}[{}];", memory.space == Space::shared ? "__shared__ __align__(16) " : "", to_string(memory.dtype),
           m, memory.size);
    }
    for (int id = 0; id < names_.size(); ++id) name_leaf(id);
    --depth_;
    print(function_.body);
    line("}}");
  }

 private:
  template <class... Args>
  void line(fmt::format_string<Args...> pattern, Args&&... arguments) {
    text_.append(2 * depth_, ' ');
    fmt::vformat_to(std::back_inserter(text_), pattern, fmt::make_format_args(arguments...));
    text_ += '\n';
  }

  const std::string& lane(int id, int number) const { return names_[id][names_[id].size() == 1 ? 0 : number]; }

  void define(int id, const std::string& value) {
    const Instruction& x = function_.instructions[id];
    names_[id].push_back(x.lanes == 1 ? format("v{}", id) : format("v{}_{}", id, names_[id].size()));
    line("const {} {} = {};", to_string(x.dtype), names_[id].back(), value);
  }

  void name_leaf(int id) {
    constexpr const char* kSpecials[] = {"", "", "i32(blockIdx.x)", "i32(threadIdx.x)"};
    const Instruction& x = function_.instructions[id];
    if (x.code == Code::constant) names_[id] = {literal(x.value, x.dtype)};
    if (x.code == Code::parameter) names_[id] = {format("p{}", x.value)};
    if (x.code == Code::special) names_[id] = {kSpecials[x.value]};
    if (x.code != Code::lane_list) return;
    for (int number : x.list) names_[id].push_back(literal(number, x.dtype));
  }

  void print(const std::vector<int>& block) {
    ++depth_;
    for (int id : block) print(id, function_.instructions[id]);
    --depth_;
  }

  void print(int id, const Instruction& x) {
    switch (x.code) {
      case Code::broadcast: names_[id].assign(x.lanes, lane(x.operands[0], 0)); break;
      case Code::shuffle: {
        std::vector<std::string> all;
        for (int operand : x.operands) all.insert(all.end(), names_[operand].begin(), names_[operand].end());
        for (int pick : x.list) names_[id].push_back(all[pick]);
        break;
      }
      case Code::any: define(id, format("{}", fmt::join(names_[x.operands[0]], " | "))); break;
      case Code::load:
      case Code::store: access(id, x); break;
      case Code::loop:
        names_[id] = {format("n{}", id)};
        line("#pragma unroll{}", x.value ? "" : " 1");
        line("for ({0} n{1} = {2}; n{1} < {3}; n{1} += {4}) {{", to_string(x.dtype), id, lane(x.operands[0], 0),
             lane(x.operands[1], 0), lane(x.operands[2], 0));
        print(x.body);
        line("}}");
        break;
      case Code::branch:
        line("if ({}) {{", lane(x.operands[0], 0));
        print(x.body);
        if (!x.otherwise.empty()) line("}} else {{");
        print(x.otherwise);
        line("}}");
        break;
      case Code::barrier: line("__syncthreads();"); break;
      default:
        for (int number = 0; number < x.lanes; ++number) define(id, expression(x, number));
    }
  }

  std::string expression(const Instruction& x, int number) const {
    std::vector<std::string> in;
    in.reserve(x.operands.size());
    for (int operand : x.operands) in.push_back(lane(operand, number));
    switch (x.code) {
      case Code::arithmetic: return arithmetic(x, function_.instructions[x.operands.back()].dtype, in);
      case Code::extreme: return format("{}({}, {})", info(x.op).name, in[0], in[1]);
      case Code::widen: return format("widen_f16({})", in[0]);
      case Code::narrow:
        if (static_cast<DType>(x.value) == f16) return format("narrow_f16({})", in[0]);
        return format("narrow_bf16_pair({}, {}) >> {}", lane(x.operands[0], number & ~1),
                      lane(x.operands[0], number | 1), number % 2 * 16);
      case Code::popcount: return format("{}({})", byte_width(x.dtype) == 4 ? "__popc" : "__popcll", in[0]);
      case Code::exchange: return format("__shfl_xor_sync(0xffffffff, {}, {})", in[0], in[1]);
      default: fail(Error::Kind::internal, "internal error: a CUDA kernel has an instruction for the CPU");
    }
  }

  void access(int id, const Instruction& x) {
    const kernel::Memory& memory = function_.memories[x.value];
    const bool stores = x.code == Code::store, global = memory.space == Space::global;
    const bool masked = x.operands.size() > (stores ? 2 : 1), scattered = names_[x.operands[0]].size() > 1;
    const int width = global && x.aligned ? std::min(x.lanes, 16 / byte_width(x.dtype)) : 1;
    const std::string type = to_string(x.dtype);
    for (int first = 0; first < x.lanes; first += width) {
      const std::string& offset = lane(x.operands[0], first);
      const int beyond = scattered ? 0 : first;
      const std::string on = masked ? lane(x.operands.back(), first) : "true";
      if (!global) {
        const std::string element = format("m{}[{}{}]", x.value, offset, beyond ? format(" + {}", beyond) : "");
        if (stores) line("{}{} = {};", masked ? format("if ({}) ", on) : "", element, lane(x.operands[1], first));
        if (!stores) define(id, masked ? format("{} ? {} : 0", on, element) : element);
        continue;
      }
      const std::string address =
          format("p{} + {}ll * {} + {}", memory.base, byte_width(x.dtype), offset, beyond * byte_width(x.dtype));
      if (stores) {
        const auto values = names_[x.operands[1]].begin() + first;
        line("store<{}, {}>({}, {}, {{{}}});", type, width, address, on, fmt::join(values, values + width, ", "));
        continue;
      }
      line("const auto v{}_{} = {}<{}, {}>({}, {});", id, first, memory.written ? "load" : "load_read_only", type,
           width, address, on);
      for (int number = 0; number < width; ++number) names_[id].push_back(format("v{}_{}.lane[{}]", id, first, number));
    }
  }

  const kernel::Function& function_;
  std::string& text_;
  std::vector<std::vector<std::string>> names_;
  int depth_ = 0;
};

}  // namespace

lower::Target target(int architecture) {
  return {.cuda = true, .converts_f16 = true, .converts_bf16 = architecture >= 80, .has_extreme = architecture >= 80};
}

std::string source(std::span<const lower::Launch> launches) {
  std::string kernels;
  std::set<Code> used;
  for (int i = 0; i < launches.size(); ++i) {
    kernels += '\n';
    Printer(launches[i].function, kernels).run(i);
    for (const Instruction& x : launches[i].function.instructions) used.insert(x.code);
  }
  return format("{}{}{}{}{}", kPrelude, kRuntimeMemory,
                used.contains(Code::widen) || used.contains(Code::narrow) ? kRuntimeHalf : "",
                used.contains(Code::extreme) ? kRuntimeExtreme : "", kernels);
}

}  // namespace norn::cuda
