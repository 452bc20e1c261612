// Exact arithmetic on dims, and requirements.
#include "frontend/ops/builder.h"
#include "frontend/ops/limits.h"
#include "symbolic/polynomial.h"
#include "symbolic/shorten.h"

namespace norn {
namespace ops {
namespace {

/// Null when both are constants.
std::shared_ptr<Builder> common_owner(const Dim& a, const Dim& b) {
  const auto owner = [](const Dim& dim) { return is_symbolic(dim) ? owner_of(Access::data(dim)->fusion) : nullptr; };
  const auto first = owner(a), second = owner(b);
  if (first && second && first != second) refuse("two dims belong to different fusions");
  return first ? first : second;
}

Dim combine(const Dim& a, const Dim& b, sym::Ratio (*operation)(const sym::Ratio&, const sym::Ratio&)) {
  const auto owner = common_owner(a, b);
  return make_dim(owner, operation(ratio_of(a), ratio_of(b)), is_quotient(a) || is_quotient(b));
}

}  // namespace

sym::Ratio ratio_of(const Dim& dim) { return Access::data(dim) ? Access::data(dim)->ratio : Access::constant(dim); }

bool is_quotient(const Dim& dim) { return Access::data(dim) && Access::data(dim)->quotient; }

bool is_symbolic(const Dim& dim) {
  const auto& data = Access::data(dim);
  return data && !(data->ratio.numerator().constant() && data->ratio.denominator().constant());
}

void check_complexity(const Expr& size) {
  if (sym::count_parts(size, kMaxDimParts) <= kMaxDimParts) return;
  const int limit = kMaxDimParts + kPartsForEachDim * static_cast<int>(sym::symbols_of(size).size());
  if (sym::count_parts(size, limit) <= limit) return;
  refuse("a dim expression has more than the limit of {} terms and factors, plus {} for each dim in it", kMaxDimParts,
         kPartsForEachDim);
}

Dim make_dim(std::weak_ptr<Builder> fusion, sym::Ratio ratio, bool quotient) {
  if (!quotient && ratio.numerator().constant()) return *ratio.numerator().constant();
  check_complexity(ratio.numerator());
  check_complexity(ratio.denominator());
  Dim result;
  Access::data(result) =
      std::make_shared<Access::DimData>(Access::DimData{std::move(fusion), std::move(ratio), quotient});
  return result;
}

void require(const Condition& condition, std::string_view origin, const Fusion* fusion) {
  constexpr const char* kSymbols[] = {"==", "!=", "<", "<=", ">", ">="};
  constexpr Relation kRelations[] = {Relation::eq, Relation::ne, Relation::lt,
                                     Relation::le, Relation::lt, Relation::le};
  const int relation = static_cast<int>(condition.relation);
  Scope scope("require", {condition.left, condition.right}, fusion);
  Builder& b = scope.builder();
  const std::string text =
      fmt::format("{} {} {}", to_string(condition.left), kSymbols[relation], to_string(condition.right));
  if (b.script.requirements.contains(text)) return;
  sym::Ratio left = ratio_of(condition.left), right = ratio_of(condition.right);
  if (condition.relation >= Condition::Relation::gt) std::swap(left, right);
  b.graph().dims.require(sym::compare(left, kRelations[relation], right), origin);
  std::optional<Statement> statement = Statement{.text = "require " + text};
  scope.finish(statement);
  if (scope.outermost()) b.script.requirements.insert(text);
}

}  // namespace ops

using namespace ops;

std::optional<std::int64_t> Dim::constant() const {
  if (!data_) return constant_;
  const auto whole = data_->ratio.integer();
  return whole ? whole->constant() : std::nullopt;
}

Dim operator+(const Dim& a, const Dim& b) { return combine(a, b, sym::operator+); }
Dim operator-(const Dim& a, const Dim& b) { return combine(a, b, sym::operator-); }
Dim operator-(const Dim& a) { return 0 - a; }
Dim operator*(const Dim& a, const Dim& b) { return combine(a, b, sym::operator*); }
Dim min(const Dim& a, const Dim& b) { return combine(a, b, sym::min); }
Dim max(const Dim& a, const Dim& b) { return combine(a, b, sym::max); }

Dim operator/(const Dim& a, const Dim& b) {
  const auto owner = common_owner(a, b);
  const sym::Ratio divisor = ratio_of(b);
  if (b.constant() == 0) refuse("a dim is divided by 0");
  if (!is_symbolic(b)) return make_dim(owner, ratio_of(a) / divisor, true);
  // A divisor keeps one sign for all calls, which keeps the quotient an expression that text can spell.
  const Expr sign = owner->proves(divisor.numerator(), Relation::le, 0) ? -1 : 1;
  const Expr magnitude = sign * divisor.numerator();
  Dim result = make_dim(owner, ratio_of(a) * sym::Ratio::over_positive(sign * divisor.denominator(), magnitude), true);
  if (!owner->proves(0, Relation::lt, magnitude)) require(sign == 1 ? b > 0 : b < 0, "a divisor of dims");
  return result;
}

Dim operator%(const Dim& a, const Dim& b) { return a - b * floor_div(a, b); }
Dim floor_div(const Dim& a, const Dim& b) { return floor(a / b); }
Dim floor(const Dim& a) { return make_dim(common_owner(a, a), sym::floor(ratio_of(a))); }
Dim ceil(const Dim& a) { return make_dim(common_owner(a, a), sym::ceil(ratio_of(a))); }

std::string to_string(const Dim& dim) {
  const auto owner = common_owner(dim, dim);
  const sym::Ratio ratio = ratio_of(dim);
  const std::string text = sym::to_string(ratio, [&](sym::Symbol symbol) { return owner->graph().dims.name(symbol); });
  if (!is_quotient(dim) || !ratio.integer()) return text;
  return text.find(' ') == std::string::npos ? text + " / 1" : "(" + text + ") / 1";
}

}  // namespace norn
