// The stages around a kernel: gather and convert on the way in; convert, scatter or sum on the way
// out.
#pragma once

#include "cpu/half.h"
#include "math/exact.h"
#include "math/stored.h"

namespace probserve::PS_ISA {

// The part of an operand that one tile covers.
struct Window {
  char* data;
  Int64 line_stride, lane_stride;

  PS_INLINE char* at(Position position) const {
    return data + position.line * line_stride + position.lane * lane_stride;
  }
};

template <class T>
PS_INLINE void copy_strided(char* to, Int64 to_stride, const char* from, Int64 from_stride,
                            Int64 count) {
#pragma GCC unroll 4
  for (Int64 i = 0; i < count; ++i) write(to + i * to_stride, read<T>(from + i * from_stride));
}

// Repeats a short line's first element until the line fills a vector.
template <class T>
void pad(char* line, Int64 count, Int64 width) {
  copy_strided<T>(line + count * sizeof(T), sizeof(T), line, 0, width - count);
}

using Doubles = Vector<double>;

template <class T>
PS_INLINE Doubles read_doubles(const char* address) {
  return Doubles::of(
      __builtin_convertvector(read<Register<T, Doubles::width>>(address), Doubles::Raw));
}

// A vector of T, from as many of the narrower S.
template <class S, class T>
PS_INLINE Vector<T> read_widened(const char* address) {
  if constexpr (sizeof(S) == 4) {
    return read_doubles<S>(address);
  } else {
    Halves halves = {};
    __builtin_memcpy(&halves, address, Vector<T>::width * sizeof(S));
    const Floats floats = widen(halves);
    if constexpr (sizeof(T) == 4) {
      return floats;
    } else {
      return read_doubles<float>(reinterpret_cast<const char*>(&floats));
    }
  }
}

template <class S, class V>
PS_INLINE void write_narrowed(char* address, V x) {
  if constexpr (sizeof(S) == 2 && !is_single<V>) x = as_stored(x, 2);  // or it would round twice
  const auto singles = __builtin_convertvector(x.raw, Register<float, V::width>);
  if constexpr (sizeof(S) == 4) {
    write(address, singles);
  } else {
    Floats floats = 0;
    write(reinterpret_cast<char*>(&floats), singles);
    const Halves halves = narrow(floats);
    __builtin_memcpy(address, &halves, V::width * sizeof(S));
  }
}

// Moves lines between an operand that stores S and a buffer of the compute type T.
// `spare` has room for a line. Buffers have room for whole vectors.
template <class S, class T>
struct Stages {
  using V = Vector<T>;
  static constexpr bool is_narrower = sizeof(S) != sizeof(T);

  static void gather(char* line, const char* from, Int64 stride, Int64 count, char* spare) {
    if constexpr (is_narrower) {
      if (stride != sizeof(S) || count % V::width != 0) {
        copy_strided<S>(spare, sizeof(S), from, stride, count);
        from = spare;
      }
      for (Int64 i = 0; i < count; i += V::width) {
        write(line + i * sizeof(T), read_widened<S, T>(from + i * sizeof(S)).raw);
      }
    } else {
      copy_strided<T>(line, sizeof(T), from, stride, count);
    }
    if (count == 1) write(line, V(read<T>(line)).raw);
  }

