// The payoff of a call option as it is often miswritten. The compiler must refuse it, and point to `maximum`.
#include <norn/ops.h>

norn::Value payoff(const norn::Value& price) { return mean(max(price - 100, 0.0)); }
