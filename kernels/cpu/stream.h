// Reading and writing a tile's streams.
#pragma once

#include "cpu/box.h"
#include "math/lanes.h"

namespace probserve::PS_ISA {

// The widest vector of T that this instruction set has.
template <class T>
using Vector = Lanes<T, instructions::register_bytes / sizeof(T)>;

// Two of them: what the distributions compute on.
template <class T>
using VectorPair = Lanes<T, paired_width<T>>;

// Pairs and the densities' quicker loops double the time to compile, so x86 without AVX2 has
// neither.
#if defined(__SSE2__) && !defined(__AVX2__)
constexpr bool is_old_x86 = true;
using HeavyVector = Vector<double>;
#else
constexpr bool is_old_x86 = false;
using HeavyVector = VectorPair<double>;
#endif

template <class T>
PS_INLINE T read(const char* address) {
  T value;
  __builtin_memcpy(static_cast<void*>(&value), address, sizeof value);
  return value;
}

template <class T>
PS_INLINE void write(char* address, T value) {
  __builtin_memcpy(address, &value, sizeof value);
}

template <class T>
PS_INLINE T smaller(T a, Like<T> b) {
  return a < b ? a : b;
}

template <class T>
PS_INLINE T larger(T a, Like<T> b) {
  return a < b ? b : a;
}

struct Position {
  Int64 line, lane;
};

constexpr int cache_line_bytes = 64;
constexpr Int64 near_future = 1024;  // in bytes

// The processor's own prefetching stops at each page. The address need not be valid.
PS_INLINE void prefetch_past(const char* address, Int64 distance = near_future) {
  __builtin_prefetch(reinterpret_cast<const char*>(reinterpret_cast<UInt64>(address) + distance));
}

// One line of a stream.
struct Line {
  char* data;
  Int64 lane_mask;

  Line() = default;
  PS_INLINE Line(const Stream& stream, Int64 line)
      : data(stream.data + line * stream.line_stride), lane_mask(stream.lane_mask) {}

  // Tells the compiler what the caller knows.
  PS_INLINE Line contiguous() const { return {{data, 0, -1}, 0}; }

  template <class V>
  PS_INLINE V load(Int64 lane) const {
    if constexpr (is_paired<V>) {  // in halves, since a stream may have only one register
      return V::of({load<HalfOf<V>>(lane).raw, load<HalfOf<V>>(lane + V::width / 2).raw});
    } else {
      return V::of(read<typename V::Raw>(address<V>(lane)));
    }
  }

  template <class V>
  PS_INLINE void store(Int64 lane, V value) const {
    if constexpr (is_paired<V>) {
      store(lane, low_half(value));
      store(lane + V::width / 2, high_half(value));
    } else {
      write(address<V>(lane), value.raw);
    }
  }

  template <class V>
  PS_INLINE char* address(Int64 lane) const {
    return data + (lane & lane_mask) * sizeof(typename V::Scalar);
  }
};

template <class V>
PS_INLINE void prefetch_vector(const Line& line, Int64 lane, Int64 distance = near_future) {
  PS_UNROLL
  for (UInt64 i = 0; i < sizeof(V); i += cache_line_bytes)
    prefetch_past(line.address<V>(lane) + i, distance);
}

template <class V>
PS_INLINE V load(const Stream& stream, Position at) {
  return Line(stream, at.line).load<V>(at.lane);
}

template <class V>
PS_INLINE void store(const Stream& stream, Position at, V value) {
  Line(stream, at.line).store(at.lane, value);
}

// Where the vector that covers lane `wanted` starts. A line's last vector steps back to end with
// the line, so it repeats a few lanes and no loop needs a tail.
template <class V>
PS_INLINE Int64 vector_start(Int64 wanted, Int64 length) {
  return smaller(wanted, larger(length - V::width, 0));
}

// Visits the start of each vector of `depth` lines, with the last stepping back likewise.
template <class V, class Visit>
PS_INLINE void for_each_vector(Int64 depth, Int64 length, Visit visit) {
  const Int64 last = vector_start<V>(length, length);
  for (Int64 line = 0; line < depth; ++line) {
#pragma GCC unroll 4
    for (Int64 lane = 0; lane < last; lane += V::width) visit(Position{line, lane});
    visit(Position{line, last});
  }
}

// Counts that vector's lanes, except those that are repeats or padding.
template <class V, class Outcome>
PS_INLINE void count_new(Counts& counts, const Outcome& outcome, Int64 wanted, Int64 length) {
  if (PS_LIKELY((outcome.outside_lanes | outcome.missing_lanes) == 0)) return;
  const UInt32 is_new = ((1ull << smaller(length - wanted, V::width)) - 1)
                        << (wanted - vector_start<V>(wanted, length));
  counts.outside_support += __builtin_popcount(outcome.outside_lanes & is_new);
  counts.missing += __builtin_popcount(outcome.missing_lanes & is_new);
}

}  // namespace probserve::PS_ISA
