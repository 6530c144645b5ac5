// The rules for `draw`. It runs in float64, whatever the dtype, and nothing runs again on Wide.
//
// A distribution's draws are a struct template over the lane type V, with
//   Family, parameter_count, a constructor    as in distributions/common/terms.h
//   draw(random)                              never NaN for valid parameters; it may overflow
//   within_support(x, bytes)                  optional, where rounding to the dtype could leave it
// Where a density has its sample, a draw has its position: the index of its parameter set, shifted
// left by `draw_bits`, plus its index in the set's row. No lane's result may depend on another's.
#pragma once

#include "families/common/evaluate.h"
#include "math/normal_tail.h"
#include "math/philox.h"
#include "math/stored.h"

namespace probserve::PS_ISA {

// A sampler gives up after this many rejections, which happens less than once in 10^30 draws.
constexpr int most_tries = 64;

// The random numbers of one draw, as many as it asks for.
template <class V>
class Random {
  using Bits = typename V::Bits;

 public:
  // 64 random bits.
  struct Number {
    Bits high, low;

    // In (0, 1]. It is as fine as 2^-64 near 0, which is where a tail needs it.
    PS_INLINE V uniform() const {
      return mul_add(word(high), 0x1p-32, (word(low) + 0.5) * 0x1p-64);
    }

    PS_INLINE V exponential() const { return 0 - log_of_parts(split(uniform())); }

    // By inversion, with the last bit for its sign.
    PS_INLINE V normal() const {
      const V size = near_normal_deviate(Number{high, low | 1}.exponential());
      return from_bits<V>(to_bits(size) ^ (low << 63));
    }
  };

  struct Pair {
    Number first, second;
  };

  PS_INLINE Random(V position, const RandomStream& stream) : seed_(stream.seed) {
    const Bits bits = to_bits(position + 0x1p52) - to_bits(V(0x1p52));
    set_ = bits >> stream.draw_bits;
    draw_ = bits - (set_ << stream.draw_bits) + stream.first;
  }

  // Each turn, below 1024, gives other numbers. A draw's own index takes the counter's low 54 bits.
  PS_INLINE Pair at(int turn) const {
    const UInt64 own = first_turn_ + turn;
    PhiloxBlock<Bits> counter = {{draw_, (draw_ >> 32) | (own << 22), set_, set_ >> 32}};
    PhiloxBlock<Bits> block = philox(counter, seed_);
    return {{block.words[0], block.words[1]}, {block.words[2], block.words[3]}};
  }

  // For a second use of a sampler.
  PS_INLINE Random from_turn(int turn) const {
    Random later = *this;
    later.first_turn_ += turn;
    return later;
  }

 private:
  UInt64 seed_, first_turn_ = 0;
  Bits set_, draw_;

  PS_INLINE static V word(Bits bits) {
    return from_bits<V>((bits & 0xffffffff) | to_bits(V(0x1p52))) - 0x1p52;
  }
};

struct Draws {};

template <class Formula, class = void>
constexpr bool guards_support = false;
template <class Formula>
constexpr bool guards_support<Formula, decltype(void(&Formula::within_support))> = true;

template <template <class> class Distribution, class V>
class DrawEvaluator {
 public:
  using Numbers = V;
  using Retry = void;
  static constexpr int parameter_count = Distribution<V>::parameter_count;

  // A missing parameter is replaced, so that no sampler keeps trying.
  template <class... Parameters>
  PS_INLINE explicit DrawEvaluator(Parameters... parameters)
      : formula_(select(parameters == parameters, parameters, 1)...),
        has_parameters_(((parameters == parameters) & ...)) {}

  // Infinity is in no support, so an overflow gives the dtype's largest number.
  template <bool WithGradients, UInt32 = ~0u>
  PS_INLINE Outcome<V, parameter_count> evaluate(V position, V, const Options& options) const {
    V x = formula_.draw(Random<V>(position, options.stream));
    if constexpr (guards_support<Distribution<V>>) {
      x = formula_.within_support(x, options.stored_bytes);
    }
    Outcome<V, parameter_count> outcome;
    outcome.value =
        select(has_parameters_, clamp(x, largest_stored(options.stored_bytes)), not_a_number());
    return outcome;
  }

 private:
  Distribution<V> formula_;
  Mask<V> has_parameters_;
};

}  // namespace probserve::PS_ISA
