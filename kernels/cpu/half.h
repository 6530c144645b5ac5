// float16 to float and back, a vector at a time, rounding to nearest even.
#pragma once

#include "cpu/stream.h"

namespace probserve::PS_ISA {

using Floats = Vector<float>;
using Halves = Register<UInt16, Floats::width>;

#if defined(__AVX512F__)

PS_INLINE Floats widen(Halves x) { return Floats::of(_mm512_maskz_cvtph_ps(0xffff, __m256i(x))); }
PS_INLINE Halves narrow(Floats x) { return Halves(_mm512_maskz_cvtps_ph(0xffff, x.raw, 0)); }

#elif defined(__AVX2__)

PS_INLINE Floats widen(Halves x) { return Floats::of(_mm256_cvtph_ps(__m128i(x))); }
PS_INLINE Halves narrow(Floats x) { return Halves(_mm256_cvtps_ph(x.raw, 0)); }

#elif defined(__aarch64__)

PS_INLINE Floats widen(Halves x) { return Floats::of(vcvt_f32_f16(float16x4_t(x))); }
PS_INLINE Halves narrow(Floats x) { return Halves(vcvt_f16_f32(x.raw)); }

#else

PS_INLINE Floats widen(Halves x) {
  using Bits = Floats::Bits;
  const Bits bits = Bits::of(__builtin_convertvector(x, Bits::Raw));
  const Bits moved = (bits & 0x7fff) << 13;
  const Floats normal = from_bits<Floats>(moved + ((127 - 15) << 23));
  const Floats subnormal = from_bits<Floats>(to_bits(normal) + (1 << 23)) - 0x1p-14f;
  const Floats special = from_bits<Floats>(moved | 0x7f800000);
  const Floats size =
      select(normal < 0x1p-14f, subnormal, select(normal < 0x1p16f, normal, special));
  return copysign(size, from_bits<Floats>(bits << 16));
}

PS_INLINE Halves narrow(Floats x) {
  using Bits = Floats::Bits;
  const auto as_lanes = [](Bits bits) { return from_bits<Floats>(bits); };
  const Floats size = abs(x);
  const Bits bits = to_bits(size);
  const Bits normal = (bits - ((127 - 15) << 23) + 0xfff + ((bits >> 13) & 1)) >> 13;
  // Next to 1/2, a float's last place is that of a subnormal half, so the addition rounds.
  const Bits subnormal = to_bits(size + 0.5f) - to_bits(Floats(0.5f));
  const Floats special = select(is_nan(size), as_lanes(0x7e00), as_lanes(0x7c00));
  const Floats finite = select(size < 0x1p-14f, as_lanes(subnormal), as_lanes(normal));
  const Bits result = to_bits(select(size < 0x1p16f, finite, special));
  return __builtin_convertvector((result | ((to_bits(x) >> 16) & 0x8000)).raw, Halves);
}

#endif

}  // namespace probserve::PS_ISA
