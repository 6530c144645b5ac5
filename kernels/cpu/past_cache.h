// Writing results that are too large to stay in the cache. An ordinary store first reads the memory
// that it is about to overwrite, and these do not.
#pragma once

#include "cpu/stream.h"

namespace probserve::PS_ISA {

template <class V>
PS_INLINE void store_past_cache(const Line& line, Int64 lane, V value) {
#if defined(__SSE2__)
  char* const to = line.address<V>(lane);
  if (reinterpret_cast<UInt64>(to) % sizeof(V) == 0) {
#if defined(__AVX512F__)
    return _mm512_stream_si512(reinterpret_cast<__m512i*>(to), __m512i(value.raw));
#elif defined(__AVX2__)
    return _mm256_stream_si256(reinterpret_cast<__m256i*>(to), __m256i(value.raw));
#else
    return _mm_stream_si128(reinterpret_cast<__m128i*>(to), __m128i(value.raw));
#endif
  }
#endif
  line.store(lane, value);
}

// Other threads may not see those stores until this.
PS_INLINE void finish_stores_past_cache() {
#if defined(__SSE2__)
  _mm_sfence();
#endif
}

}  // namespace probserve::PS_ISA
