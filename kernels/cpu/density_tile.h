// A tile of a distribution over numbers.
#pragma once

#include "cpu/stream.h"
#include "distributions/common/evaluate.h"

namespace probserve::PS_ISA {

template <template <class> class Distribution>
class WideRetry {
 public:
  static constexpr int count = Distribution<Wide>::parameter_count;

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
    Evaluator<Distribution, Wide> evaluator;
  } slot_;
  double parameters_[count] = {not_a_number()};

  PS_COLD Outcome<Wide, count> evaluate(const double* inputs, double weight, Options options) {
    if (__builtin_memcmp(parameters_, inputs + 1, sizeof parameters_) != 0) {
      __builtin_memcpy(parameters_, inputs + 1, sizeof parameters_);
      slot_.evaluator = make_evaluator<Distribution, Wide>([&](int i) { return parameters_[i]; });
    }
    return slot_.evaluator.template evaluate<true>(inputs[0], weight, options);
  }
};

template <template <class> class Distribution, class T, bool WithGradients>
Counts density_tile(const Tile& shared) {
  using V = Vector<T>;
  constexpr int count = Distribution<V>::parameter_count;
  const Tile tile = shared;  // a copy that the stores below cannot alias
  WideRetry<Distribution> retry;
  Counts counts = {};

  const auto evaluator_at = [&](Position at) PS_LAMBDA {
    return make_evaluator<Distribution, V>(
        [&](int i) PS_LAMBDA { return load<V>(tile.streams[first_input + 1 + i], at); });
  };
  const auto step = [&](const Evaluator<Distribution, V>& evaluator, Int64 line,
                        Int64 wanted) PS_LAMBDA {
    const Position at = {line, vector_start<V>(wanted, tile.length)};
    const V weight = WithGradients ? load<V>(tile.streams[weight_slot], at) : V(0);
    const auto outcome = evaluator.template evaluate<WithGradients>(
        load<V>(tile.streams[first_input], at), weight, tile.options);
    store(tile.streams[value_slot], at, outcome.value);
    if constexpr (WithGradients) {
      PS_UNROLL
      for (int i = 0; i <= count; ++i) {
        store(tile.streams[first_gradient + i], at, outcome.gradients[i]);
      }
    }
    count_new<V>(counts, outcome, wanted, tile.length);
    if (outcome.retry_lanes) retry.template run<T>(shared, at, outcome.retry_lanes, WithGradients);
  };

  bool vary_by_lane = false, vary_by_line = false;
  for (int i = 1; i <= count; ++i) {
    vary_by_lane |= shared.streams[first_input + i].lane_mask != 0;
    vary_by_line |= shared.streams[first_input + i].line_stride != 0;
  }

  const Int64 lines_a_setup = vary_by_line ? 1 : tile.depth;
  const Int64 lanes_a_setup = vary_by_lane ? V::width : tile.length;
  for (Int64 first_line = 0; first_line < tile.depth; first_line += lines_a_setup) {
    for (Int64 first_lane = 0; first_lane < tile.length; first_lane += lanes_a_setup) {
      const auto evaluator = evaluator_at({first_line, vector_start<V>(first_lane, tile.length)});
      for (Int64 line = first_line; line < first_line + lines_a_setup; ++line) {
        for (Int64 lane = first_lane; lane < first_lane + lanes_a_setup; lane += V::width) {
          step(evaluator, line, lane);
        }
      }
    }
  }
  return counts;
}

}  // namespace probserve::PS_ISA
