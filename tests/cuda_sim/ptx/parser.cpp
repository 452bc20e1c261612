// Reads a PTX module: declarations, scopes, operands and calls.
#include "ptx/parser.h"

#include <bit>
#include <charconv>
#include <cstring>
#include <unordered_map>
#include <utility>

#include "ptx/decoder.h"
#include "ptx/opcode.h"
#include "ptx/tokens.h"

namespace sim {
namespace {

constexpr int kMaxDepth = 200;
constexpr u64 kMaxVariableBytes = 1 << 30, kMaxStaticShared = 48 << 10, kMaxParameterBytes = 32764;

struct Variable {
  std::string_view name;
  Type type;
  u32 alignment = 1, size = 0;
  bool is_register = false;
};

struct Function {
  std::string_view name;
  std::vector<Variable> results, parameters;
  size_t body = 0;  // the position after its brace; 0 when it is only declared
};

struct Scope {
  std::unordered_map<std::string_view, Operand> names;
  std::unordered_map<std::string_view, u64> register_ranges;
  std::unordered_map<std::string_view, Variable> shared;  // placed on first use
};

// A function's body while it is being decoded into a kernel.
struct Frame {
  std::vector<Scope> scopes{1};
  std::optional<Operand> return_label;
};

std::string quoted(std::string_view text) { return "'" + std::string(text) + "'"; }

u32 place_after(u32& end, const Variable& variable) {
  const u64 offset = (u64{end} + variable.alignment - 1) / variable.alignment * variable.alignment;
  if (offset + variable.size > kMaxVariableBytes) reject(quoted(variable.name) + " does not fit");
  end = offset + variable.size;
  return offset;
}

Operand variable_at(Space space, u64 address) { return {.kind = Operand::kVariable, .value = address, .space = space}; }

class Parser {
 public:
  Parser(std::string_view text, const PlaceVariable& place) : tokens_(text), place_(place) {}

  std::vector<Kernel> run() {
    try {
      tokens_.expect(".version");
      tokens_.next();
      while (!tokens_.at_end()) top_level();
      // A function that nothing calls must be known too.
      for (const auto& [name, function] : functions_) {
        if (function.body) decode_function(function, Kernel{}, false);
      }
      std::vector<Kernel> kernels;
      for (const auto& [function, limits] : entries_) kernels.push_back(decode_function(function, limits, true));
      return kernels;
    } catch (Fault& fault) {
      fault.message = "PTX line " + std::to_string(tokens_.line()) + ": " + fault.message;
      throw;
    }
  }

 private:
  void top_level() {
    const std::string_view token = tokens_.next();
    if (token == ".visible" || token == ".weak" || token == ".extern" || token == ".common" || token == ";") return;
    if (token == ".target") {
      const std::string_view target = tokens_.next();
      int architecture = 0;
      if (target.starts_with("sm_")) std::from_chars(target.data() + 3, target.data() + target.size(), architecture);
      if (architecture == 0 || architecture > 90) reject("an sm_90 device cannot run " + quoted(target));
      while (tokens_.accept(",")) tokens_.next();
    } else if (token == ".address_size") {
      tokens_.expect("64");
    } else if (token == ".file" || token == ".pragma") {
      tokens_.skip_line();
    } else if (token == ".section") {
      while (tokens_.next() != "{") continue;
      tokens_.skip_group("{", "}");
    } else if (token == ".entry" || token == ".func") {
      function_header(token == ".entry");
    } else if (token == ".global" || token == ".const") {
      module_variable(token == ".const");
    } else if (token == ".shared") {
      const Variable shared = declarator(attributes());
      module_.shared[shared.name] = shared;
    } else {
      reject("unknown directive " + quoted(token));
    }
  }

  u64 integer() {
    const Operand value = literal();
    if (value.kind != Operand::kInteger) reject("expected an integer");
    return value.value;
  }

