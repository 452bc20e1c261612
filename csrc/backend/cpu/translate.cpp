// Kernel IR to LLVM IR, instruction by instruction.
//
// A bool of many lanes is a vector of integers, all ones or all zeros, as wide as the values that were compared. LLVM
// would pack and unpack a vector of i1 that spans several registers.
#include "backend/cpu/translate.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/MDBuilder.h>
#include <llvm/IR/Module.h>

#include <bit>

#include "support/error.h"

namespace norn::cpu {
namespace {

using graph::Op;
using kernel::Code;
using kernel::Instruction;
using Space = kernel::Memory::Space;
using Value = llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

class Translator {
 public:
  Translator(const kernel::Function& source, const Processor& processor, llvm::Function& function)
      : source_(source),
        processor_(processor),
        function_(function),
        b_(new_block()),
        values_(source.instructions.size()) {}

  void run() {
    for (int id = 0; id < values_.size(); ++id) {
      if (source_.instructions[id].code <= Code::lane_list) values_[id] = leaf(source_.instructions[id]);
    }
    for (const kernel::Memory& memory : source_.memories) {
      if (memory.space == Space::global) {
        memories_.push_back(b_.CreateLoad(b_.getPtrTy(), parameter(memory.base)));
      } else if (memory.space == Space::scratch) {
        memories_.push_back(b_.CreateConstGEP1_64(b_.getInt8Ty(), function_.getArg(3), memory.base));
      } else {
        memories_.push_back(stack(type(memory.dtype, static_cast<int>(memory.size))));
      }
    }
    emit(source_.body);
    // Other threads may else see the end of the launch before the stores that went past the caches.
    if (streams_) b_.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent);
    b_.CreateRetVoid();
  }

 private:
  llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(function_.getContext(), "", &function_); }

  llvm::Type* type(DType dtype, int lanes) {
    llvm::Type* element = dtype == f32   ? b_.getFloatTy()
                          : dtype == f64 ? b_.getDoubleTy()
                                         : b_.getIntNTy(dtype == boolean ? 1 : bit_width(dtype));
    return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
  }

  Value* stack(llvm::Type* held) {
    llvm::IRBuilder<> entry(&function_.getEntryBlock(), function_.getEntryBlock().begin());
    llvm::AllocaInst* slot = entry.CreateAlloca(held);
    slot->setAlignment(llvm::Align(held->isVectorTy() ? processor_.target.vector_bytes : 8));
    return slot;
  }

  Value* parameter(std::uint64_t number) { return b_.CreateConstGEP1_64(b_.getInt64Ty(), function_.getArg(0), number); }

  Value* leaf(const Instruction& x) {
    llvm::Type* own = type(x.dtype, 1);
    llvm::Type* bits = b_.getIntNTy(own->getScalarSizeInBits());
    if (x.code == Code::constant) return b_.CreateBitCast(llvm::ConstantInt::get(bits, x.value), own);
    if (x.code == Code::special) return function_.getArg(1 + x.value);
    if (x.code == Code::parameter)
      return b_.CreateBitCast(b_.CreateTrunc(b_.CreateLoad(b_.getInt64Ty(), parameter(x.value)), bits), own);
    std::vector<llvm::Constant*> numbers;
    numbers.reserve(x.list.size());
    for (int number : x.list) numbers.push_back(llvm::ConstantInt::get(own, number));
    return llvm::ConstantVector::get(numbers);
  }

  Value* predicate(Value* mask) {
    return mask->getType()->isVectorTy() ? b_.CreateICmpSLT(mask, llvm::Constant::getNullValue(mask->getType())) : mask;
  }

  // Kernel IR puts the usual case first. A branch with one side is for a rare one.
  void branch(Value* condition, const std::function<void()>& body, const std::function<void()>& otherwise = {}) {
    llvm::BasicBlock *first = new_block(), *second = new_block(), *after = otherwise ? new_block() : second;
    b_.CreateCondBr(condition, first, second,
                    llvm::MDBuilder(b_.getContext()).createBranchWeights(otherwise ? 1000 : 1, otherwise ? 1 : 100));
    for (llvm::BasicBlock* side : {first, second}) {
      if (side == after) break;
      b_.SetInsertPoint(side);
      (side == first ? body : otherwise)();
      b_.CreateBr(after);
    }
    b_.SetInsertPoint(after);
  }

  void loop(Value* begin, Value* end, Value* step, const std::function<void(Value*)>& body) {
    llvm::BasicBlock *before = b_.GetInsertBlock(), *head = new_block(), *after = new_block();
    b_.CreateCondBr(b_.CreateICmpSLT(begin, end), head, after);
    b_.SetInsertPoint(head);
    llvm::PHINode* counter = b_.CreatePHI(begin->getType(), 2);
    counter->addIncoming(begin, before);
    body(counter);
    Value* next = b_.CreateNSWAdd(counter, step);
    counter->addIncoming(next, b_.GetInsertBlock());
    b_.CreateCondBr(b_.CreateICmpSLT(next, end), head, after);
    b_.SetInsertPoint(after);
  }

