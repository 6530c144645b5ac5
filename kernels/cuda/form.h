// What a kernel is compiled for. backends/gpu/kernels.py derives it from each call.
#pragma once

#include "cuda/launch.h"

namespace probserve::PS_ISA {

// The retry on Wide would double the registers of the whole kernel, and so halve the threads that
// run at once. A density's everyday kernels go without, and count the elements that they are unsure
// of. If there are any, the host runs the `retry` kernel, which reads its mode from the launch.
// The heavy families, such as tails, take many registers as it is, and have only that kernel.
enum class Mode { plain, log, likelihood, retry };

// Bit k of a mask is output k: the value, then each input's gradient. An output in `Summed` may
// still be stored term by term, in float64, if the launch says so.
template <Mode TheMode, UInt32 Wanted, UInt32 Summed>
struct Form {
  static constexpr bool with_gradients = Wanted > 1 || TheMode == Mode::likelihood;  // or weights
  static constexpr bool retries = TheMode == Mode::retry, has_sums = Summed != 0;
  static constexpr UInt32 wanted_gradients = Wanted >> 1;

  PS_INLINE static constexpr bool wants(int output) { return Wanted >> output & 1; }
  PS_INLINE static constexpr bool sums(int output) { return Summed >> output & 1; }

  PS_INLINE static Options options(const Launch& launch) {
    Options options;
    options.is_log = retries ? bool(launch.is_log) : TheMode != Mode::plain;
    options.is_likelihood = retries ? bool(launch.is_likelihood) : TheMode == Mode::likelihood;
    options.check_support = launch.check_support;  // which only the edges read
    options.simplex_tolerance = launch.simplex_tolerance;
    options.is_upper = launch.is_upper;
    options.is_inclusive = launch.is_inclusive;
    options.along = launch.along;
    options.stream = {UInt64(launch.seed), UInt64(launch.first), int(launch.draw_bits)};
    return options;
  }
};

}  // namespace probserve::PS_ISA