  Operand literal() {
    const bool negative = tokens_.accept("-");
    std::string_view text = tokens_.next();
    const char form = text.size() > 1 && text[0] == '0' ? static_cast<char>(text[1] | 32) : '\0';
    const auto read = [&](std::string_view digits, auto& value, auto... base) {
      const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base...);
      if (error != std::errc{} || end != digits.data() + digits.size()) reject("bad number " + quoted(text));
    };
    u64 bits = 0;
    if (form == 'f') {  // exact bits, which no type may convert
      read(text.substr(2), bits, 16);
      return {.kind = Operand::kInteger, .value = bits ^ u64{negative} << 31};
    }
    if (form == 'd' || text.find('.') != text.npos) {
      double real = 0;
      form == 'd' ? read(text.substr(2), bits, 16) : read(text, real);
      return {.kind = Operand::kReal, .value = (bits | std::bit_cast<u64>(real)) ^ u64{negative} << 63};
    }
    if (text.ends_with('U')) text.remove_suffix(1);
    const int base = form == 'x' ? 16 : form == 'b' ? 2 : form ? 8 : 10;
    read(text.substr(base == 16 || base == 2 ? 2 : 0), bits, base);
    return {.kind = Operand::kInteger, .value = negative ? -bits : bits};
  }

  Variable attributes() {
    Variable variable;
    u64 alignment = 1;
    bool describes_pointee = false;
    while (tokens_.peek().starts_with('.')) {
      const std::string_view token = tokens_.next();
      if (const auto type = parse_type(token.substr(1))) {
        variable.type = *type;
      } else if (token == ".align") {
        const u64 value = integer();
        if (!describes_pointee) alignment = value;
      } else if (token == ".ptr") {
        describes_pointee = true;
      } else if (!describes_pointee) {
        reject("unknown attribute " + quoted(token));
      }
    }
    if (variable.type.bits == 0) reject("a declaration has no type");
    if (!std::has_single_bit(alignment) || alignment > 1024) reject("bad alignment");
    variable.size = variable.type.bytes();
    variable.alignment = std::max<u32>(alignment, variable.size);
    return variable;
  }

  Variable declarator(Variable variable) {
    variable.name = tokens_.next();
    while (tokens_.accept("[")) {
      const u64 count = tokens_.peek() == "]" ? 0 : integer();
      if (count > kMaxVariableBytes || count * variable.size > kMaxVariableBytes) reject("an array is too large");
      variable.size *= count;
      tokens_.expect("]");
    }
    return variable;
  }

  void module_variable(bool is_constant) {
    const Variable variable = declarator(attributes());
    std::vector<uint8_t> contents;
    if (tokens_.accept("=")) {
      while (tokens_.peek() != ";") {
        if (tokens_.accept("{") || tokens_.accept("}") || tokens_.accept(",")) continue;
        const bool wrapped = tokens_.accept("generic") && tokens_.accept("(");
        const auto named = module_.names.find(tokens_.peek());
        if (named != module_.names.end()) tokens_.next();
        u64 bits = named != module_.names.end() ? named->second.value : literal_bits(literal(), variable.type);
        if (wrapped) tokens_.expect(")");
        if (tokens_.accept("+")) bits += integer();
        for (u32 byte = 0; byte < variable.type.bytes(); ++byte) contents.push_back(bits >> 8 * byte);
      }
    }
    if (variable.size && contents.size() > variable.size) reject("too many values for " + quoted(variable.name));
    if (variable.size) contents.resize(variable.size);
    if (contents.empty()) reject(quoted(variable.name) + " has no size");
    module_.names[variable.name] =
        variable_at(is_constant ? Space::kConstant : Space::kGlobal, place_(contents, is_constant));
  }

  std::vector<Variable> formals() {
    std::vector<Variable> variables;
    if (!tokens_.accept("(")) return variables;
    while (!tokens_.accept(")")) {
      const bool is_register = tokens_.accept(".reg");
      if (!is_register) tokens_.expect(".param");
      variables.push_back(declarator(attributes()));
      variables.back().is_register = is_register;
      tokens_.accept(",");
    }
    return variables;
  }

