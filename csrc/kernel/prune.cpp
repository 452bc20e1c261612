// Removes dead instructions.
#include <algorithm>

#include "kernel/code.h"

namespace norn::kernel {
namespace {

// Goes from the last instruction to the first, so that all of a value's readers are known when it is decided.
void drop_unneeded(Function& function, Block& block, std::vector<bool>& needed) {
  for (auto id = block.rbegin(); id != block.rend(); ++id) {
    Instruction& x = function.instructions[*id];
    drop_unneeded(function, x.otherwise, needed);
    drop_unneeded(function, x.body, needed);
    if (has_effect(x.code) || !x.body.empty() || !x.otherwise.empty()) needed[*id] = true;
    if (!needed[*id]) continue;
    for (int operand : x.operands) needed[operand] = true;
  }
  // A comment stays if anything is left between it and the next one.
  bool is_followed = false;
  for (auto id = block.rbegin(); id != block.rend(); ++id) {
    const bool is_comment = function.instructions[*id].code == Code::comment;
    if (is_comment) needed[*id] = is_followed;
    is_followed = !is_comment && (is_followed || needed[*id]);
  }
  std::erase_if(block, [&](int id) { return !needed[id]; });
}

void renumber(Function& function, const std::vector<bool>& needed) {
  std::vector<int> new_id(needed.size());
  std::vector<Instruction> kept;
  std::map<int, Notes::Note> notes;
  for (int id = 0; id < needed.size(); ++id) {
    if (!needed[id]) continue;
    new_id[id] = static_cast<int>(kept.size());
    kept.push_back(std::move(function.instructions[id]));
    if (auto note = function.notes.instructions.extract(id)) notes[new_id[id]] = std::move(note.mapped());
  }
  const auto update = [&](std::vector<int>& ids) {
    for (int& id : ids) id = new_id[id];
  };
  for (Instruction& x : kept) {
    update(x.operands);
    update(x.body);
    update(x.otherwise);
  }
  update(function.body);
  update(function.results);
  function.instructions = std::move(kept);
  function.notes.instructions = std::move(notes);
}

}  // namespace

void prune(Function& function) {
  std::vector<bool> needed(function.instructions.size());
  for (int id : function.results) needed[id] = true;
  drop_unneeded(function, function.body, needed);
  renumber(function, needed);
}

}  // namespace norn::kernel
