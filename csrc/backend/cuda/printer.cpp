// Prints statements, with a variable for each lane of a value.
#include "backend/cuda/printer.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "backend/cuda/expression.h"
#include "backend/cuda/identifiers.h"
#include "backend/cuda/inliner.h"
#include "backend/cuda/table.h"
#include "support/error.h"

namespace norn::cuda {
namespace {

using fmt::format;
using graph::Op;
using kernel::Block;
using kernel::Code;
using kernel::Function;
using kernel::Instruction;
using Form = Expression::Form;
using NotesByNumber = std::map<int, kernel::Notes::Note>;
using Space = kernel::Memory::Space;

/// The most bytes that one load or store of runtime/memory.cuh moves.
constexpr int kWidestAccess = 16;

bool is_xor_of_words(const Instruction& x) {
  return x.code == Code::arithmetic && x.op == Op::bit_xor && x.dtype == u32;
}

class Printer {
 public:
  Printer(const Function& function, Style style)
      : function_(function),
        readable_(style == Style::readable),
        is_inlined_(find_inlined(function)),
        lanes_(function.instructions.size()) {
    for (const Function& routine : function.routines) scopes_.declare(routine.name);
    for (int number = 0; number < function.parameters.size(); ++number) {
      parameters_.push_back(declare(function.notes.parameters, "p", number, function.lanes));
    }
  }

  std::string kernel(const std::string& name) {
    for (const std::string& sentence : function_.notes.heading) comment(sentence);
    const std::string head = format("extern \"C\" __global__ void __launch_bounds__({}{}) {}(", function_.max_threads,
                                    function_.few_blocks ? ", 1" : "", name);
    if (function_.takes_table) {
      open_with_table(head, name + "_row");
      return body();
    }
    line(head);
    for (int number = 0; number < parameters_.size(); ++number) {
      const char* comma = number + 1 < parameters_.size() ? "," : "";
      line(format("    {}{}{}", parameter(number), comma, remark(function_.notes.parameters, number)));
    }
    line(") {");
    return body();
  }

  std::string routine() {
    std::vector<std::string> list;
    for (int number = 0; number < parameters_.size(); ++number) list.push_back(parameter(number));
    const std::string type = to_string(function_.instructions[function_.results[0]].dtype);
    const std::size_t count = function_.results.size() * function_.lanes;
    line(format("__device__ __forceinline__ {} {}({}) {{", count == 1 ? type : format("Pack<{}, {}>", type, count),
                function_.name, fmt::join(list, ", ")));
    return body();
  }

 private:
  // Text.

  void line(const std::string& text) { text_.append(2 * depth_, ' ').append(text) += '\n'; }

  /// Nothing in `text` can end the comment, or carry it on to the next line.
  static std::string as_comment(std::string text) {
    std::ranges::replace_if(text, [](char c) { return c < ' ' || c == '\\'; }, ' ');
    return "// " + text;
  }

  void comment(const std::string& text) {
    if (!readable_) return;
    if (depth_ > 0 && !text_.ends_with("{\n")) text_ += '\n';
    line(as_comment(text));
    last_remark_.clear();
  }

  /// For the end of a line. It is said again only when something else came between.
  std::string remark(const NotesByNumber& notes, int number) {
    const auto note = notes.find(number);
    if (!readable_ || note == notes.end() || note->second.remark.empty() || note->second.remark == last_remark_)
      return {};
    last_remark_ = note->second.remark;
    return "  " + as_comment(last_remark_);
  }

  /// Identifiers for `count` parts of thing number `number`, from its note or else from `letter`.
  std::vector<std::string> declare(const NotesByNumber& notes, const char* letter, int number, int count = 1) {
    const std::string plain = format("{}{}", letter, number);
    if (readable_) return scopes_.declare(notes.contains(number) ? notes.at(number).name : plain, count);
    std::vector<std::string> names;
    for (int part = 0; part < count; ++part) names.push_back(count == 1 ? plain : format("{}_{}", plain, part));
    return names;
  }

