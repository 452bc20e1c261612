// Chooses the values that a row keeps.
#include "lower/row_cache.h"

#include <algorithm>

namespace norn::lower {
namespace {

using Kind = Element::Kind;

bool is_cast(const Context& context, int id) {
  return context.elements[id].kind == Kind::compute && context.node(id).op == graph::Op::cast;
}

/// Narrow values are reckoned as words, since a register holds no less. An index may have 64 bits.
int kept_bytes(const Context& context, int id) {
  return context.elements[id].is_symbol() ? 8 : std::max(4, byte_width(context.node(id).dtype));
}

}  // namespace

RowCache::RowCache(const Context& context, std::span<const Pass> passes,
                   const std::function<bool(const Element&)>& keeps_load) {
  const Elements& elements = context.elements;
  const auto is_worth_keeping = [&](int id) {
    // One cast is cheap, but the value that comes back from a half has been rounded as well.
    if (is_cast(context, id)) return is_cast(context, elements[id].operands[0]);
    return elements[id].kind == Kind::load ? keeps_load(elements[id]) : elements[id].kind != Kind::index;
  };
  std::vector<int> computed_in(elements.size(), -1);
  for (int pass = 0; pass < passes.size(); ++pass) {
    elements.walk(passes[pass].roots, [&](int id) {
      if (!(elements[id].varies & bit(kColumn))) return false;
      if (computed_in[id] < 0) computed_in[id] = pass;
      if (computed_in[id] == pass || !is_worth_keeping(id)) return true;
      const auto [entry, is_new] = entries_.try_emplace(id, Entry{computed_in[id]});
      if (is_new) bytes_ += kept_bytes(context, id);
      entry->second.restored_in.push_back(pass);
      return false;
    });
  }
}

std::string RowCache::names(const Context& context) const {
  std::string text;
  for (const auto& [id, entry] : entries_) text += (text.empty() ? "" : ", ") + context.name(id);
  return text.empty() ? "nothing" : text;
}

bool RowCache::restores(int pass, int element) const {
  return entries_.contains(element) && std::ranges::count(entries_.at(element).restored_in, pass) > 0;
}

void RowCache::place(Emitter& out, Memory::Space space, std::int64_t size) {
  for (auto& [id, entry] : entries_) entry.kept.emplace(out, id, space, size);
}

void RowCache::restore(int pass, Value offset, int lanes) const {
  for (const auto& [id, entry] : entries_) {
    if (restores(pass, id)) entry.kept->restore(offset, lanes);
  }
}

void RowCache::save(int pass, Value offset, int lanes) const {
  for (const auto& [id, entry] : entries_) {
    if (entry.saved_in == pass) entry.kept->save(offset, lanes);
  }
}

}  // namespace norn::lower
