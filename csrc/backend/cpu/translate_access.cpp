// An access is one instruction if its lanes are consecutive and the processor has its kind of mask. Any other goes
// through the stack, in a loop, which compiles far more quickly than a branch for each lane would.
#include "backend/cpu/translate_access.h"

namespace norn::cpu {
namespace {

using llvm::Value;

bool has_lanes(const Value* value) { return value && value->getType()->isVectorTy(); }
/// A tensor may lie at any address, as a weight that is mapped from a file does.
constexpr llvm::Align kAnyAddress;

Value* address(Writer& w, const Place& place, Value* offset) {
  return w.CreateGEP(w.type(place.dtype, 1), place.base, w.CreateSExt(offset, w.getInt64Ty()));
}

bool is_one_instruction(const Writer& w, const Place& place) {
  if (has_lanes(place.offset)) return false;
  return !place.mask || (has_lanes(place.mask) && byte_width(place.dtype) >= w.processor.masked_bytes);
}

/// A vector that is on the stack, so that a loop's counter can pick its lanes.
class Spilled {
 public:
  Spilled(Writer& w, Value* vector)
      : w_(w), element_(vector->getType()->getScalarType()), slot_(w.stack(vector->getType())) {
    w.CreateAlignedStore(vector, slot_, llvm::Align(8));
  }

  Value* address() const { return slot_; }
  Value* address_of(Value* lane) const { return w_.CreateGEP(element_, slot_, lane); }
  Value* lanes(Value* first, int count) const {
    llvm::Type* type = count == 1 ? element_ : llvm::FixedVectorType::get(element_, count);
    return w_.CreateAlignedLoad(type, address_of(first), kAnyAddress);
  }

 private:
  Writer& w_;
  llvm::Type* element_;
  Value* slot_;
};

/// Copies the lanes that are on between memory and `data`.
class Copier {
 public:
  enum class Direction : std::uint8_t { from_memory, to_memory };

  Copier(Writer& w, const Place& place, const Spilled& data, Direction direction)
      : w_(w), place_(place), data_(data), direction_(direction) {}

  void run() {
    only_if(has_lanes(place_.mask) ? nullptr : place_.mask, [&] {
      if (has_lanes(place_.offset) || has_lanes(place_.mask)) return copy_runs();
      copy(place_.lanes, address(w_, place_, place_.offset), data_.address());
    });
  }

 private:
  /// A null condition holds. Any other usually does.
  void only_if(Value* condition, const std::function<void()>& body) {
    condition ? w_.branch(condition, body, [] {}) : body();
  }

  void copy(int lanes, Value* in_memory, Value* in_data) {
    const bool stores = direction_ == Direction::to_memory;
    Value* moved = w_.CreateAlignedLoad(w_.type(place_.dtype, lanes), stores ? in_data : in_memory, kAnyAddress);
    w_.CreateAlignedStore(moved, stores ? in_memory : in_data, kAnyAddress);
  }

  void copy_from_lane(Value* first, int lanes) {
    Value* in_data = data_.address_of(first);
    Value* offset =
        offsets_ ? offsets_->lanes(first, 1) : w_.CreateAdd(w_.CreateSExt(place_.offset, w_.getInt64Ty()), first);
    copy(lanes, address(w_, place_, offset), in_data);
  }

  // Behind reshapes and concatenations, a run of lanes is often all off, or all on and consecutive.
  void copy_runs() {
    if (has_lanes(place_.offset)) offsets_.emplace(w_, place_.offset);
    if (has_lanes(place_.mask)) masks_.emplace(w_, place_.mask);
    // One register of 32-bit offsets. Testing a shorter run would cost as much as copying its lanes.
    constexpr int kShortestRun = 8;
    const int run = std::min(place_.lanes, std::max(kShortestRun, w_.processor.target.vector_bytes / byte_width(i32)));
    w_.loop(w_.getInt64(0), w_.getInt64(place_.lanes), w_.getInt64(run), [&](Value* first) {
      Value* on = masks_ ? w_.predicate(masks_->lanes(first, run)) : nullptr;
      const auto as_one_vector = [&] { copy_from_lane(first, run); };
      const auto lane_by_lane = [&] {
        only_if(on ? w_.CreateOrReduce(on) : nullptr, [&] { copy_each_lane(first, run); });
      };
      w_.branch(is_whole_and_consecutive(first, run, on), as_one_vector, lane_by_lane);
    });
  }