  /// Its declaration, which has one C++ parameter for each lane.
  std::string parameter(int number) const {
    const std::string type = to_string(function_.parameters[number].dtype) + " ";
    return format("{}{}", type, fmt::join(parameters_[number], ", " + type));
  }

  /// The parameters become the members of a row, and a block starts by taking those of its own.
  void open_with_table(const std::string& head, const std::string& row_type) {
    line(format("struct {} {{", row_type));
    for (int number = 0; number < parameters_.size(); ++number)
      line(format("  {};{}", parameter(number), remark(function_.notes.parameters, number)));
    line("};");
    line(format("{}const Table<{}, {}> table) {{", head, row_type, Table(function_).rows()));
    ++depth_;
    comment("This block's segment, and its number among that one's blocks.");
    line("const u32 table_row = table.row_of(blockIdx.x);");
    line("const u32 own_block = blockIdx.x - table.first_block[table_row];");
    for (int number = 0; number < parameters_.size(); ++number)
      line(format("const {} = table.rows[table_row].{};", parameter(number), parameters_[number][0]));
    --depth_;
  }

  // Values.

  const Expression& lane(int id, int number) const { return lanes_[id][lanes_[id].size() == 1 ? 0 : number]; }
  Expression exact_lane(int id, int number) const { return lane(id, number).as(function_.instructions[id].dtype); }

  /// "a, b, c".
  std::string exact_lanes(int id, int first, int count) const {
    std::vector<std::string> texts;
    for (int number = first; number < first + count; ++number) texts.push_back(exact_lane(id, number).text);
    return format("{}", fmt::join(texts, ", "));
  }

  /// Writes a variable for each of `values`, and gives their names.
  std::vector<std::string> write_variables(int id, const std::string& type, const std::vector<Expression>& values) {
    const NotesByNumber& notes = function_.notes.instructions;
    std::vector<std::string> names = declare(notes, "v", id, static_cast<int>(values.size()));
    for (int i = 0; i < values.size(); ++i)
      line(format("const {} {} = {};{}", type, names[i], values[i].text, remark(notes, id)));
    return names;
  }

  void define(int id, const std::vector<Expression>& values) {
    const DType type = function_.instructions[id].dtype;
    for (std::string& name : write_variables(id, to_string(type), values))
      lanes_[id].push_back({std::move(name), type});
  }

  /// For values that are each a Pack of `width` of the lanes.
  void define_packs(int id, const std::vector<Expression>& packs, int width) {
    const DType type = function_.instructions[id].dtype;
    for (const std::string& pack : write_variables(id, "auto", packs)) {
      for (int number = 0; number < width; ++number) lanes_[id].push_back({format("{}.lane[{}]", pack, number), type});
    }
  }

  /// For lanes that only pick from others. They get variables if they have a name to show.
  void pick(int id, std::vector<Expression> values) {
    if (function_.notes.instructions.contains(id)) return define(id, values);
    lanes_[id] = std::move(values);
  }

  std::vector<Expression> leaf(const Instruction& x) const {
    if (x.code == Code::constant) return {literal(x.value, x.dtype)};
    if (x.code == Code::special) {
      const bool is_block = static_cast<kernel::Special>(x.value) == kernel::Special::block;
      return {Expression{!is_block ? "threadIdx.x" : function_.takes_table ? "own_block" : "blockIdx.x", u32}};
    }
    std::vector<Expression> values;
    if (x.code == Code::parameter) {
      for (const std::string& name : parameters_[x.value]) values.push_back({name, x.dtype});
    }
    for (int number : x.list) values.push_back(literal(truncate(number, x.dtype), x.dtype));
    return values;
  }

  // Statements.