  void emit(const std::vector<int>& block) {
    for (int id : block) {
      const Instruction& x = source_.instructions[id];
      llvm::SmallVector<Value*, 4> in;
      for (int operand : x.operands) in.push_back(values_[operand]);
      if (x.code == Code::loop) {
        loop(in[0], in[1], in[2], [&](Value* counter) {
          values_[id] = counter;
          emit(x.body);
        });
      } else if (x.code == Code::branch) {
        branch(
            in[0], [&] { emit(x.body); }, x.otherwise.empty() ? std::function<void()>() : [&] { emit(x.otherwise); });
      } else {
        values_[id] = compute(x, in);
      }
    }
  }

  Value* compute(const Instruction& x, llvm::ArrayRef<Value*> in) {
    llvm::Type* own = type(x.dtype, x.lanes);
    switch (x.code) {
      case Code::broadcast:
        return b_.CreateVectorSplat(x.lanes, x.dtype == boolean ? b_.CreateSExt(in[0], b_.getInt32Ty()) : in[0]);
      case Code::arithmetic: return arithmetic(x, in);
      case Code::widen: return b_.CreateFPExt(b_.CreateBitCast(in[0], own->getWithNewType(b_.getHalfTy())), own);
      case Code::narrow: return b_.CreateBitCast(b_.CreateFPTrunc(in[0], own->getWithNewType(b_.getHalfTy())), own);
      case Code::popcount: return b_.CreateUnaryIntrinsic(Intrinsic::ctpop, in[0]);
      case Code::shuffle: return shuffle(x, in);
      case Code::split_lanes: return b_.CreateBitCast(in[0], own);
      case Code::any:
        // AVX-512 compares into mask registers, and tests them there.
        if (processor_.masked_bytes == 1) return b_.CreateOrReduce(predicate(in[0]));
        return b_.CreateIsNeg(b_.CreateOrReduce(in[0]));
      case Code::load: return access(x, in[0], nullptr, in.size() > 1 ? in[1] : nullptr);
      case Code::store: return access(x, in[0], in[1], in.size() > 2 ? in[2] : nullptr);
      case Code::stream: stream(address(x, in[0]), in[1]); return nullptr;
      case Code::prefetch:
        return b_.CreateIntrinsic(Intrinsic::prefetch, {b_.getPtrTy()},
                                  {address(x, in[0]), b_.getInt32(0), b_.getInt32(4 - x.list[0]), b_.getInt32(1)});
      default: fail(Error::Kind::internal, "internal error: a CPU kernel has an instruction for CUDA");
    }
  }

  Value* shuffle(const Instruction& x, llvm::ArrayRef<Value*> in) {
    ensure(in.size() <= 2, "a shuffle has more than two sources");
    const int first = source_.instructions[x.operands.front()].lanes;
    const int lanes = std::max(first, source_.instructions[x.operands.back()].lanes);
    const auto padded = [&](Value* source) {
      if (!source->getType()->isVectorTy()) return b_.CreateVectorSplat(lanes, source);
      std::vector<int> picks(lanes, llvm::PoisonMaskElem);
      const unsigned own = llvm::cast<llvm::FixedVectorType>(source->getType())->getNumElements();
      for (int lane = 0; lane < own; ++lane) picks[lane] = lane;
      return own == lanes ? source : b_.CreateShuffleVector(source, picks);
    };
    std::vector<int> picks = x.list;
    for (int& pick : picks) pick += pick < first ? 0 : lanes - first;
    if (x.lanes == 1) return b_.CreateExtractElement(padded(in[picks[0] / lanes]), picks[0] % lanes);
    Value* front = padded(in[0]);
    return in.size() == 1 ? b_.CreateShuffleVector(front, picks) : b_.CreateShuffleVector(front, padded(in[1]), picks);
  }

  Value* address(const Instruction& x, Value* offset) {
    return b_.CreateGEP(type(source_.memories[x.value].dtype, 1), memories_[x.value],
                        b_.CreateSExt(offset, b_.getInt64Ty()));
  }

  void stream(Value* at, Value* value) {
    streams_ = true;
    branch(
        b_.CreateIsNull(b_.CreateAnd(b_.CreatePtrToInt(at, b_.getInt64Ty()), kernel::kLineBytes - 1)),
        [&] {
          b_.CreateAlignedStore(value, at, llvm::Align(kernel::kLineBytes))
              ->setMetadata(llvm::LLVMContext::MD_nontemporal,
                            llvm::MDNode::get(b_.getContext(), llvm::ConstantAsMetadata::get(b_.getInt32(1))));
        },
        [&] { b_.CreateAlignedStore(value, at, llvm::Align(1)); });
  }

