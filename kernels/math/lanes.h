// Lanes<T, N>: N numbers computed on together. A scalar is a vector of width 1.
#pragma once

#include "math/instructions.h"
#if !defined(PS_GPU)
#include "math/paired.h"
#endif

// SSE2 cannot compare 64-bit integers, so GCC would test a mask's lanes one by one, and version 12
// crashes on combining masks. There, a mask is made plain bits that the compiler knows nothing of.
#if !defined(PS_GPU) && defined(__SSE2__) && !defined(__AVX2__)
#define PS_OPAQUE_MASKS
#endif

namespace probserve::PS_ISA {

// Whether V is two registers, as in paired.h.
template <class V, class = void>
constexpr bool is_paired = false;
template <class V>
constexpr bool is_paired<V, decltype(void(typename V::Raw{}.low))> = true;

template <class T, int N>
struct Lanes;

template <class V>
using HalfOf = Lanes<typename V::Scalar, V::width / 2>;

template <class V>
PS_INLINE HalfOf<V> low_half(V x) {
  return HalfOf<V>::of(x.raw.low);
}

template <class V>
PS_INLINE HalfOf<V> high_half(V x) {
  return HalfOf<V>::of(x.raw.high);
}

// The outcome of comparing two V, lane by lane.
template <class V>
struct Mask {
  // The plus makes a bool an int. AMD's compiler would keep a struct of one bool in memory.
  using Raw = decltype(+(typename V::Raw{} < typename V::Raw{}));
  Raw raw;

  PS_INLINE static Mask of(Raw compared) {
#if defined(PS_OPAQUE_MASKS)
    if constexpr (is_paired<V>) {
      asm("" : "+x"(compared.low), "+x"(compared.high));
    } else if constexpr (V::width > 1) {
      asm("" : "+x"(compared));
    }
#endif
    return {compared};
  }

  PS_INLINE friend Mask operator&(Mask a, Mask b) { return {Raw(a.raw & b.raw)}; }
  PS_INLINE friend Mask operator|(Mask a, Mask b) { return {Raw(a.raw | b.raw)}; }
  PS_INLINE friend Mask operator^(Mask a, Mask b) { return {Raw(a.raw ^ b.raw)}; }
  PS_INLINE friend Mask operator!(Mask a) {
    if constexpr (V::width == 1) {
      return {!a.raw};
    } else {
      return {~a.raw};
    }
  }

  // Bit i is lane i.
  PS_INLINE friend UInt32 lane_bits(Mask m) { return instructions::lane_bits(m.raw); }

  PS_INLINE friend bool any(Mask m) {
    if constexpr (is_paired<V>) {
      return any(low_half(m) | high_half(m));
    } else {
      return lane_bits(m) != 0;
    }
  }

  PS_INLINE friend bool all(Mask m) {
    if constexpr (is_paired<V>) {
      return all(low_half(m) & high_half(m));
    } else {
      return lane_bits(m) == (1ull << V::width) - 1;
    }
  }
};

template <class V>
PS_INLINE Mask<HalfOf<V>> low_half(Mask<V> m) {
  return {m.raw.low};
}

template <class V>
PS_INLINE Mask<HalfOf<V>> high_half(Mask<V> m) {
  return {m.raw.high};
}

template <class T, int N>
struct Lanes {
  using Scalar = T;
  using Raw = Register<T, N>;
  using Bits = Lanes<typename Element<T>::Bits, N>;
  using Flags = Mask<Lanes>;
  static constexpr int width = N;
  static constexpr bool is_wide = false;
  Raw raw;

  Lanes() = default;
  PS_INLINE Lanes(T value) : raw(value - Raw{}) {}  // subtracting keeps the sign of -0

  PS_INLINE static Lanes of(Raw raw) {
    Lanes lanes;
    lanes.raw = raw;
    return lanes;
  }

  PS_INLINE T operator[](int lane) const {
    if constexpr (N == 1) {
      return raw;
    } else {
      return raw[lane];
    }
  }