  std::string body() {
    ++depth_;
    for (int number = 0; number < function_.memories.size(); ++number) declare_memory(number);
    for (int id = 0; id < lanes_.size(); ++id) {
      if (is_leaf(function_.instructions[id].code)) lanes_[id] = leaf(function_.instructions[id]);
    }
    for (int id : function_.body) print(id);
    if (!function_.results.empty()) {
      std::vector<std::string> results;
      for (int id : function_.results) results.push_back(exact_lanes(id, 0, function_.lanes));
      line(results.size() * function_.lanes == 1 ? format("return {};", results[0])
                                                 : format("return {{{}}};", fmt::join(results, ", ")));
    }
    --depth_;
    line("}");
    return std::move(text_);
  }

  void declare_memory(int number) {
    const kernel::Memory& memory = function_.memories[number];
    if (memory.space == Space::global) return memories_.push_back(parameters_[memory.base][0]);
    memories_.push_back(declare(function_.notes.memories, "m", number)[0]);
    const char* space = memory.space == Space::shared ? "__shared__ __align__(16) " : "";
    line(format("{}{} {}[{}];", space, to_string(memory.dtype), memories_.back(), memory.size));
  }

  void print_nested(const Block& block) {
    ++depth_;
    scopes_.open();
    for (int id : block) print(id);
    scopes_.close();
    --depth_;
  }

  void print(int id) {
    const Instruction& x = function_.instructions[id];
    switch (x.code) {
      case Code::broadcast: lanes_[id].assign(x.lanes, lane(x.operands[0], 0)); return;
      case Code::shuffle: return print_shuffle(id, x);
      case Code::load:
      case Code::store: return print_access(id, x);
      case Code::atomic: return print_atomic(x);
      case Code::loop: return print_loop(id, x);
      case Code::leave: return line(format("if ({}) break;", lane(x.operands[0], 0).text));
      case Code::branch: return print_branch(x);
      case Code::barrier: return line("__syncthreads();");
      case Code::comment: return comment(function_.notes.comments[x.value]);
      default: break;
    }
    if (x.code == Code::call && function_.routines[x.value].lanes > 1) return print_call_for_all_lanes(id, x);
    std::vector<Expression> values;
    for (int number = 0; number < x.lanes; ++number) values.push_back(expression(x, number));
    if (is_inlined_[id]) {
      lanes_[id] = std::move(values);
    } else if (x.code == Code::result) {
      pick(id, std::move(values));
    } else if (x.code == Code::call && function_.routines[x.value].results.size() > 1) {
      for (std::string& pack : write_variables(id, "auto", values)) lanes_[id].push_back({std::move(pack), x.dtype});
    } else {
      define(id, values);
    }
  }

  /// Lane `number` of an instruction that is a function of its operands.
  Expression expression(const Instruction& x, int number) const {
    if (is_xor_of_words(x) && is_inlined_[x.operands[1]]) {
      if (const Instruction& inner = function_.instructions[x.operands[1]]; is_xor_of_words(inner)) {
        const Expression three[] = {lane(x.operands[0], number), lane(inner.operands[0], number),
                                    lane(inner.operands[1], number)};
        return call("xor3", u32, three);
      }
    }
    std::vector<Expression> in;
    for (int operand : x.operands)
      in.push_back(x.code == Code::arithmetic ? lane(operand, number) : exact_lane(operand, number));
    switch (x.code) {
      case Code::arithmetic: return arithmetic(x.op, function_.instructions[x.operands.back()].dtype, x.dtype, in);
      case Code::extreme: return call(info(x.op).name, f32, in);
      case Code::widen: return call("widen_f16", f32, in);
      case Code::narrow:
        return static_cast<DType>(x.value) == f16 ? call("narrow_f16", u16, in) : narrow_bf16(x, number);
      case Code::popcount: return call(byte_width(x.dtype) == 4 ? "__popc" : "__popcll", i32, in);
      case Code::dot: return call("dp4a", i32, in);
      case Code::join_lanes: return join_lanes(x, number);
      case Code::call: return call(function_.routines[x.value].name, x.dtype, in);
      case Code::result: return {format("{}.lane[{}]", in[0].text, x.value), x.dtype};
      case Code::exchange: return {format("__shfl_xor_sync(0xffffffff, {}, {})", in[0].text, in[1].text), x.dtype};
      case Code::any: {
        std::vector<std::string> all;
        for (const Expression& each : lanes_[x.operands[0]]) all.push_back(each.text);
        return {format("{}", fmt::join(all, " | ")), boolean, Form::other};
      }
      default: fail(Error::Kind::internal, "internal error: CUDA has no {}", name(x.code));
    }
  }

