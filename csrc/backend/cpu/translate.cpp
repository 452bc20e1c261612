// Kernel IR to LLVM IR, instruction by instruction.
//
// A bool of many lanes is a vector of integers, all ones or all zeros, as wide as the values that were compared. LLVM
// would pack and unpack a vector of i1 that spans several registers.
#include "backend/cpu/translate.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include <bit>

#include "backend/cpu/translate_access.h"
#include "support/error.h"

namespace norn::cpu {
namespace {

using graph::Op;
using kernel::Code;
using kernel::Instruction;
using Space = kernel::Memory::Space;
using Value = llvm::Value;
namespace Intrinsic = llvm::Intrinsic;

constexpr int kLeastLanesOfDot = 4;

class Translator {
 public:
  Translator(const kernel::Function& source, const Processor& processor, llvm::Function& function)
      : source_(source),
        processor_(processor),
        function_(function),
        b_(function, processor),
        values_(source.instructions.size()) {}

  void run() {
    for (int id = 0; id < values_.size(); ++id) {
      if (is_leaf(source_.instructions[id].code)) values_[id] = leaf(source_.instructions[id]);
    }
    for (const kernel::Memory& memory : source_.memories) {
      if (memory.space == Space::global) {
        memories_.push_back(b_.CreateLoad(b_.getPtrTy(), parameter(memory.base)));
      } else if (memory.space == Space::scratch) {
        memories_.push_back(b_.CreateConstGEP1_64(b_.getInt8Ty(), function_.getArg(3), memory.base));
      } else {
        memories_.push_back(b_.stack(b_.type(memory.dtype, static_cast<int>(memory.size))));
      }
    }
    emit(source_.body);
    // Other threads may else see the end of the launch before the stores that went past the caches.
    if (streams_) b_.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent);
    b_.CreateRetVoid();
  }

 private:
  Value* parameter(std::uint64_t number) { return b_.CreateConstGEP1_64(b_.getInt64Ty(), function_.getArg(0), number); }

