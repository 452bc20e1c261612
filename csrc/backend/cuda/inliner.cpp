// A value that has no name and one reader is written where it is read.
#include "backend/cuda/inliner.h"

#include <set>

namespace norn::cuda {
namespace {

using graph::Op;
using kernel::Block;
using kernel::Code;
using kernel::Function;
using kernel::Instruction;
using Space = kernel::Memory::Space;

class Inliner {
 public:
  explicit Inliner(const Function& function)
      : function_(function),
        readers_(function.instructions.size()),
        operations_(readers_.size()),
        inlined_(readers_.size()) {
    for (const Instruction& x : function.instructions) {
      for (int operand : x.operands) ++readers_[operand];
    }
    for (int result : function.results) ++readers_[result];
    visit(function.body);
  }

  const std::vector<bool>& inlined() const { return inlined_; }

 private:
  // A line with more is hard to read.
  static constexpr int kMostOperations = 5;

  /// The reader's text must have this operand once for each of the operand's lanes, and always evaluate it.
  bool can_take(const Instruction& reader, int position) const {
    if (function_.instructions[reader.operands[position]].lanes != reader.lanes) return false;
    // Arithmetic stays in its order, one operation for all lanes after another, in which the lanes overlap best.
    if (reader.lanes > 1 && reader.code != Code::store) return false;
    switch (reader.code) {
      case Code::arithmetic:
        return reader.op == Op::select ? position == 0 : reader.op != Op::minimum && reader.op != Op::maximum;
      case Code::store: return reader.operands.size() == 2 || function_.memories[reader.value].space == Space::global;
      case Code::load: return reader.operands.size() == 1 || function_.memories[reader.value].space == Space::global;
      case Code::call:
      case Code::extreme:
      case Code::popcount:
      case Code::leave:
      case Code::branch: return true;
      default: return false;
    }
  }

  bool needs_no_variable(int id) const {
    const Instruction& x = function_.instructions[id];
    // ptxas makes one instruction of a product's two halves, but only while they stand side by side.
    const bool is_half_of_product = x.op == Op::mul_high || (x.op == Op::mul && is_unsigned(x.dtype));
    return x.code == Code::arithmetic && !is_half_of_product && readers_[id] == 1 &&
           !function_.notes.instructions.contains(id);
  }

  void visit(const Block& block) {
    // Only within one block, so that nothing sinks into a loop.
    std::set<int> candidates;
    for (int id : block) {
      const Instruction& x = function_.instructions[id];
      operations_[id] = 1;
      for (int i = 0; i < x.operands.size(); ++i) {
        const int operand = x.operands[i];
        if (!candidates.contains(operand) || !can_take(x, i)) continue;
        if (operations_[id] + operations_[operand] > kMostOperations) continue;
        inlined_[operand] = true;
        operations_[id] += operations_[operand];
      }
      if (needs_no_variable(id)) candidates.insert(id);
      visit(x.body);
      visit(x.otherwise);
    }
  }

  const Function& function_;
  std::vector<int> readers_, operations_;
  std::vector<bool> inlined_;
};

}  // namespace

std::vector<bool> find_inlined(const Function& function) { return Inliner(function).inlined(); }

}  // namespace norn::cuda