  PS_INLINE void set(int lane, T value) {
    if constexpr (N == 1) {
      raw = value;
    } else if constexpr (is_paired<Lanes>) {
      if (lane < N / 2) raw.low[lane] = value;
      if (lane >= N / 2) raw.high[lane - N / 2] = value;
    } else {
      raw[lane] = value;
    }
  }

  PS_INLINE friend Lanes operator+(Lanes a, Lanes b) { return of(Raw(Sum(a.raw) + Sum(b.raw))); }
  PS_INLINE friend Lanes operator-(Lanes a, Lanes b) { return of(Raw(Sum(a.raw) - Sum(b.raw))); }
  PS_INLINE friend Lanes operator*(Lanes a, Lanes b) { return of(Raw(Sum(a.raw) * Sum(b.raw))); }
  PS_INLINE friend Lanes operator/(Lanes a, Lanes b) { return of(Raw(a.raw / b.raw)); }
  PS_INLINE friend Lanes operator-(Lanes a) { return of(Raw(-Sum(a.raw))); }

  PS_INLINE friend Lanes operator&(Lanes a, Lanes b) { return of(Raw(a.raw & b.raw)); }
  PS_INLINE friend Lanes operator|(Lanes a, Lanes b) { return of(Raw(a.raw | b.raw)); }
  PS_INLINE friend Lanes operator^(Lanes a, Lanes b) { return of(Raw(a.raw ^ b.raw)); }
  PS_INLINE friend Lanes operator<<(Lanes a, int shift) { return of(Raw(a.raw << shift)); }
  PS_INLINE friend Lanes operator>>(Lanes a, int shift) { return of(Raw(a.raw >> shift)); }

  PS_INLINE friend Flags operator==(Lanes a, Lanes b) { return Flags::of(a.raw == b.raw); }
  PS_INLINE friend Flags operator!=(Lanes a, Lanes b) { return Flags::of(a.raw != b.raw); }
  PS_INLINE friend Flags operator<(Lanes a, Lanes b) { return Flags::of(a.raw < b.raw); }
  PS_INLINE friend Flags operator<=(Lanes a, Lanes b) { return Flags::of(a.raw <= b.raw); }
  PS_INLINE friend Flags operator>(Lanes a, Lanes b) { return Flags::of(a.raw > b.raw); }
  PS_INLINE friend Flags operator>=(Lanes a, Lanes b) { return Flags::of(a.raw >= b.raw); }

