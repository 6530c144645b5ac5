// Turning short rows into long lines and back, a square of vectors at a time.
#pragma once

#include "cpu/stream.h"

namespace probserve::PS_ISA {

// Rows whose elements are contiguous.
struct Rows {
  char* data;
  Int64 pitch;
};

// The lanes at these positions in a followed by b.
template <int... Positions, class Row>
PS_INLINE Row shuffle(Row a, Row b) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, Positions...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Positions...});
#endif
}

template <class T, int Side>
PS_INLINE void transpose_square(Rows to, Rows from) {
  using Row = Register<T, Side>;
  const auto row = [&](int i) PS_LAMBDA { return read<Row>(from.data + i * from.pitch); };
  const auto put = [&](int i, Row column) PS_LAMBDA { write(to.data + i * to.pitch, column); };
  const Row a = row(0), b = row(1);
  if constexpr (Side == 2) {
    put(0, shuffle<0, 2>(a, b));
    put(1, shuffle<1, 3>(a, b));
  } else {
    const Row c = row(2), d = row(3);
    const Row ac_front = shuffle<0, 1, 4, 5>(a, c), ac_back = shuffle<2, 3, 6, 7>(a, c);
    const Row bd_front = shuffle<0, 1, 4, 5>(b, d), bd_back = shuffle<2, 3, 6, 7>(b, d);
    put(0, shuffle<0, 4, 2, 6>(ac_front, bd_front));
    put(1, shuffle<1, 5, 3, 7>(ac_front, bd_front));
    put(2, shuffle<0, 4, 2, 6>(ac_back, bd_back));
    put(3, shuffle<1, 5, 3, 7>(ac_back, bd_back));
  }
}

// Between `count` rows of `length`, and `length` lines of `count`. Both are at least 2.
// The last squares step back to fit, and so move a few elements twice.
template <class T, bool IntoLines, int Side = (Vector<T>::width < 4 ? 2 : 4)>
void transpose(Rows lines, Rows rows, Int64 count, Int64 length) {
  if (smaller(count, length) < Side) return transpose<T, IntoLines, 2>(lines, rows, count, length);
  constexpr Int64 square_bytes = Side * Side * sizeof(T);
  for (Int64 next_row = 0; next_row < count; next_row += Side) {
    const Int64 row = smaller(next_row, count - Side);
    Int64 ahead = (row + count) * rows.pitch;  // the next tile's rows arrive while this one runs
    for (Int64 next_column = 0; next_column < length; next_column += Side, ahead += square_bytes) {
      for (Int64 i = 0; i < square_bytes; i += cache_line_bytes)
        prefetch_past(rows.data, ahead + i);
      const Int64 column = smaller(next_column, length - Side);
      const Rows in_rows = {rows.data + row * rows.pitch + column * sizeof(T), rows.pitch};
      const Rows in_lines = {lines.data + column * lines.pitch + row * sizeof(T), lines.pitch};
      transpose_square<T, Side>(IntoLines ? in_lines : in_rows, IntoLines ? in_rows : in_lines);
    }
  }
}

}  // namespace probserve::PS_ISA
