// A vector pays for every method that one of its lanes needs. So where a tile needs several, its
// elements are grouped by method, and the results are put back in order.
#pragma once

#include "cpu/element_tile.h"
#include "families/tail.h"

namespace probserve::PS_ISA {

// Works on a copy of a tile, whose lines are joined into one.
class MethodGroups {
  using V = HeavyVector;

 public:
  explicit MethodGroups(const Tile& tile) : tile_(tile), size_(tile.depth * tile.length) {}

  // Finds each element's method, and whether they differ.
  template <class Rules>
  bool are_several() {
    V least = infinity(), most = 0;
    for_each_place([&](Position at, Int64 i) PS_LAMBDA {
      V method = evaluator_at<Rules>(tile_, at).method(load<V>(tile_.streams[first_input], at));
      least = at_most(least, method), most = at_least(most, method);
      line_of(methods_).store(i, method);
    });
    return any((least != most[0]) | (most != most[0]));
  }

  Counts run(TileFunction compute) {
    group();
    Tile joined = tile_;
    joined.depth = 1, joined.length = size_;
    for (int slot = 0; slot < group_slot; ++slot) {
      const Stream stream = tile_.streams[slot];
      if (!stream.lane_mask && !stream.line_stride) continue;
      const Line copy = line_of(copies_[slot]);
      joined.streams[slot] = {copy.data, 0, -1};
      if (slot >= value_slot) continue;
      for_each_place([&](Position at, Int64 i) PS_LAMBDA { copy.store(i, load<V>(stream, at)); });
      for (Int64 k = 0; k < swap_count_; ++k) swap(copies_[slot], k);
    }
    const Counts counts = compute(joined);
    for (int slot = value_slot; slot < group_slot; ++slot) {
      const Stream stream = tile_.streams[slot];
      if (!stream.lane_mask) continue;  // nobody wants it
      const Line copy = line_of(copies_[slot]);
      for (Int64 k = swap_count_ - 1; k >= 0; --k) swap(copies_[slot], k);
      for_each_place([&](Position at, Int64 i) PS_LAMBDA { store(stream, at, copy.load<V>(i)); });
    }
    return counts;
  }

 private:
  static constexpr Int64 room = (tile_bytes + buffer_gap) / sizeof(double);
  const Tile& tile_;
  const Int64 size_;
  Int64 swap_count_ = 0;
  double (*const copies_)[room] = reinterpret_cast<double (*)[room]>(tile_.cache);  // one a slot
  double* const methods_ = copies_[group_slot];
  // The k'th of these changes places with the k'th element from the end.
  Int32* const swapped_ = reinterpret_cast<Int32*>(copies_[group_slot + 1]);

  PS_INLINE static Line line_of(double* numbers) {
    return {{reinterpret_cast<char*>(numbers), 0, -1}, 0};
  }

  template <class Visit>
  PS_INLINE void for_each_place(Visit visit) const {
    const Int64 length = tile_.length;
    for_each_vector<V>(tile_.depth, length,
                       [&](Position at) PS_LAMBDA { visit(at, at.line * length + at.lane); });
  }

  PS_INLINE void swap(double* numbers, Int64 k) const {
    const double moved = numbers[swapped_[k]];
    numbers[swapped_[k]] = numbers[size_ - 1 - k];
    numbers[size_ - 1 - k] = moved;
  }

  // Method 0 is the usual one, and stays where it is. The others go to the end in turn.
  void group() {
    for (int method = 1; method < method_count; ++method) {
      const Int64 first = swap_count_;
      for (Int64 i = size_ - first - 1; i >= 0; --i) {
        swapped_[swap_count_] = i;
        swap_count_ += bit_cast<UInt64>(methods_[i]) == bit_cast<UInt64>(double(method));
      }
      for (Int64 k = first; k < swap_count_; ++k) swap(methods_, k);
    }
  }
};

template <class Rules, bool WithGradients>
Counts tile_by_method(const Tile& tile) {
  if constexpr (has_methods<typename Rules::Formula>) {
    MethodGroups groups(tile);
    if (tile.length >= HeavyVector::width && groups.are_several<Rules>()) {
      return groups.run(element_tile<Rules, WithGradients>);
    }
  }
  return element_tile<Rules, WithGradients>(tile);
}

}  // namespace probserve::PS_ISA
