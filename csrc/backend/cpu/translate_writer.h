// LLVM's instruction builder, with the types, loops and branches of kernel IR.
#pragma once

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/MDBuilder.h>

#include "backend/cpu/compiler.h"

namespace norn::cpu {

class Writer : public llvm::IRBuilder<> {
 public:
  Writer(llvm::Function& function, const Processor& target)
      : IRBuilder(function.getContext()), processor(target), function_(function) {
    SetInsertPoint(new_block());
  }

  const Processor& processor;

  llvm::Type* type(DType dtype, int lanes) {
    llvm::Type* element = dtype == f32   ? getFloatTy()
                          : dtype == f64 ? getDoubleTy()
                                         : getIntNTy(dtype == boolean ? 1 : bit_width(dtype));
    return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
  }

  /// A place on the stack, which lasts for the whole function.
  llvm::Value* stack(llvm::Type* held) {
    llvm::IRBuilder<> entry(&function_.getEntryBlock(), function_.getEntryBlock().begin());
    llvm::AllocaInst* slot = entry.CreateAlloca(held);
    slot->setAlignment(llvm::Align(held->isVectorTy() ? processor.target.vector_bytes : 8));
    return slot;
  }

  /// A bool of kernel IR as i1 lanes.
  llvm::Value* predicate(llvm::Value* mask) {
    return mask->getType()->isVectorTy() ? CreateICmpSLT(mask, llvm::Constant::getNullValue(mask->getType())) : mask;
  }

  /// A mask as an integer with a bit for each lane.
  llvm::Value* bits_of(llvm::Value* mask) {
    llvm::Value* flags = predicate(mask);
    return CreateBitCast(flags, getIntNTy(flags->getType()->getPrimitiveSizeInBits()));
  }

  /// Kernel IR puts the usual case first. A branch with one side is for a rare one.
  void branch(llvm::Value* condition, const std::function<void()>& body, const std::function<void()>& otherwise = {}) {
    llvm::BasicBlock *first = new_block(), *second = new_block(), *after = otherwise ? new_block() : second;
    // These odds are not counts. They only have to be steep enough that LLVM moves the rare side out of the straight
    // path, and spills there.
    constexpr int kOddsAgainstSecondSide = 1000, kOddsAgainstLoneSide = 100;
    llvm::MDBuilder metadata(getContext());
    CreateCondBr(condition, first, second,
                 otherwise ? metadata.createBranchWeights(kOddsAgainstSecondSide, 1)
                           : metadata.createBranchWeights(1, kOddsAgainstLoneSide));
    SetInsertPoint(first);
    body();
    CreateBr(after);
    if (otherwise) {
      SetInsertPoint(second);
      otherwise();
      CreateBr(after);
    }
    SetInsertPoint(after);
  }

  void loop(llvm::Value* begin, llvm::Value* end, llvm::Value* step, const std::function<void(llvm::Value*)>& body) {
    llvm::BasicBlock *before = GetInsertBlock(), *head = new_block(), *after = new_block();
    CreateCondBr(CreateICmpSLT(begin, end), head, after);
    SetInsertPoint(head);
    llvm::PHINode* counter = CreatePHI(begin->getType(), 2);
    counter->addIncoming(begin, before);
    loop_ends_.push_back(after);
    body(counter);
    loop_ends_.pop_back();
    llvm::Value* next = CreateNSWAdd(counter, step);
    counter->addIncoming(next, GetInsertBlock());
    CreateCondBr(CreateICmpSLT(next, end), head, after);
    SetInsertPoint(after);
  }

  /// Of the innermost loop.
  void leave_if(llvm::Value* condition) {
    llvm::BasicBlock* rest = new_block();
    CreateCondBr(condition, loop_ends_.back(), rest);
    SetInsertPoint(rest);
  }

 private:
  llvm::BasicBlock* new_block() { return llvm::BasicBlock::Create(function_.getContext(), "", &function_); }

  llvm::Function& function_;
  std::vector<llvm::BasicBlock*> loop_ends_;
};

}  // namespace norn::cpu
