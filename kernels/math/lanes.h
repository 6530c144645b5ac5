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
  PS_INLINE friend bool any(Mask m) { return lane_bits(m) != 0; }
  PS_INLINE friend bool all(Mask m) { return lane_bits(m) == (1ull << V::width) - 1; }
};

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
    using Half = Lanes<typename V::Scalar, V::width / 2>;
    const auto of = [](auto chooses, auto a, auto b) PS_LAMBDA {
      return select(Mask<Half>{typename Mask<Half>::Raw(chooses)}, Half::of(a), Half::of(b)).raw;
    };
    return V::of(
        {of(mask.raw.low, yes.raw.low, no.raw.low), of(mask.raw.high, yes.raw.high, no.raw.high)});
  } else {
#if defined(PS_OPAQUE_MASKS)
    using Raw = typename Mask<V>::Raw;
    return V::of(typename V::Raw((mask.raw & Raw(yes.raw)) | (~mask.raw & Raw(no.raw))));
#else
    return V::of(mask.raw ? yes.raw : no.raw);
#endif
  }
}

template <class V>
PS_INLINE typename V::Bits to_bits(V x) {
  return V::Bits::of(bit_cast<typename V::Bits::Raw>(x.raw));
}

template <class V>
PS_INLINE V from_bits(typename V::Bits bits) {
  return V::of(bit_cast<typename V::Raw>(bits.raw));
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

// A coefficient times a factor, where a zero coefficient wins over infinity and NaN.
template <class V>
PS_INLINE V times(V coefficient, V factor) {
  return select(coefficient == 0, 0, coefficient * factor);
}

// Each keeps a NaN in x.
template <class V>
PS_INLINE V at_least(V x, Like<V> bound) {
  return select(x < bound, bound, x);
}

template <class V>
PS_INLINE V at_most(V x, Like<V> bound) {
  return select(x > bound, bound, x);
}

template <class V>
PS_INLINE V clamp(V x, Like<V> bound) {
  return at_least(at_most(x, bound), -bound);
}

// The nearest whole number to a small x: one below a quarter of `whole_from` in size.
template <class V>
PS_INLINE V round_small(V x) {
  const V shift = 1.5 * Limits<V>::whole_from;
  return (x + shift) - shift;
}

template <class V>
PS_INLINE V floor(V x) {
  const V shift = copysign(Limits<V>::whole_from, x);
  const V nearest = select(abs(x) < Limits<V>::whole_from, (x + shift) - shift, x);
  return select(nearest > x, nearest - 1, nearest);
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
  const V size = abs(x), shift = Limits<V>::whole_from;
  return (size >= shift) | ((size + shift) - shift == size);
}

}  // namespace probserve::PS_ISA