  /// Neighbouring lanes name the same pair, which the compiler then converts once.
  Expression narrow_bf16(const Instruction& x, int number) const {
    const Expression pair[] = {lane(x.operands[0], number & ~1), lane(x.operands[0], number | 1)};
    const Expression both = call("narrow_bf16_pair", u32, pair);
    return number % 2 == 0 ? both : Expression{both.text + " >> 16", u32, Form::other};
  }

  Expression join_lanes(const Instruction& x, int number) const {
    const int in_word = function_.instructions[x.operands[0]].lanes / x.lanes;
    return {format("word_of_bytes({})", exact_lanes(x.operands[0], number * in_word, in_word)), i32};
  }

  void print_call_for_all_lanes(int id, const Instruction& x) {
    std::vector<std::string> arguments;
    for (int operand : x.operands) arguments.push_back(exact_lanes(operand, 0, x.lanes));
    define_packs(id, {{format("{}({})", function_.routines[x.value].name, fmt::join(arguments, ", "))}}, x.lanes);
  }

  void print_shuffle(int id, const Instruction& x) {
    std::vector<Expression> all, picked;
    for (int operand : x.operands) all.insert(all.end(), lanes_[operand].begin(), lanes_[operand].end());
    for (int number : x.list) picked.push_back(all[number]);
    pick(id, std::move(picked));
  }

  void print_loop(int id, const Instruction& x) {
    scopes_.open();
    const std::string counter = declare(function_.notes.instructions, "v", id)[0];
    lanes_[id] = {{counter, x.dtype}};
    line(x.value ? "#pragma unroll" : "#pragma unroll 1");
    line(format("for ({0} {1} = {2}; {1} < {3}; {1} += {4}) {{", to_string(x.dtype), counter,
                exact_lane(x.operands[0], 0).text, exact_lane(x.operands[1], 0).text,
                exact_lane(x.operands[2], 0).text));
    print_nested(x.body);
    line("}");
    scopes_.close();
  }

  void print_branch(const Instruction& x) {
    line(format("if ({}) {{", lane(x.operands[0], 0).text));
    print_nested(x.body);
    if (!x.otherwise.empty()) line("} else {");
    print_nested(x.otherwise);
    line("}");
  }

  // Loads and stores.

  /// Nothing without one.
  std::optional<Expression> mask_of(const Instruction& x, int number) const {
    const std::size_t unmasked = x.code == Code::store ? 2 : 1;
    return x.operands.size() > unmasked ? std::optional(lane(x.operands.back(), number)) : std::nullopt;
  }

  /// Where a lane is: an offset, and a constant number of elements beyond it. A constant offset becomes the latter.
  std::pair<std::optional<Expression>, std::int64_t> place_of(const Instruction& x, int number) const {
    const Instruction& offset = function_.instructions[x.operands[0]];
    if (offset.code == Code::constant) return {std::nullopt, to_int64(offset.value, offset.dtype) + number};
    return {exact_lane(x.operands[0], number), offset.lanes > 1 ? 0 : number};
  }

  /// How many lanes one instruction moves.
  static int width_of(const Instruction& x) {
    return x.aligned ? std::min(x.lanes, kWidestAccess / byte_width(x.dtype)) : 1;
  }

  void print_access(int id, const Instruction& x) {
    const Space space = function_.memories[x.value].space;
    if (space == Space::global) return print_global(id, x);
    space == Space::shared&& width_of(x) > 1 ? print_shared_vectors(id, x) : print_array(id, x);
  }

