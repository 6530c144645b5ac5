// What a model applies besides the operators. Each gives its value, and fills in its partials.
#pragma once

#include "math/exp.h"
#include "math/log.h"

namespace probserve::PS_ISA::functions {

// The kernels' logarithms are NaN near the ends of the range, so the C library does those lanes.
template <class V>
PS_INLINE V mended(V result, V x, double (*function)(double)) {
  for (UInt32 lanes = lane_bits(is_nan(result) & !is_nan(x)); lanes; lanes &= lanes - 1) {
    result.set(__builtin_ctz(lanes), function(x[__builtin_ctz(lanes)]));
  }
  return result;
}

template <class V>
PS_INLINE V any_exp(V x) {
  return all(abs(x) < normal_exp_bound<V>) ? moderate_exp(x) : factored_exp(x).product();
}

template <class V>
PS_INLINE V any_log(V x) {
  return mended(log(x), x, [](double x) { return __builtin_log(x); });
}

template <class V>
PS_INLINE V any_expm1(V x) {
  return mended(expm1(x), x, [](double x) { return __builtin_expm1(x); });
}

template <class V>
PS_INLINE V sine(V x) {
  return mended(V(not_a_number()), x, [](double x) { return __builtin_sin(x); });
}

template <class V>
PS_INLINE V cosine(V x) {
  return mended(V(not_a_number()), x, [](double x) { return __builtin_cos(x); });
}

// clang-format off
#define PS_FUNCTION(Name, count)                \
  struct Name {                                 \
    static constexpr int input_count = count;   \
    template <class V>                          \
    PS_INLINE static V at(const V* x, V* by);   \
  };                                            \
  template <class V>                            \
  PS_INLINE V Name::at(const V* x, V* by)
// clang-format on

PS_FUNCTION(Exp, 1) { return *by = any_exp(*x); }
PS_FUNCTION(Expm1, 1) { return *by = any_exp(*x), any_expm1(*x); }
PS_FUNCTION(Log, 1) { return *by = 1 / *x, any_log(*x); }
PS_FUNCTION(Sqrt, 1) { return *by = 0.5 / sqrt(*x), sqrt(*x); }
PS_FUNCTION(Abs, 1) { return *by = select(*x == 0, 0, copysign(1, *x)), abs(*x); }
PS_FUNCTION(Sin, 1) { return *by = cosine(*x), sine(*x); }
PS_FUNCTION(Cos, 1) { return *by = -sine(*x), cosine(*x); }

PS_FUNCTION(Log1p, 1) {
  *by = 1 / (1 + *x);
  return mended(log1p(*x), *x, [](double x) { return __builtin_log1p(x); });
}

PS_FUNCTION(Sigmoid, 1) {
  const V odds = any_exp(-abs(*x)), larger = 1 / (1 + odds);
  *by = odds * larger * larger;
  return select(*x < 0, odds * larger, larger);
}

PS_FUNCTION(Tanh, 1) {
  const V ratio = any_exp(-2 * abs(*x)), inverse = 1 / (1 + ratio);
  *by = 4 * ratio * inverse * inverse;
  return copysign(any_expm1(-2 * abs(*x)) * inverse, *x);
}

// softplus(x) - max(x, 0), which ln(sigmoid(x)) and ln(sigmoid(-x)) share. 0 counts as positive.
PS_FUNCTION(SoftplusRest, 1) {
  const V odds = any_exp(-abs(*x));
  *by = select(*x < 0, odds, -odds) / (1 + odds);
  return log1p(odds);
}

// ln(1 - e^x)
PS_FUNCTION(LogComplement, 1) {
  const V power = any_exp(*x), rest = 0 - any_expm1(*x);
  *by = -power / rest;
  return mended(log1p(-power, rest).log, rest, [](double x) { return __builtin_log(x); });
}

PS_FUNCTION(Where, 3) {
  const Mask<V> holds = x[0] != 0;
  by[0] = 0, by[1] = select(holds, 1, V(0)), by[2] = 1 - by[1];
  return select(holds, x[1], x[2]);
}

// ln(x0 e^x1 + x2 e^x3). It is NaN if a factor is negative.
PS_FUNCTION(LogMixture, 4) {
  const V first = select(x[0] == 0, at_most(x[1], -infinity()), x[1]);
  const V second = select(x[2] == 0, at_most(x[3], -infinity()), x[3]);
  const Mask<V> is_first = first >= second;
  const V top = select(is_first, first, second);
  const V ratio = any_exp(select(first == second, 0, -abs(first - second)));
  const V larger = select(is_first, x[0], x[2]), smaller = select(is_first, x[2], x[0]) * ratio;
  const V total = select((x[0] < 0) | (x[2] < 0), not_a_number(), larger + smaller);
  const V logarithm = log1p((larger - 1) + smaller, total).log, inverse = 1 / total;
  const V value = top + mended(logarithm, total, [](double x) { return __builtin_log(x); });
  by[0] = select(is_first, 1, ratio) * inverse, by[1] = by[0] * x[0];
  by[2] = select(is_first, ratio, 1) * inverse, by[3] = by[2] * x[2];
  if (!PS_LIKELY(all((x[0] != 0) & (x[2] != 0)))) {
    by[0] = any_exp(x[1] - value), by[2] = any_exp(x[3] - value);
  }
  return value;
}

#undef PS_FUNCTION

// clang-format off
#define PS_FOR_EACH_FUNCTION(visit)                                                            \
  visit(Exp) visit(Expm1) visit(Log) visit(Sqrt) visit(Abs) visit(Sin) visit(Cos) visit(Log1p) \
  visit(Sigmoid) visit(Tanh) visit(SoftplusRest) visit(LogComplement) visit(Where) visit(LogMixture)
// clang-format on

}  // namespace probserve::PS_ISA::functions
