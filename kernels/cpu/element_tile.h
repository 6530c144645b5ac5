// A tile of a distribution over numbers. `Rules` is the evaluator of one of its families.
#pragma once

#include "cpu/ordinary_lines.h"
#include "cpu/stream.h"
#include "families/common/evaluate.h"

namespace probserve::PS_ISA {

template <class Rules>
class WideRetry {
 public:
  static constexpr int count = Rules::parameter_count;

  // Runs `lanes` of the vector at `start` again, and overwrites their results.
  template <class T>
  PS_COLD void run(const Tile& tile, Position start, UInt32 lanes, bool with_gradients) {
    using S = Lanes<T, 1>;
    for (; lanes; lanes &= lanes - 1) {
      const Position at = {start.line, start.lane + __builtin_ctz(lanes)};
      double inputs[1 + count];
      for (int i = 0; i <= count; ++i) inputs[i] = load<S>(tile.streams[first_input + i], at).raw;
      const double weight = with_gradients ? load<S>(tile.streams[weight_slot], at).raw : 0;
      const Outcome<Wide, count> outcome = evaluate(inputs, weight, tile.options);
      store<S>(tile.streams[value_slot], at, outcome.value.to_double());
      for (int i = 0; with_gradients && i <= count; ++i) {
        store<S>(tile.streams[first_gradient + i], at, outcome.gradients[i].to_double());
      }
    }
  }

 private:
  // The setup is the costly part, and neighbours mostly share it.
  union Slot {
    Slot() {}
    Rules evaluator;
  } slot_;
  double parameters_[count] = {not_a_number()};

  PS_COLD Outcome<Wide, count> evaluate(const double* inputs, double weight, Options options) {
    if (__builtin_memcmp(parameters_, inputs + 1, sizeof parameters_) != 0) {
      __builtin_memcpy(parameters_, inputs + 1, sizeof parameters_);
      slot_.evaluator = make_evaluator<Rules>(options, [&](int i) { return parameters_[i]; });
    }
    return slot_.evaluator.template evaluate<true>(inputs[0], weight, options);
  }
};

// The vectors that have lanes to run again. They wait until the tile is done, because a call inside
// the loop would push its constants out of the registers.
struct Unsound {
  struct {
    Int32 line, lane;
    UInt32 lanes;
  } vectors[unbuffered_tile_bytes / instructions::register_bytes];
  int count = 0;
};

// Runs a stretch of one line, all under one setup.
template <class Rules, bool WithGradients, UInt32 Wanted>
PS_INLINE void run_stretch(const Rules& evaluator, const Tile& tile, Position from, Int64 end,
                           Counts& counts, Unsound& unsound) {
  using V = typename Rules::Numbers;
  constexpr int count = Rules::parameter_count;
  // Copies that the stores below cannot alias.
  const Int64 length = tile.length;
  const Options options = tile.options;
  const Line samples(tile.streams[first_input], from.line);
  const Line weights(tile.streams[weight_slot], from.line);
  Line results[2 + count];
  PS_UNROLL
  for (int i = 0; i < 2 + count; ++i) results[i] = {tile.streams[value_slot + i], from.line};

  for (Int64 wanted = from.lane; wanted < end; wanted += V::width) {
    const Int64 lane = vector_start<V>(wanted, length);
    const V weight = WithGradients ? weights.load<V>(lane) : V(0);
    const auto outcome =
        evaluator.template evaluate<WithGradients, Wanted>(samples.load<V>(lane), weight, options);
    results[0].store(lane, outcome.value);
    if constexpr (WithGradients) {
      PS_UNROLL
      for (int i = 0; i <= count; ++i) results[1 + i].store(lane, outcome.gradients[i]);
    }
    count_new<V>(counts, outcome, wanted, length);
    if (!PS_LIKELY(outcome.retry_lanes == 0)) {
      unsound.vectors[unsound.count++] = {Int32(from.line), Int32(lane), outcome.retry_lanes};
    }
  }
}

// Bit i of `Wanted` is input i. The other inputs' gradients mean nothing.
template <class Rules, bool WithGradients, UInt32 Wanted = ~0u>
Counts element_tile(const Tile& tile) {
  using V = typename Rules::Numbers;
  bool vary_by_lane = false, vary_by_line = false;
  for (int i = 1; i <= Rules::parameter_count; ++i) {
    vary_by_lane |= tile.streams[first_input + i].lane_mask != 0;
    vary_by_line |= tile.streams[first_input + i].line_stride != 0;
  }

  Counts counts = {};
  Unsound unsound;
  // Lines share a setup only where it would otherwise be done for every vector.
  const Int64 lines_a_setup = vary_by_lane && !vary_by_line ? tile.depth : 1;
  const Int64 lanes_a_setup = vary_by_lane ? V::width : tile.length;
  for (Int64 first_line = 0; first_line < tile.depth; first_line += lines_a_setup) {
    Int64 lane = 0;
    if constexpr (is_of_density<Rules> && !is_old_x86) {
      lane = run_ordinary<Rules, WithGradients>(tile, first_line, lines_a_setup, vary_by_lane);
    }
    for (; lane < tile.length; lane += lanes_a_setup) {
      const Position at = {first_line, vector_start<V>(lane, tile.length)};
      const auto evaluator = evaluator_at<Rules>(tile, at);
      const Int64 end = smaller(lane + lanes_a_setup, tile.length);
      for (Int64 line = first_line; line < first_line + lines_a_setup; ++line) {
        run_stretch<Rules, WithGradients, Wanted>(evaluator, tile, {line, lane}, end, counts,
                                                  unsound);
      }
    }
  }

  if constexpr (!is_of_draws<Rules>) {
    WideRetry<typename Rules::Retry> retry;
    for (int i = 0; i < unsound.count && !tile.watch->must_stop(true); ++i) {
      const auto& vector = unsound.vectors[i];
      retry.template run<typename V::Scalar>(tile, {vector.line, vector.lane}, vector.lanes,
                                             WithGradients);
    }
  }
  return counts;
}

}  // namespace probserve::PS_ISA