  void function_header(bool is_entry) {
    Function function;
    function.results = formals();
    function.name = tokens_.next();
    function.parameters = formals();
    Kernel limits;
    while (tokens_.peek().starts_with('.')) {
      const std::string_view directive = tokens_.next();
      if (directive == ".maxntid" || directive == ".reqntid") {
        std::array<u32, 3> block{static_cast<u32>(integer()), 1, 1};
        for (int axis = 1; axis < 3 && tokens_.accept(","); ++axis) block[axis] = integer();
        limits.max_threads = std::min(1024u, block[0] * block[1] * block[2]);
        if (directive == ".reqntid") limits.required_block = block;
      } else if (directive == ".minnctapersm" || directive == ".maxnreg") {
        integer();
      } else if (directive == ".pragma") {
        while (tokens_.next() != ";") continue;
      } else if (directive != ".noreturn") {
        reject("unknown directive " + quoted(directive));
      }
    }
    if (tokens_.accept(";")) return;
    tokens_.expect("{");
    function.body = tokens_.position();
    tokens_.skip_group("{", "}");
    if (is_entry) {
      entries_.emplace_back(function, limits);
    } else {
      functions_[function.name] = function;
    }
  }

  Kernel decode_function(const Function& function, const Kernel& limits, bool is_entry) {
    kernel_ = limits;
    kernel_.name = function.name;
    kernel_.constants = {{kZero, 0}};
    constants_ = {{0, kZero}};
    placed_.clear();
    frame_ = {};
    local_end_ = 0;
    tokens_.seek(function.body);
    for (const Variable& variable : function.results) frame_.scopes[0].names[variable.name] = new_local(variable);
    for (const Variable& variable : function.parameters) {
      if (is_entry) kernel_.parameters.push_back({place_after(kernel_.parameter_bytes, variable), variable.size});
      frame_.scopes[0].names[variable.name] =
          is_entry ? variable_at(Space::kParameter, kParameterWindow + kernel_.parameters.back().offset)
                   : new_local(variable);
    }
    if (kernel_.parameter_bytes > kMaxParameterBytes) reject("the parameters take more than 32764 bytes");
    block();
    kernel_.code.push_back({.action = Action::kExit});
    kernel_.origins.push_back({"ret", tokens_.line(), false});
    mark_padding(kernel_);
    return std::move(kernel_);
  }

  Operand new_local(const Variable& variable) {
    if (variable.is_register) return {.index = kernel_.registers++};
    const u32 offset = place_after(local_end_, variable);
    if (local_end_ > 512 << 10) reject("more than 512 KiB of local memory");
    kernel_.local_bytes = std::max(kernel_.local_bytes, local_end_);
    return variable_at(Space::kLocal, kLocalWindow + offset);
  }

  Operand new_label() {
    kernel_.labels.push_back(0);
    kernel_.branch_tables.emplace_back();
    return {.kind = Operand::kLabel, .value = kernel_.labels.size() - 1};
  }

  // Keyed by the declaration's text, so that a function inlined twice has its shared variables once.
  Operand shared_variable(const Variable& variable) {
    if (variable.size == 0) return variable_at(Space::kShared, kDynamicSharedOffset);
    const auto [entry, is_new] = placed_.try_emplace(variable.name.data());
    if (is_new) {
      std::vector<Extent>& placed = kernel_.shared_variables;
      u32 end = kSharedGap + (placed.empty() ? 0 : placed.back().offset + placed.back().size);
      entry->second = placed.emplace_back(Extent{place_after(end, variable), variable.size}).offset;
      place_after(kernel_.shared_bytes, variable);
      if (kernel_.shared_bytes > kMaxStaticShared || end + kSharedGap > kDynamicSharedOffset) {
        reject("more than 48 KiB of static shared memory");
      }
    }
    return variable_at(Space::kShared, entry->second);
  }

  std::optional<Operand> find_in(Scope& scope, std::string_view name) {
    if (const auto found = scope.names.find(name); found != scope.names.end()) return found->second;
    if (const auto found = scope.shared.find(name); found != scope.shared.end()) return shared_variable(found->second);
    const size_t digits = name.find_last_not_of("0123456789") + 1;
    const auto range = scope.register_ranges.find(name.substr(0, digits));
    u64 number = ~u64{0};
    std::from_chars(name.data() + digits, name.data() + name.size(), number);
    if (range == scope.register_ranges.end() || number >= range->second) return {};
    return scope.names[name] = Operand{.index = kernel_.registers++};
  }

