// A long line of counts under one parameter set holds few distinct values. The kernel then runs
// once on each of those, and the line's results are looked up.
#pragma once

#include "cpu/stream.h"

namespace probserve::PS_ISA {

inline bool suits_a_table(const Tile& tile) {
  constexpr Int64 shortest_line = 64;
  bool varies_by_lane = false;
  for (int slot = first_input + 1; slot <= weight_slot; ++slot) {
    varies_by_lane |= tile.streams[slot].lane_mask != 0;
  }
  return !varies_by_lane && tile.streams[first_input].lane_mask && tile.length >= shortest_line;
}

// Narrows `tile` to each of its lines in turn.
template <class Visit>
PS_INLINE void for_each_line(Tile& tile, Visit visit) {
  const Int64 depth = tile.depth;
  tile.depth = 1;
  for (Int64 i = 0; i < depth; ++i) {
    visit();
    for (Stream& stream : tile.streams) stream.data += stream.line_stride;
  }
}

template <class T>
class CountTable {
 public:
  static Counts run(TileFunction compute, Tile line) {
    CountTable table;
    Counts counts = {};
    for_each_line(line, [&] {
      if (!table.index(line)) return counts += compute(line);
      const Counts of_table = table.fill(compute, line);
      if (of_table.outside_support) return counts += compute(line);  // as past `trials`
      counts.missing += of_table.missing * table.nan_count_;
      table.look_up(line);
    });
    return counts;
  }

 private:
  using V = Vector<T>;
  using Positions = Register<Int32, V::width>;
  static constexpr Int64 longest_line = tile_bytes / sizeof(T);
  static constexpr Int64 samples_an_entry = 2;  // with fewer, the table saves too little
  static constexpr Int64 most_entries = longest_line / samples_an_entry;

  T lowest_;
  Int64 size_, nan_count_;  // if any sample is NaN, so is the last entry
  Int32 positions_[longest_line];
  T samples_[most_entries], results_[group_slot - value_slot][most_entries];

  // False unless the line is all counts or NaN, and the counts are near enough to one another.
  bool index(const Tile& line) {
    const Line samples(line.streams[first_input], 0);
    V least = infinity(), most = 0;
    Mask<V> is_whole_so_far = least == least;
    for (Int64 lane = 0; lane < line.length; lane += V::width) {
      const V x = samples.load<V>(vector_start<V>(lane, line.length));
      least = select(x < least, x, least);
      most = select(x > most, x, most);
      is_whole_so_far = is_whole_so_far & (round_small(x) == x);
    }
    if (!all((least >= 0) & (most < 0.25 * Limits<V>::whole_from))) return false;
    nan_count_ = 0;
    if (!all(is_whole_so_far) && !count_nans(samples, line.length)) return false;

    T highest = 0;
    for (int i = 0; i < V::width; ++i) highest = larger(highest, most[i]);
    lowest_ = highest;
    for (int i = 0; i < V::width; ++i) lowest_ = smaller(lowest_, least[i]);
    size_ = Int64(highest - lowest_) + 1 + (nan_count_ > 0);
    if (size_ * samples_an_entry > line.length) return false;

    const V lowest = lowest_, last = size_ - 1;
    for (Int64 wanted = 0; wanted < line.length; wanted += V::width) {
      const Int64 lane = vector_start<V>(wanted, line.length);
      const V offset = samples.load<V>(lane) - lowest;
      write(reinterpret_cast<char*>(positions_ + lane),
            __builtin_convertvector(select(offset < last, offset, last).raw, Positions));
    }
    return true;
  }

  // False if a sample is a fraction.
  bool count_nans(const Line& samples, Int64 length) {
    for (Int64 wanted = 0; wanted < length; wanted += V::width) {
      const Int64 lane = vector_start<V>(wanted, length);
      const V x = samples.load<V>(lane);
      if (!all(is_whole(x) | is_nan(x))) return false;
      nan_count_ += __builtin_popcount(lane_bits(is_nan(x)) >> (wanted - lane));
    }
    return true;
  }

  Counts fill(TileFunction compute, Tile table) {
    table.length = larger(size_, VectorPair<T>::width);  // no kernel's vector has more lanes
    for (Int64 i = 0; i < table.length; ++i) samples_[i] = lowest_ + (i < size_ ? i : 0);
    if (nan_count_) samples_[size_ - 1] = not_a_number();
    table.streams[first_input].data = reinterpret_cast<char*>(samples_);
    for (int slot = value_slot; slot < group_slot; ++slot) {
      table.streams[slot].data = reinterpret_cast<char*>(results_[slot - value_slot]);
    }
    return compute(table);
  }

  void look_up(const Tile& line) const {
    const Int64 length = line.length;
    for (int slot = value_slot; slot < group_slot; ++slot) {
      if (!line.streams[slot].lane_mask) continue;  // nobody wants it
      char* const to = line.streams[slot].data;
      const T* const results = results_[slot - value_slot];
#pragma GCC unroll 8
      for (Int64 i = 0; i < length; ++i) write(to + i * sizeof(T), results[positions_[i]]);
    }
  }
};

}  // namespace probserve::PS_ISA