  std::string array_element(const Instruction& x, int number) const {
    const auto [offset, beyond] = place_of(x, number);
    const std::string index = !offset       ? std::to_string(beyond)
                              : beyond == 0 ? offset->text
                                            : format("{} + {}", offset->within(Form::sum), beyond);
    return format("{}[{}]", memories_[x.value], index);
  }

  void print_shared_vectors(int id, const Instruction& x) {
    const int width = width_of(x);
    std::vector<Expression> loaded;
    for (int first = 0; first < x.lanes; first += width) {
      const std::string vector = format("vector_at<{}>({})", width, array_element(x, first));
      const std::optional<Expression> on = mask_of(x, first);
      if (x.code == Code::store) {
        const std::string lanes = exact_lanes(x.operands[1], first, width);
        line(format("{}{} = {{{}}};", on ? format("if ({}) ", on->text) : "", vector, lanes));
      } else {
        ensure(!on, "a load of a vector from shared memory has a mask");
        loaded.push_back({vector});
      }
    }
    if (x.code == Code::load) define_packs(id, loaded, width);
  }

  void print_array(int id, const Instruction& x) {
    std::vector<Expression> loaded;
    for (int number = 0; number < x.lanes; ++number) {
      const std::string element = array_element(x, number);
      const std::optional<Expression> on = mask_of(x, number);
      if (x.code == Code::store) {
        line(format("{}{} = {};", on ? format("if ({}) ", on->text) : "", element, lane(x.operands[1], number).text));
      } else {
        loaded.push_back({on ? format("{} ? {} : 0", on->text, element) : element});
      }
    }
    if (x.code == Code::load) define(id, loaded);
  }

  /// The arguments that a load and a store share: the address, and whether to touch it.
  std::string address_and_mask(const Instruction& x, int number) const {
    const auto [offset, beyond] = place_of(x, number);
    const int bytes = byte_width(x.dtype);
    std::string address = memories_[x.value];
    if (offset) address += format(" + {}ll * {}", bytes, offset->within(Form::prefix));
    if (beyond != 0) address += format(" + {}", beyond * bytes);
    const std::optional<Expression> on = mask_of(x, number);
    return format("{}, {}", address, on ? on->text : "true");
  }

  void print_atomic(const Instruction& x) {
    line(format("atomic_{}_{}({} + {}ll * {}, {});", info(x.op).name, to_string(x.dtype), memories_[x.value],
                byte_width(x.dtype), lane(x.operands[0], 0).within(Form::prefix), exact_lanes(x.operands[1], 0, 1)));
  }

  void print_global(int id, const Instruction& x) {
    const int width = width_of(x);
    const std::string kind = format("<{}, {}>", to_string(x.dtype), width);
    if (x.code == Code::store) {
      for (int first = 0; first < x.lanes; first += width) {
        line(
            format("store{}({}, {{{}}});", kind, address_and_mask(x, first), exact_lanes(x.operands[1], first, width)));
      }
      return;
    }
    const char* load = function_.memories[x.value].written ? "load" : "load_read_only";
    std::vector<Expression> packs;
    for (int first = 0; first < x.lanes; first += width)
      packs.push_back({format("{}{}({})", load, kind, address_and_mask(x, first))});
    define_packs(id, packs, width);
  }

  const Function& function_;
  const bool readable_;
  const std::vector<bool> is_inlined_;
  Scopes scopes_;
  /// A name for each lane of each parameter, and one for each memory.
  std::vector<std::vector<std::string>> parameters_;
  std::vector<std::string> memories_;
  /// For each instruction, how each of its lanes is written.
  std::vector<std::vector<Expression>> lanes_;
  std::string text_, last_remark_;
  int depth_ = 0;
};

}  // namespace

std::string print_kernel(const Function& kernel, const std::string& name, Style style) {
  return Printer(kernel, style).kernel(name);
}

std::string print_routine(const Function& routine, Style style) { return Printer(routine, style).routine(); }

}  // namespace norn::cuda