  Value* leaf(const Instruction& x) {
    llvm::Type* own = b_.type(x.dtype, 1);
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

  void emit(const std::vector<int>& block) {
    for (int id : block) {
      const Instruction& x = source_.instructions[id];
      llvm::SmallVector<Value*, 4> in;
      for (int operand : x.operands) in.push_back(values_[operand]);
      if (x.code == Code::loop) {
        b_.loop(in[0], in[1], in[2], [&](Value* counter) {
          values_[id] = counter;
          emit(x.body);
        });
      } else if (x.code == Code::leave) {
        b_.leave_if(in[0]);
      } else if (x.code == Code::branch) {
        b_.branch(
            in[0], [&] { emit(x.body); }, x.otherwise.empty() ? std::function<void()>() : [&] { emit(x.otherwise); });
      } else if (touches_memory(x.code)) {
        values_[id] = access(x, in);
      } else if (x.code != Code::comment) {
        values_[id] = compute(x, in);
      }
    }
  }

  Value* compute(const Instruction& x, llvm::ArrayRef<Value*> in) {
    llvm::Type* own = b_.type(x.dtype, x.lanes);
    switch (x.code) {
      case Code::broadcast:
        return b_.CreateVectorSplat(x.lanes, x.dtype == boolean ? b_.CreateSExt(in[0], b_.getInt32Ty()) : in[0]);
      case Code::arithmetic: return arithmetic(x, in);
      case Code::widen: return b_.CreateFPExt(b_.CreateBitCast(in[0], own->getWithNewType(b_.getHalfTy())), own);
      case Code::narrow: return b_.CreateBitCast(b_.CreateFPTrunc(in[0], own->getWithNewType(b_.getHalfTy())), own);
      case Code::popcount: return b_.CreateUnaryIntrinsic(Intrinsic::ctpop, in[0]);
      case Code::shuffle: return shuffle(x, in);
      case Code::dot: return dot(x, in);
      case Code::join_lanes:
      case Code::split_lanes: return b_.CreateBitCast(in[0], own);
      case Code::any:
        // AVX-512 compares into mask registers, and tests them there.
        if (processor_.masked_bytes == 1) return b_.CreateOrReduce(b_.predicate(in[0]));
        return b_.CreateIsNeg(b_.CreateOrReduce(in[0]));
      case Code::lane_bits: return b_.CreateZExt(b_.bits_of(in[0]), own);
      default: fail(Error::Kind::internal, "internal error: a CPU has no {}", name(x.code));
    }
  }

  /// Null for all but a load.
  Value* access(const Instruction& x, llvm::ArrayRef<Value*> in) {
    const bool writes = x.code == Code::store || x.code == Code::stream;
    const std::size_t unmasked = writes ? 2 : 1;
    const Place place{.base = memories_[x.value],
                      .dtype = x.dtype,
                      .lanes = x.lanes,
                      .offset = in[0],
                      .mask = in.size() > unmasked ? in.back() : nullptr};
    if (x.code == Code::load) return load(b_, place);
    if (x.code == Code::store) store(b_, place, in[1]);
    if (x.code == Code::stream) stream(b_, place, in[1]);
    if (x.code == Code::prefetch) prefetch(b_, place, x.list[0]);
    streams_ = streams_ || x.code == Code::stream;
    return nullptr;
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

  /// One instruction for each register.
  Value* dot(const Instruction& x, llvm::ArrayRef<Value*> in) {
    ensure(x.lanes >= kLeastLanesOfDot, "a CPU has no such dot product");
    const int lanes = std::min(x.lanes, processor_.target.vector_bytes / byte_width(i32));
    llvm::SmallVector<Value*> sums;
    for (int first = 0; first < x.lanes; first += lanes) {
      const auto part = [&](int operand) {
        return b_.CreateShuffleVector(in[operand], llvm::createSequentialMask(first, lanes, 0));
      };
      sums.push_back(dot_in_register(static_cast<kernel::Dot>(x.value), lanes, part(0), part(1), part(2)));
    }
    return sums.size() == 1 ? sums[0] : llvm::concatenateVectors(b_, sums);
  }

  Value* dot_in_register(kernel::Dot kind, int lanes, Value* sum, Value* a, Value* b) {
    // For registers of 128, 256 and 512 bits.
    constexpr Intrinsic::ID kOfBytes[] = {Intrinsic::x86_avx512_vpdpbusd_128, Intrinsic::x86_avx512_vpdpbusd_256,
                                          Intrinsic::x86_avx512_vpdpbusd_512};
    constexpr Intrinsic::ID kOfPairs[] = {Intrinsic::x86_sse2_pmadd_wd, Intrinsic::x86_avx2_pmadd_wd,
                                          Intrinsic::x86_avx512_pmaddw_d_512};
    const int size = std::countr_zero<unsigned>(lanes / kLeastLanesOfDot);
    const auto call = [&](Intrinsic::ID id, llvm::Type* terms, llvm::SmallVector<Value*> operands) {
      operands.append({b_.CreateBitCast(a, terms), b_.CreateBitCast(b, terms)});
      return b_.CreateIntrinsic(sum->getType(), id, operands);
    };
    llvm::Type* bytes = b_.type(i8, 4 * lanes);
    if (kind == kernel::Dot::i16_by_i16) return b_.CreateAdd(sum, call(kOfPairs[size], b_.type(i16, 2 * lanes), {}));
    if (kind == kernel::Dot::i8_by_i8) return call(Intrinsic::aarch64_neon_sdot, bytes, {sum});
    // LLVM takes its operands as words before release 22, and as bytes from then on.
    return call(kOfBytes[size], Intrinsic::getType(b_.getContext(), kOfBytes[size])->getParamType(1), {sum});
  }

  Value* compare(Op op, DType dtype, Value* a, Value* b) {
    using P = llvm::CmpInst;
    constexpr P::Predicate kPredicates[3][4] = {{P::FCMP_OEQ, P::FCMP_UNE, P::FCMP_OLT, P::FCMP_OLE},
                                                {P::ICMP_EQ, P::ICMP_NE, P::ICMP_SLT, P::ICMP_SLE},
                                                {P::ICMP_EQ, P::ICMP_NE, P::ICMP_ULT, P::ICMP_ULE}};
    const int kind_of_type = is_float(dtype) ? 0 : is_signed(dtype) ? 1 : 2;
    return b_.CreateCmp(kPredicates[kind_of_type][static_cast<int>(op) - static_cast<int>(Op::eq)], a, b);
  }

  /// 64-bit integers that f64 holds exactly, and that round to the same f32. Beyond f64's 53 bits, the lowest 11 are
  /// dropped, and the next one is set if any of them was.
  Value* rounded_to_odd(Value* x, bool sign) {
    const auto constant = [&](std::uint64_t bits) { return llvm::ConstantInt::get(x->getType(), bits); };
    constexpr std::uint64_t kExactUpTo = std::uint64_t{1} << 53, kDropped = (1 << 11) - 1;
    Value* const carried = b_.CreateAdd(b_.CreateAnd(x, constant(kDropped)), constant(kDropped));
    Value* const odd = b_.CreateAnd(b_.CreateOr(x, carried), constant(~kDropped));
    Value* const magnitude = sign ? b_.CreateBinaryIntrinsic(Intrinsic::abs, x, b_.getFalse()) : x;
    return b_.CreateSelect(b_.CreateICmpUGT(magnitude, constant(kExactUpTo)), odd, x);
  }

  Value* arithmetic(const Instruction& x, llvm::ArrayRef<Value*> in) {
    const DType source = source_.instructions[x.operands.back()].dtype;
    llvm::Type* own = b_.type(x.dtype, x.lanes);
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
        return x.lanes == 1 ? result : b_.CreateSExt(result, b_.type(signed_type(byte_width(source)), x.lanes));
      }
      case Op::select: return b_.CreateSelect(b_.predicate(in[0]), a, b);
      case Op::cast:
        if (processor_.casts_longs_through_doubles && x.dtype == f32 && (source == i64 || source == u64))
          a = rounded_to_odd(a, sign);
        return b_.CreateCast(llvm::CastInst::getCastOpcode(a, sign, own, is_signed(x.dtype)), a, own);
      case Op::bitcast: return b_.CreateBitCast(a, own);
      default: fail(Error::Kind::internal, "internal error: no CPU instruction for {}", info(x.op).name);
    }
  }

  const kernel::Function& source_;
  const Processor& processor_;
  llvm::Function& function_;
  Writer b_;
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
  result->addFnAttr("tune-cpu", processor.tuned_for);
  Translator(function, processor, *result).run();
}

}  // namespace norn::cpu
