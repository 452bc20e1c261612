// Chooses a fusion's steps, their operands, its placements and its results.
#include <algorithm>

#include "fuzz/writer.h"

namespace norn::test {
namespace {

const Strings kLiterals{"0",   "1",    "2",    "3",   "-1",  "7",    "0.5", "-2.5",
                        "0.1", "1e-3", "-0.0", "inf", "nan", "true", "300"};

}  // namespace

Writer::Writer(std::uint64_t seed, int gpus, const std::function<void(const Case&)>& before_probe)
    : random_(seed, "graph"), draft_(seed, random_, before_probe) {
  if (gpus > 0 && Random(seed, "placed").percent(30)) places_ = {"cpu", "cpu", "cuda", "cuda:0"};
  if (gpus > 1 && !places_.empty()) places_.insert(places_.end(), 2, "cuda:1");
  usual_ = random_.percent(70) ? random_.pick({f32, f32, f32, f32, f16, bf16, f64}) : random_.pick(kTypes);
}

bool Writer::attempt_any() {
  // Each step with its chance in percent. They add up to 100.
  static constexpr std::pair<int, void (Writer::*)()> kSteps[] = {
      {5, &Writer::unary},     {5, &Writer::arithmetic},  {4, &Writer::binary},         {2, &Writer::bitwise},
      {3, &Writer::ternary},   {2, &Writer::conversion},  {2, &Writer::factory},        {4, &Writer::rearrange},
      {4, &Writer::resize},    {3, &Writer::gather},      {5, &Writer::reduce},         {4, &Writer::normalise},
      {3, &Writer::siblings},  {3, &Writer::layer},       {8, &Writer::draw},           {2, &Writer::boundary},
      {2, &Writer::custom},    {3, &Writer::pieces},      {1, &Writer::shift_register}, {1, &Writer::gather_chain},
      {1, &Writer::stencil},   {2, &Writer::spread_draw}, {3, &Writer::branches},       {4, &Writer::product},
      {2, &Writer::attention}, {1, &Writer::windows},     {1, &Writer::convolution},    {2, &Writer::scan},
      {3, &Writer::sort},      {1, &Writer::search},      {3, &Writer::scatter},        {5, &Writer::loop},
      {6, &Writer::gradient}};
  int lot = random_.below(100);
  return attempt(std::ranges::find_if(kSteps, [&](const auto& step) { return (lot -= step.first) < 0; })->second);
}

Case Writer::write(int more_steps) {
  if (random_.percent(90)) {
    input(usual_, draft_.base);
  } else {
    attempt(random_.percent(70) ? &Writer::draw : &Writer::factory);
  }
  const int steps = more_steps + (random_.percent(4) ? random_.between(8, 20) : random_.between(1, 4));
  for (int done = 0, tries = 0; (done < steps || draft_.values.empty()) && tries < 100 + 4 * more_steps; ++tries) {
    if (draft_.values.empty()) input(usual_, draft_.base);
    done += attempt_any();
    if (!places_.empty() && random_.percent(50)) attempt(&Writer::place);
  }
  while (random_.percent(15)) attempt(&Writer::update);
  choose_outputs();
  return draft_.trial;
}

bool Writer::attempt(void (Writer::*step)()) {
  const auto before = std::tuple(draft_, keys_, updated_);
  try {
    (this->*step)();
    return true;
  } catch (const Draft::Refused&) {
    std::tie(draft_, keys_, updated_) = before;
    return false;
  }
}

// Operands.

DType Writer::some_type() { return random_.percent(75) ? usual_ : random_.pick(kTypes); }

DType Writer::float_type() {
  if (is_float(usual_) && random_.percent(60)) return usual_;
  return random_.percent(15) ? random_.pick(kEightBitFloatTypes) : random_.pick(kFloatTypes);
}

std::string Writer::number(int low, int high) { return std::to_string(random_.between(low, high)); }

std::string Writer::truth() { return random_.pick({"true", "false"}); }

std::string Writer::some_size() {
  return draft_.base.empty() || random_.percent(60) ? number(1, 4) : random_.pick(draft_.base);
}

Term Writer::input(DType dtype, const Shape& shape, std::string_view stem) {
  const Term term{draft_.fresh(stem), dtype, shape};
  const std::string place = !places_.empty() && random_.percent(30) ? " on \"" + random_.pick(places_) + '"' : "";
  draft_.add(fmt::format("input {}: {}{}{}", term.text, to_string(dtype), list(shape), place));
  if (stem == "x") draft_.values.push_back(term);
  return term;
}

std::string Writer::scalar(DType dtype, std::string_view stem) {
  std::string name = draft_.fresh(stem);
  draft_.add(fmt::format("scalar {}: {}", name, to_string(dtype)));
  return name;
}

Term Writer::recent(int least_rank) {
  const Term term = random_.percent(60) ? draft_.values.back() : random_.pick(draft_.values);
  if (term.rank() < least_rank) throw Draft::Refused{};
  return term;
}

Shape Writer::narrowed(Shape shape) {
  if (random_.percent(55)) return shape;
  shape.erase(shape.begin(), shape.begin() + random_.below(shape.size() + 1));
  for (std::string& size : shape) size = random_.percent(30) ? "1" : size;
  return shape;
}

Term Writer::partner(const Shape& shape, bool may_widen) {
  std::vector<Term> known;
  for (const Term& term : draft_.values) {
    if (fits(term.shape, shape) || (may_widen && fits(shape, term.shape))) known.push_back(term);
  }
  if (random_.below(known.size() + 1) > 0 && random_.percent(75)) return random_.pick(known);
  const DType dtype = some_type();
  return input(dtype, narrowed(shape));
}

std::string Writer::operand(const Shape& shape, bool may_widen) {
  if (random_.percent(80)) return partner(shape, may_widen).text;
  if (random_.percent(25)) return scalar(random_.percent(50) ? f64 : random_.pick(kTypes));
  return random_.percent(15) ? "(" + some_size() + ")" : random_.pick(kLiterals);
}

std::string Writer::as(const Term& term, DType dtype) {
  return term.dtype == dtype ? term.text : call("cast", {term.text, to_string(dtype)});
}

std::string Writer::as_integer(const Term& term) {
  return as(term, is_integer(term.dtype) ? term.dtype : random_.pick(kIntegerTypes));
}

std::string Writer::axis_of(const Term& term) { return number(-term.rank(), term.rank() - 1); }

std::string Writer::axes_of(const Term& term) {
  if (term.rank() > 0 && random_.percent(35)) return "-1";
  const bool leading = random_.percent(35);
  std::vector<int> axes;
  for (const int axis : random_.permutation(term.rank())) {
    if (leading ? axis == 0 || axis + 1 < term.rank() : axes.empty() || random_.percent(45)) axes.push_back(axis);
  }
  return list(axes);
}

// Segments, placement and results.

void Writer::boundary() { draft_.define(call("segment_boundary", {recent().text})); }

void Writer::custom() {
  Strings operands{recent().text};
  if (random_.percent(40)) operands.push_back(recent().text);
  draft_.define(call("reverse_each", operands), static_cast<int>(operands.size()));
}

void Writer::place() {
  const bool moves = random_.percent(30);
  const std::string where = moves && random_.percent(20) ? "cpu/pinned" : random_.pick(places_);
  draft_.define(call(moves ? "device_copy" : "on_device", {recent().text, '"' + where + '"'}));
}

void Writer::update() {
  const Term target = random_.pick(draft_.values);
  if (target.text[0] != 'x' || updated_.contains(target.text)) throw Draft::Refused{};
  Term value = fits(draft_.values.back().shape, target.shape) ? draft_.values.back() : partner(target.shape);
  if (target.rank() > 0 && random_.percent(25)) value = draft_.define(call("flip", {target.text, axis_of(target)}));
  if (random_.percent(40)) value = draft_.define(call("add", {target.text, value.text}));
  update_with(target, value);
}

void Writer::update_with(const Term& target, const Term& value) {
  updated_.insert(target.text);
  draft_.add(fmt::format("update {} = {}", target.text, as(value, target.dtype)));
  draft_.probe({});
}

void Writer::choose_outputs() {
  std::map<std::string, int> mentions;
  for (const std::string& line : draft_.trial.lines) {
    for (const std::string& word : words_of(line)) ++mentions[word];
  }
  bool has_result = !updated_.empty();
  for (const Term& term : draft_.values) {
    const bool is_last = &term == &draft_.values.back();
    const int likelihood = is_last && !has_result ? 100 : term.text[0] == 'x' ? 1 : mentions[term.text] == 1 ? 93 : 12;
    if (!random_.percent(likelihood) || updated_.contains(term.text)) continue;
    draft_.add("output " + term.text);
    has_result = true;
  }
}

Case generate(std::uint64_t seed, int gpus, int more_steps, const std::function<void(const Case&)>& before_probe) {
  try {
    return Writer(seed, gpus, before_probe).write(more_steps);
  } catch (const Draft::Broken& broken) {
    return broken.trial;
  }
}

}  // namespace norn::test