  Operand find(std::string_view name) {
    for (auto scope = frame_.scopes.rbegin(); scope != frame_.scopes.rend(); ++scope) {
      if (const auto found = find_in(*scope, name)) return *found;
    }
    if (const auto found = find_in(module_, name)) return *found;
    if (name == "_") return {.index = kSink};
    if (name == "WARP_SZ") return {.kind = Operand::kInteger, .value = kWarpSize};
    static constexpr std::string_view kSpecialNames[] = {
        "%tid.x",   "%tid.y",    "%tid.z",    "%ntid.x",   "%ntid.y", "%ntid.z", "%ctaid.x",          "%ctaid.y",
        "%ctaid.z", "%nctaid.x", "%nctaid.y", "%nctaid.z", "%laneid", "%warpid", "%dynamic_smem_size"};
    const auto* special = std::ranges::find(kSpecialNames, name);
    if (special == std::end(kSpecialNames)) reject("unknown name " + quoted(name));
    kernel_.specials.emplace_back(kernel_.registers, special - kSpecialNames);
    return frame_.scopes[0].names[name] = Operand{.index = kernel_.registers++};
  }

  Operand term() {
    const bool negated = tokens_.accept("!");
    const std::string_view token = tokens_.peek();
    if (token == "-" || (!token.empty() && token[0] >= '0' && token[0] <= '9')) return literal();
    Operand value = find(tokens_.next());
    value.negated = negated;
    return value;
  }

  std::vector<Operand> terms_until(std::string_view close) {
    std::vector<Operand> terms;
    while (!tokens_.accept(close)) {
      if (!terms.empty()) tokens_.expect(",");
      terms.push_back(term());
    }
    return terms;
  }

  Operand operand() {
    if (tokens_.accept("{")) return {.kind = Operand::kList, .elements = terms_until("}")};
    const bool is_address = tokens_.accept("[");
    Operand value = term();
    if (tokens_.accept("|")) return {.kind = Operand::kList, .elements = {value, term()}};
    if (is_address || value.kind == Operand::kVariable) {
      if (tokens_.accept("+") || tokens_.peek() == "-") value.value += integer();
    }
    if (is_address && value.kind == Operand::kInteger) value.kind = Operand::kRegister;
    if (is_address) tokens_.expect("]");
    return value;
  }

  // Decodes from after an opening brace to after its closing one.
  void block() {
    if (++depth_ > kMaxDepth) reject("recursion, or blocks nested too deeply");
    const size_t start = tokens_.position();
    const u32 outer_local_end = local_end_;
    frame_.scopes.emplace_back();
    for (std::string_view token; (token = tokens_.next()) != "}";) {
      if (token == "{") tokens_.skip_group("{", "}");
      if (token != "{" && tokens_.peek() == ":") frame_.scopes.back().names[token] = new_label();
    }
    tokens_.seek(start);
    while (!tokens_.accept("}")) statement();
    frame_.scopes.pop_back();
    local_end_ = outer_local_end;
    --depth_;
  }

  void declaration(std::string_view space) {
    const Variable common = attributes();
    Scope& scope = frame_.scopes.back();
    do {
      Variable variable = declarator(common);
      variable.is_register = space == ".reg";
      if (variable.is_register && tokens_.accept("<")) {
        scope.register_ranges[variable.name] = integer();
        tokens_.expect(">");
      } else if (space == ".shared") {
        scope.shared[variable.name] = variable;
      } else {
        scope.names[variable.name] = new_local(variable);
      }
    } while (tokens_.accept(","));
    tokens_.expect(";");
  }