 private:
  using Sum = Register<typename Element<T>::Arithmetic, N>;
};

template <class V>
using Limits = Element<typename V::Scalar>;

template <class V>
constexpr bool is_float = Limits<V>::is_float;

template <class V>
constexpr bool is_single = sizeof(typename V::Scalar) == 4;

template <class V>
PS_INLINE V select(Mask<V> mask, Like<V> yes, Like<V> no) {
  if constexpr (V::width == 1) {
    return mask.raw ? yes : no;
  } else if constexpr (is_paired<V>) {
    return V::of({select(low_half(mask), low_half(yes), low_half(no)).raw,
                  select(high_half(mask), high_half(yes), high_half(no)).raw});
  } else {
#if defined(PS_OPAQUE_MASKS)
    using Raw = typename Mask<V>::Raw;
    return V::of(typename V::Raw((mask.raw & Raw(yes.raw)) | (~mask.raw & Raw(no.raw))));
#else
    return V::of(mask.raw ? yes.raw : no.raw);
#endif
  }
}

// The table's entry for each lane. Gather instructions are no quicker, and on some processors
// much slower.
template <class V, int... Lane>
PS_INLINE V look_up(const typename V::Scalar* table, typename V::Bits index) {
  if constexpr (is_paired<V>) {
    return V::of({look_up<HalfOf<V>>(table, low_half(index)).raw,
                  look_up<HalfOf<V>>(table, high_half(index)).raw});
  } else if constexpr (sizeof...(Lane) < V::width) {
    return look_up<V, Lane..., sizeof...(Lane)>(table, index);
  } else {
    return V::of(typename V::Raw{table[index[Lane]]...});
  }
}

template <class To, class From>
PS_INLINE To same_bits(From x) {
  if constexpr (is_paired<To>) {
    return To::of(
        {same_bits<HalfOf<To>>(low_half(x)).raw, same_bits<HalfOf<To>>(high_half(x)).raw});
  } else {
    return To::of(bit_cast<typename To::Raw>(x.raw));
  }
}

template <class V>
PS_INLINE typename V::Bits to_bits(V x) {
  return same_bits<typename V::Bits>(x);
}

template <class V>
PS_INLINE V from_bits(typename V::Bits bits) {
  return same_bits<V>(bits);
}

template <class V>
PS_INLINE V abs(V x) {
#if defined(PS_GPU)
  return instructions::abs(x.raw);  // which costs a card nothing
#else
  return from_bits<V>(to_bits(x) & (to_bits(V(-0.0)) - 1));
#endif
}

template <class V>
PS_INLINE V copysign(Like<V> magnitude, V sign) {
  return from_bits<V>(to_bits(abs(magnitude)) | (to_bits(sign) & to_bits(V(-0.0))));
}

template <class V>
PS_INLINE V sqrt(V x) {
  return V::of(instructions::sqrt(x.raw));
}

// a b + c, rounded once where the hardware can. The compilers are told never to fuse unasked.
template <class V>
PS_INLINE V mul_add(V a, Like<V> b, Like<V> c) {
  if constexpr (instructions::has_fma && !V::is_wide) {
    return V::of(instructions::fma(a.raw, b.raw, c.raw));
  } else {
    return a * b + c;
  }
}

// a / b for a b that is normal, with a normal inverse. On a card it may be 2 ulp off, and any other
// b may give NaN, infinity or 0.
template <class V>
PS_INLINE V quotient(Like<V> a, V b) {
  if constexpr (V::is_wide) {
    return a / b;
  } else {
    return V::of(instructions::quotient(a.raw, b.raw));
  }
}

// A coefficient times a factor, where a zero coefficient wins over infinity and NaN.
template <class V>
PS_INLINE V times(V coefficient, V factor) {
  return select(coefficient == 0, 0, coefficient * factor);
}

// Each keeps a NaN in x.
template <class V>
PS_INLINE V at_least(V x, Like<V> bound) {
  if constexpr (V::is_wide) {
    return select(x < bound, bound, x);
  } else {
    return V::of(instructions::max(bound.raw, x.raw));
  }
}

template <class V>
PS_INLINE V at_most(V x, Like<V> bound) {
  if constexpr (V::is_wide) {
    return select(x > bound, bound, x);
  } else {
    return V::of(instructions::min(bound.raw, x.raw));
  }
}

template <class V>
PS_INLINE V clamp(V x, Like<V> bound) {
  return at_least(at_most(x, bound), -bound);
}

// The nearest whole number to x factor, which must be below a quarter of `whole_from` in size.
template <class V>
PS_INLINE V round_small(V x, Like<V> factor = 1) {
  const V shift = 1.5 * Limits<V>::whole_from;
  return mul_add(x, factor, shift) - shift;
}

template <class V>
PS_INLINE V floor(V x) {
  if constexpr (instructions::has_floor) {
    return V::of(instructions::floor(x.raw));
  } else {
    const V shift = copysign(Limits<V>::whole_from, x);
    const V nearest = select(abs(x) < Limits<V>::whole_from, (x + shift) - shift, x);
    return select(nearest > x, nearest - 1, nearest);
  }
}

template <class V>
PS_INLINE Mask<V> is_nan(V x) {
  return x != x;
}

template <class V>
PS_INLINE Mask<V> is_finite(V x) {
  return abs(x) < infinity();
}

template <class V>
PS_INLINE Mask<V> is_positive_normal(V x) {
  return (x >= Limits<V>::smallest_normal) & (x < infinity());
}

// True for the infinities too.
template <class V>
PS_INLINE Mask<V> is_whole(V x) {
  if constexpr (instructions::has_floor) return floor(x) == x;
  const V size = abs(x), shift = Limits<V>::whole_from;
  return (size >= shift) | ((size + shift) - shift == size);
}

}  // namespace probserve::PS_ISA