  // Loads when `value` is null.
  Value* access(const Instruction& x, Value* offset, Value* value, Value* mask) {
    llvm::Type *own = type(x.dtype, x.lanes), *element = type(x.dtype, 1);
    const llvm::Align align(byte_width(x.dtype));
    const bool scattered = offset->getType()->isVectorTy(), lane_mask = mask && mask->getType()->isVectorTy();
    if (!scattered && !mask) {
      if (value) return b_.CreateAlignedStore(value, address(x, offset), align);
      return b_.CreateAlignedLoad(own, address(x, offset), align);
    }
    if (!scattered && lane_mask && byte_width(x.dtype) >= processor_.masked_bytes) {
      if (value) return b_.CreateMaskedStore(value, address(x, offset), align, predicate(mask));
      return b_.CreateMaskedLoad(own, address(x, offset), align, predicate(mask), llvm::Constant::getNullValue(own));
    }

    const auto on_stack = [&](Value* held) {
      Value* slot = stack(held->getType());
      b_.CreateAlignedStore(held, slot, llvm::Align(8));
      return slot;
    };
    const auto lanes_of = [&](Value* vector, Value* slot, Value* first, int count) {
      llvm::Type* held = vector->getType()->getScalarType();
      return b_.CreateAlignedLoad(count == 1 ? held : llvm::FixedVectorType::get(held, count),
                                  b_.CreateGEP(held, slot, first), llvm::Align(1));
    };
    const auto under = [&](Value* condition, const std::function<void()>& body) {
      condition ? branch(condition, body, [] {}) : body();
    };
    Value* data = on_stack(value ? value : llvm::Constant::getNullValue(own));
    const auto move = [&](llvm::Type* moved, Value* memory, Value* slot) {
      b_.CreateAlignedStore(b_.CreateAlignedLoad(moved, value ? slot : memory, align), value ? memory : slot, align);
    };
    under(lane_mask ? nullptr : mask, [&] {
      if (!scattered && !lane_mask) return move(own, address(x, offset), data);
      // A loop over the lanes compiles far more quickly than a branch for each.
      Value *offsets = scattered ? on_stack(offset) : nullptr, *masks = lane_mask ? on_stack(mask) : nullptr;
      const int run = std::min(x.lanes, std::max(8, processor_.target.vector_bytes / 4));
      loop(b_.getInt64(0), b_.getInt64(x.lanes), b_.getInt64(run), [&](Value* first) {
        const auto place = [&](Value* lane) {
          return address(x, scattered ? lanes_of(offset, offsets, lane, 1)
                                      : b_.CreateAdd(b_.CreateSExt(offset, b_.getInt64Ty()), lane));
        };
        const auto each_lane = [&] {
          loop(first, b_.CreateAdd(first, b_.getInt64(run)), b_.getInt64(1), [&](Value* lane) {
            under(lane_mask ? b_.CreateIsNeg(lanes_of(mask, masks, lane, 1)) : nullptr,
                  [&] { move(element, place(lane), b_.CreateGEP(element, data, lane)); });
          });
        };
        // Behind reshapes and concatenations, a run of lanes is often all off, or all on and consecutive.
        Value* on = lane_mask ? predicate(lanes_of(mask, masks, first, run)) : nullptr;
        Value* regular = on;
        if (scattered) {
          Value* own_offsets = lanes_of(offset, offsets, first, run);
          Value* steps = b_.CreateSub(own_offsets, b_.CreateVectorSplat(run, lanes_of(offset, offsets, first, 1)));
          regular = b_.CreateICmpEQ(steps, b_.CreateStepVector(steps->getType()));
          if (on) regular = b_.CreateAnd(regular, on);
        }
        branch(
            b_.CreateAndReduce(regular),
            [&] { move(type(x.dtype, run), place(first), b_.CreateGEP(element, data, first)); },
            [&] { under(on ? b_.CreateOrReduce(on) : nullptr, each_lane); });
      });
    });
    return value ? nullptr : b_.CreateAlignedLoad(own, data, align);
  }

  Value* compare(Op op, DType dtype, Value* a, Value* b) {
    using P = llvm::CmpInst;
    constexpr P::Predicate kPredicates[3][4] = {{P::FCMP_OEQ, P::FCMP_UNE, P::FCMP_OLT, P::FCMP_OLE},
                                                {P::ICMP_EQ, P::ICMP_NE, P::ICMP_SLT, P::ICMP_SLE},
                                                {P::ICMP_EQ, P::ICMP_NE, P::ICMP_ULT, P::ICMP_ULE}};
    return b_.CreateCmp(kPredicates[is_float(dtype)    ? 0
                                    : is_signed(dtype) ? 1
                                                       : 2][static_cast<int>(op) - static_cast<int>(Op::eq)],
                        a, b);
  }

