// A long line of probabilities under one parameter set has few distinct counts for its quantiles.
// The kernels then find the two at its ends, and the line is sought among the reaches between.
#pragma once

#include "cpu/count_table.h"
#include "families/quantile.h"

namespace probserve::PS_ISA {

class QuantileTable {
 public:
  static Counts run(const Task& task, Tile line) {
    QuantileTable table;
    for_each_line(line,
                  [&] { table.fill(task, line) ? table.look_up(line) : void(task.compute(line)); });
    return {};
  }

 private:
  using V = HeavyVector;
  static constexpr Int64 most_entries = tile_bytes / sizeof(double);

  Int64 size_;
  double sign_;  // makes the reaches rise with the count
  double counts_[most_entries], reaches_[most_entries];

  static void run_on(TileFunction compute, Tile line, Int64 length, double* from, double* to) {
    line.length = length;
    line.streams[first_input].data = reinterpret_cast<char*>(from);
    line.streams[value_slot].data = reinterpret_cast<char*>(to);
    compute(line);
  }

  // False unless the quantiles are near enough to one another.
  bool fill(const Task& task, const Tile& line) {
    sign_ = line.options.is_upper ? -1 : 1;
    const Line given(line.streams[first_input], 0);
    V least = infinity(), most = -infinity();
    for (Int64 lane = 0; lane < line.length; lane += V::width) {
      const V level = given.load<V>(vector_start<V>(lane, line.length)) * sign_;
      least = at_most(least, level), most = at_least(most, level);
    }
    double ends[2] = {infinity(), -infinity()};
    for (int i = 0; i < V::width; ++i) {
      ends[0] = smaller(ends[0], least[i]), ends[1] = larger(ends[1], most[i]);
    }
    if (ends[0] > ends[1]) return false;  // all are NaN
    for (int i = 0; i < V::width; ++i) reaches_[i] = ends[i % 2] * sign_;
    run_on(task.compute, line, V::width, reaches_, counts_);
    const double lowest = counts_[0], span = counts_[1] - lowest;
    if (!(span >= 0 && span < line.length && counts_[1] < Limits<V>::whole_from)) return false;

    size_ = Int64(span) + 1;
    const Int64 length = (size_ + V::width - 1) / V::width * V::width;
    for (Int64 i = 0; i < length; ++i) counts_[i] = lowest + i;
    run_on(task.reach, line, length, counts_, reaches_);
    const int bytes = line.options.stored_bytes;
    for (Int64 i = 0; i < size_; ++i) {
      reaches_[i] *= sign_;
      counts_[i] = rounded_up_to_stored(Double(counts_[i]), bytes).raw;
    }
    return true;
  }

  // Several binary searches at once, since each is a chain of dependent loads.
  void look_up(const Tile& line) const {
    constexpr Int64 batch = 8;
    const Line given(line.streams[first_input], 0), results(line.streams[value_slot], 0);
    for (Int64 done = 0; done < line.length; done += batch) {
      const Int64 start = smaller(done, line.length - batch);
      double levels[batch];
      Int64 found[batch] = {};
      PS_UNROLL
      for (int i = 0; i < batch; ++i) levels[i] = given.load<Double>(start + i).raw * sign_;
      for (Int64 left = size_; left > 1; left -= left / 2) {
        const Int64 half = left / 2;
        PS_UNROLL
        for (int i = 0; i < batch; ++i)
          found[i] += half & -Int64(reaches_[found[i] + half - 1] < levels[i]);
      }
      PS_UNROLL
      for (int i = 0; i < batch; ++i) {
        results.store(start + i, Double(levels[i] == levels[i] ? counts_[found[i]] : levels[i]));
      }
    }
  }
};

}  // namespace probserve::PS_ISA