  Value* is_whole_and_consecutive(Value* first, int run, Value* on) {
    if (!offsets_) return w_.CreateAndReduce(on);
    Value* offsets = offsets_->lanes(first, run);
    Value* distances = w_.CreateSub(offsets, w_.CreateVectorSplat(run, offsets_->lanes(first, 1)));
    Value* in_order = w_.CreateICmpEQ(distances, w_.CreateStepVector(distances->getType()));
    return w_.CreateAndReduce(on ? w_.CreateAnd(in_order, on) : in_order);
  }

  void copy_each_lane(Value* first, int run) {
    w_.loop(first, w_.CreateAdd(first, w_.getInt64(run)), w_.getInt64(1), [&](Value* lane) {
      only_if(masks_ ? w_.CreateIsNeg(masks_->lanes(lane, 1)) : nullptr, [&] { copy_from_lane(lane, 1); });
    });
  }

  Writer& w_;
  const Place& place_;
  const Spilled& data_;
  const Direction direction_;
  /// Where each lane has its own.
  std::optional<Spilled> offsets_, masks_;
};

}  // namespace

Value* load(Writer& w, const Place& place) {
  llvm::Type* type = w.type(place.dtype, place.lanes);
  Value* zeros = llvm::Constant::getNullValue(type);
  if (is_one_instruction(w, place)) {
    if (!place.mask) return w.CreateAlignedLoad(type, address(w, place, place.offset), kAnyAddress);
    Value* on = w.predicate(place.mask);
    return w.CreateMaskedLoad(type, address(w, place, place.offset), kAnyAddress, on, zeros);
  }
  const Spilled data(w, zeros);
  Copier(w, place, data, Copier::Direction::from_memory).run();
  return w.CreateAlignedLoad(type, data.address(), kAnyAddress);
}

void store(Writer& w, const Place& place, Value* value) {
  if (!is_one_instruction(w, place)) return Copier(w, place, Spilled(w, value), Copier::Direction::to_memory).run();
  if (!place.mask) return void(w.CreateAlignedStore(value, address(w, place, place.offset), kAnyAddress));
  Value* on = w.predicate(place.mask);
  w.CreateMaskedStore(value, address(w, place, place.offset), kAnyAddress, on);
}

void stream(Writer& w, const Place& place, Value* value) {
  Value* at = address(w, place, place.offset);
  Value* starts_line = w.CreateIsNull(w.CreateAnd(w.CreatePtrToInt(at, w.getInt64Ty()), kernel::kLineBytes - 1));
  const auto past_caches = [&] {
    llvm::MDNode* is_set = llvm::MDNode::get(w.getContext(), llvm::ConstantAsMetadata::get(w.getInt32(1)));
    w.CreateAlignedStore(value, at, llvm::Align(kernel::kLineBytes))
        ->setMetadata(llvm::LLVMContext::MD_nontemporal, is_set);
  };
  w.branch(starts_line, past_caches, [&] { w.CreateAlignedStore(value, at, kAnyAddress); });
}

void prefetch(Writer& w, const Place& place, int cache_level) {
  // The intrinsic's locality counts down from 3, for the first level.
  constexpr int kForReading = 0, kOfData = 1;
  const int locality = 4 - cache_level;
  w.CreateIntrinsic(
      llvm::Intrinsic::prefetch, {w.getPtrTy()},
      {address(w, place, place.offset), w.getInt32(kForReading), w.getInt32(locality), w.getInt32(kOfData)});
}

}  // namespace norn::cpu