  Value* arithmetic(const Instruction& x, llvm::ArrayRef<Value*> in) {
    const DType source = source_.instructions[x.operands.back()].dtype;
    llvm::Type* own = type(x.dtype, x.lanes);
    const bool real = is_float(source), sign = is_signed(source);
    Value *a = in[x.op == Op::select ? 1 : 0], *b = in.back();
    if (source == boolean) b = b_.CreateSExtOrTrunc(b, a->getType());
    const auto intrinsic = [&](Intrinsic::ID id) { return b_.CreateIntrinsic(own, id, in); };
    switch (x.op) {
      case Op::add: return real ? b_.CreateFAdd(a, b) : b_.CreateAdd(a, b);
      case Op::sub: return real ? b_.CreateFSub(a, b) : b_.CreateSub(a, b);
      case Op::mul: return real ? b_.CreateFMul(a, b) : b_.CreateMul(a, b);
      case Op::neg: return real ? b_.CreateFNeg(a) : b_.CreateNeg(a);
      case Op::div: return real ? b_.CreateFDiv(a, b) : sign ? b_.CreateSDiv(a, b) : b_.CreateUDiv(a, b);
      case Op::rem: return sign ? b_.CreateSRem(a, b) : b_.CreateURem(a, b);
      case Op::minimum:
        return real ? b_.CreateSelect(b_.CreateFCmpOLT(a, b), a, b)
                    : intrinsic(sign ? Intrinsic::smin : Intrinsic::umin);
      case Op::maximum:
        return real ? b_.CreateSelect(b_.CreateFCmpOGT(a, b), a, b)
                    : intrinsic(sign ? Intrinsic::smax : Intrinsic::umax);
      case Op::abs: return intrinsic(Intrinsic::fabs);
      case Op::fma: return intrinsic(Intrinsic::fma);
      case Op::sqrt: return intrinsic(Intrinsic::sqrt);
      case Op::floor: return intrinsic(Intrinsic::floor);
      case Op::ceil: return intrinsic(Intrinsic::ceil);
      case Op::round: return intrinsic(Intrinsic::rint);
      case Op::trunc: return intrinsic(Intrinsic::trunc);
      case Op::bit_and: return b_.CreateAnd(a, b);
      case Op::bit_or: return b_.CreateOr(a, b);
      case Op::bit_xor: return b_.CreateXor(a, b);
      case Op::bit_not: return b_.CreateNot(a);
      case Op::shift_left: return b_.CreateShl(a, b);
      case Op::shift_right: return sign ? b_.CreateAShr(a, b) : b_.CreateLShr(a, b);
      case Op::mul_high: {
        llvm::Type* wide = own->getWithNewBitWidth(2 * bit_width(source));
        return b_.CreateTrunc(
            b_.CreateLShr(b_.CreateMul(b_.CreateZExt(a, wide), b_.CreateZExt(b, wide)), bit_width(source)), own);
      }
      case Op::eq:
      case Op::ne:
      case Op::lt:
      case Op::le: {
        Value* result = compare(x.op, source, a, b);
        return x.lanes == 1 ? result : b_.CreateSExt(result, type(signed_type(byte_width(source)), x.lanes));
      }
      case Op::select: return b_.CreateSelect(predicate(in[0]), a, b);
      case Op::cast: return b_.CreateCast(llvm::CastInst::getCastOpcode(a, sign, own, is_signed(x.dtype)), a, own);
      case Op::bitcast: return b_.CreateBitCast(a, own);
      default: fail(Error::Kind::internal, "internal error: no CPU instruction for {}", info(x.op).name);
    }
  }

  const kernel::Function& source_;
  const Processor& processor_;
  llvm::Function& function_;
  llvm::IRBuilder<> b_;
  std::vector<Value*> values_, memories_;
  bool streams_ = false;
};

}  // namespace

void translate(const kernel::Function& function, const std::string& name, const Processor& processor,
               llvm::Module& module) {
  llvm::IRBuilder<> types(module.getContext());
  auto* signature = llvm::FunctionType::get(
      types.getVoidTy(), {types.getPtrTy(), types.getInt64Ty(), types.getInt64Ty(), types.getPtrTy()}, false);
  llvm::Function* result = llvm::Function::Create(signature, llvm::Function::ExternalLinkage, name, module);
  result->setDoesNotThrow();
  result->addParamAttr(3, llvm::Attribute::NoAlias);
  result->addFnAttr("prefer-vector-width", std::to_string(8 * processor.target.vector_bytes));
  Translator(function, processor, *result).run();
}

}  // namespace norn::cpu
