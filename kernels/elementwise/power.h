// a^b. Floats are good to 1 ulp, with C's special cases. Integers are exact, and wrap.
#pragma once

#include "families/elementwise.h"
#include "math/exact_log.h"
#include "math/exp.h"

namespace probserve::PS_ISA {

template <class V>
struct Power {
  PS_INLINE static Mask<V> refuses(V b) { return b < 0; }

  PS_INLINE static V value(V a, V b) {
    if constexpr (is_float<V>) {
      return all(b == 2) ? a * a : backward(a, b, V(0)).value;
    } else {
      // Read without a sign, even a refused exponent ends the loop.
      using Bits = typename V::Bits;
      V result = 1;
      for (Bits rest = to_bits(b); has_set_bits(rest); rest = rest >> 1, a = a * a) {
        result = select(from_bits<V>(rest & 1) == 0, result, result * a);
      }
      return result;
    }
  }

  PS_INLINE static Backward<V> backward(V a, V b, V g) {
    const Scaled<V> base = split_any(abs(a));
    const Exact<V> logarithm = exact_log(base);
    // Any larger exponent gives the same, and could overflow the exact product.
    const V bounded = clamp(b, Limits<V>::moderate);
    const Exact<V> product = exact_product(bounded, logarithm.high);
    Scaled<V> power =
        scaled_exp(Exact<V>{product.high, mul_add(bounded, logarithm.low, product.low)});
    Scaled<V> derivative = {power.mantissa / base.mantissa,
                            power.exponent - base.exponent};  // a^(b-1)
    V log_a = logarithm.high;

    if (!PS_LIKELY(all((a > 0) & (a < infinity()) & (b == b)))) {
      const Mask<V> is_limit = (a == 0) | (abs(a) == infinity());
      const V log_limit = select(a == 0, -infinity(), infinity());
      const Mask<V> is_undefined = is_nan(a) | ((a < 0) & !is_limit & !is_whole(b));
      const auto mend = [&](Scaled<V> regular, V exponent, Mask<V> is_odd) PS_LAMBDA {
        const V limit = select(exponent == 0, 0, clamp(exponent * log_limit, 1e4));
        V mantissa = select(is_limit, select(is_nan(b), b, 1), regular.mantissa);
        mantissa = select(is_odd, copysign(mantissa, a), mantissa);
        mantissa = select(is_undefined, not_a_number(), mantissa);
        return Scaled<V>{mantissa, select(is_limit, limit, regular.exponent)};
      };
      const Mask<V> is_even = is_whole(b * 0.5);
      power = mend(power, b, is_whole(b) & !is_even);
      derivative = mend(derivative, b - 1, is_even & (b != 0));
      log_a = select(a >= 0, select(is_limit, log_limit, log_a), not_a_number());
    }

    const Factors<V> factored = factors(power);
    const Mask<V> is_one = (b == 0) | (a == 1);
    const V value = select(is_one, 1, select(b == 2, a * a, factored.product()));
    const V by_a = select(b == 0, 0, factors(derivative).product(b));
    const Mask<V> is_flat = ((a == 0) & (b >= 0)) | ((a == infinity()) & (b < 0));
    return {value, g * by_a, g * select(is_flat, 0, factored.product(log_a))};
  }

 private:
  PS_INLINE static bool has_set_bits(typename V::Bits x) {
    typename V::Bits::Scalar bits = 0;
    for (int i = 0; i < V::width; ++i) bits |= x[i];
    return bits != 0;
  }
};

}  // namespace probserve::PS_ISA