  void statement() {
    const std::string_view token = tokens_.next();
    if (token == ";") return;
    if (token == "{") return block();
    if (token == ".loc") return tokens_.skip_line();
    if (token == ".reg" || token == ".local" || token == ".param" || token == ".shared") return declaration(token);
    if (token == ".pragma") {
      while (tokens_.next() != ";") continue;
    } else if (tokens_.accept(":")) {
      const u64 label = find(token).value;
      kernel_.labels[label] = kernel_.code.size();
      if (!tokens_.accept(".branchtargets")) return;
      for (const Operand& target : terms_until(";")) {
        if (target.kind != Operand::kLabel) reject("a branch target is not a label");
        kernel_.branch_tables[label].push_back(target.value);
      }
    } else {
      instruction(token);
    }
  }

  void instruction(std::string_view first) {
    Statement parsed{.opcode = first, .line = tokens_.line(), .guarded = first == "@"};
    if (parsed.guarded) {
      parsed.guard = term();
      parsed.opcode = tokens_.next();
    }
    if (parsed.opcode == "call" || parsed.opcode == "call.uni") return call(parsed);
    while (!tokens_.accept(";")) {
      if (!parsed.operands.empty()) tokens_.expect(",");
      parsed.operands.push_back(operand());
    }
    if (frame_.return_label && (parsed.opcode == "ret" || parsed.opcode == "ret.uni")) {
      return jump(parsed, *frame_.return_label);
    }
    decode_statement(parsed, kernel_, constants_);
  }

  // A branch that is counted under the opcode of `cause`.
  void jump(Statement cause, const Operand& label) {
    const std::string_view opcode = std::exchange(cause.opcode, "bra");
    cause.operands = {label};
    decode_statement(cause, kernel_, constants_);
    kernel_.origins.back().opcode = opcode;
  }

  void call(const Statement& site) {
    std::vector<Operand> results, arguments;
    if (tokens_.accept("(")) {
      results = terms_until(")");
      tokens_.expect(",");
    }
    const std::string_view name = tokens_.next();
    const auto found = functions_.find(name);
    if (found == functions_.end()) reject("call of " + quoted(name) + ", which the module does not define");
    if (tokens_.accept(",") && tokens_.accept("(")) arguments = terms_until(")");
    tokens_.expect(";");
    const Function& callee = found->second;
    if (results.size() != callee.results.size() || arguments.size() != callee.parameters.size()) {
      reject("wrong number of arguments for " + quoted(name));
    }
    const Operand entry = new_label(), end = new_label();
    jump(site, entry);
    jump({.opcode = site.opcode, .line = site.line}, end);
    kernel_.origins.back().counted = false;
    kernel_.labels[entry.value] = kernel_.code.size();

    Frame inner{.return_label = end};
    for (size_t i = 0; i < results.size(); ++i) inner.scopes[0].names[callee.results[i].name] = results[i];
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (callee.parameters[i].is_register) {  // by value
        const Operand copy = new_local(callee.parameters[i]);
        const char* opcode = callee.parameters[i].type.bits == 64 ? "mov.b64" : "mov.b32";
        decode_statement({.opcode = opcode, .line = site.line, .operands = {copy, arguments[i]}}, kernel_, constants_);
        kernel_.origins.back().counted = false;
        arguments[i] = copy;
      }
      inner.scopes[0].names[callee.parameters[i].name] = arguments[i];
    }
    const size_t resume = tokens_.position();
    std::swap(frame_, inner);
    tokens_.seek(callee.body);
    block();
    tokens_.seek(resume);
    std::swap(frame_, inner);
    kernel_.labels[end.value] = kernel_.code.size();
  }

  Tokens tokens_;
  const PlaceVariable& place_;
  Scope module_;
  std::map<std::string_view, Function> functions_;
  std::vector<std::pair<Function, Kernel>> entries_;

  Kernel kernel_;
  Frame frame_;
  std::map<u64, Register> constants_;
  std::map<const char*, u32> placed_;
  u32 local_end_ = 0;
  int depth_ = 0;
};

}  // namespace

std::vector<Kernel> parse_module(std::string_view text, const PlaceVariable& place) {
  return Parser(text, place).run();
}

}  // namespace sim