  static void scatter(char* to, Int64 stride, const char* line, Int64 count, char* spare) {
    if constexpr (is_narrower) {
      const bool is_direct = stride == sizeof(S) && count % V::width == 0;
      char* const narrowed = is_direct ? to : spare;
      for (Int64 i = 0; i < count; i += V::width) {
        write_narrowed<S>(narrowed + i * sizeof(S),
                          V::of(read<typename V::Raw>(line + i * sizeof(T))));
      }
      if (is_direct) return;
      line = spare;
    }
    copy_strided<S>(to, stride, line, sizeof(S), count);
  }
};

// Fills whole vectors of a line with first, first + step, and so on.
inline void count_up(char* line, Int64 first, Int64 step, Int64 count) {
  Doubles numbers = 0;
  for (int lane = 0; lane < Doubles::width; ++lane) numbers.set(lane, first + lane * step);
  for (Int64 i = 0; i < count; i += Doubles::width) {
    write(line + i * sizeof(double), numbers.raw);
    numbers = numbers + double(step * Doubles::width);
  }
}

template <class T>
double sum_line(const char* line, Int64 count) {
  constexpr int ways = 8;  // independent sums: faster, and each stays short
  Doubles sums[ways] = {};
  Int64 i = 0;
  for (; i + ways * Doubles::width <= count; i += ways * Doubles::width) {
    PS_UNROLL
    for (int way = 0; way < ways; ++way) {
      sums[way] = sums[way] + read_doubles<T>(line + (i + way * Doubles::width) * sizeof(T));
    }
  }
  Doubles merged =
      ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
  for (; i + Doubles::width <= count; i += Doubles::width) {
    merged = merged + read_doubles<T>(line + i * sizeof(T));
  }
  double total = 0;
  for (int lane = 0; lane < Doubles::width; ++lane) total += merged[lane];
  for (; i < count; ++i) total += read<T>(line + i * sizeof(T));
  return total;
}

template <class V>
PS_INLINE void add_to_total(char* total, Int64 lost_offset, V term) {
  using Raw = typename V::Raw;
  const Exact<V> sum = exact_sum(V::of(read<Raw>(total)), term);
  write(total, sum.high.raw);
  if (lost_offset) write(total + lost_offset, read<Raw>(total + lost_offset) + sum.low.raw);
}

// Adds a tile of terms to their float64 totals.
template <class T>
void accumulate(Window totals, Int64 lost_offset, const Stream& terms, Int64 depth, Int64 length) {
  const auto line_at = [&](Int64 line) { return terms.data + line * terms.line_stride; };
  if (totals.lane_stride == 0) {
    for (Int64 line = 0; line < depth; ++line) {
      const Double sum = sum_line<T>(line_at(line), length);
      add_to_total(totals.data + line * totals.line_stride, lost_offset, sum);
    }
    return;
  }
  const Int64 lines_a_total = totals.line_stride == 0 ? depth : 1;
  for (Int64 first = 0; first < depth; first += lines_a_total) {
    for (Int64 i = 0; i < length; i += Doubles::width) {
      Doubles sum = 0;
      for (Int64 line = first; line < first + lines_a_total; ++line) {
        sum = sum + read_doubles<T>(line_at(line) + i * sizeof(T));
      }
      char* const total = totals.data + first * totals.line_stride + i * totals.lane_stride;
      if (totals.lane_stride == sizeof(double) && i + Doubles::width <= length) {
        add_to_total(total, lost_offset, sum);
        continue;
      }
      for (int lane = 0; lane < smaller(length - i, Doubles::width); ++lane) {
        add_to_total(total + lane * totals.lane_stride, lost_offset, Double(sum[lane]));
      }
    }
  }
}

// One line of a tile, of an operand that has one entry a group.
struct GroupedLine {
  const Operand& operand;
  Window entries, groups;
  Int64 line;

  // The engine has checked the index. The bound only keeps a mistake from becoming a wild pointer.
  PS_INLINE char* entry(Int64 lane) const {
    const UInt64 group = smaller(read<UInt64>(groups.at({line, lane})), operand.group_count - 1);
    return entries.at({line, lane}) + Int64(group) * operand.group_stride;
  }

  template <class S>
  void gather(char* to, Int64 count) const {
    for (Int64 lane = 0; lane < count; ++lane) write(to + lane * sizeof(S), read<S>(entry(lane)));
  }

  template <class T>
  void accumulate(const char* terms, Int64 count) const {
    for (Int64 lane = 0; lane < count; ++lane) {
      add_to_total(entry(lane), operand.lost_offset, Double(read<T>(terms + lane * sizeof(T))));
    }
  }
};

}  // namespace probserve::PS_ISA
