// The quantile of a positive variable r whose logarithm has a log-concave density. Both log tails
// are then concave in ln r, so the search converges from any start.
#pragma once

#include "families/tail.h"

namespace probserve::PS_ISA {

// A tail, and the derivatives by ln r of its logarithm and of that of ln r's density.
template <class V>
struct SlopedTail {
  Tail<V> tail;
  V slope, density_slope;
};

template <class V>
struct Search {
  V guess;
  V sharpness;  // about 1 plus the inverse of the variance of ln r
  // Beyond these, the outer tail is a power of r to within rounding.
  V least = 0, most = infinity();
};

// The number r e^log_rest. The rest is 0 unless r is the search's least or most.
template <class V>
struct Root {
  V r, log_rest;
};

// Halley's method. `at(r)` gives the SlopedTail, and is quick where r is NaN.
template <class V, class At>
PS_INLINE Root<V> invert(Tail<V> level, V own_log, Search<V> search, At at) {
  constexpr int most_steps = 64;  // everyday shapes take 2 or 3
  V r = search.guess, log_rest = 0;
  Mask<V> is_open = r == r;
  double radius = 1;
  for (int step = 0; step < most_steps && any(is_open); ++step) {
    r = select(is_open, at_most(at_least(r, search.least), search.most), r);
    SlopedTail<V> here = at(select(is_open, r, not_a_number()));
    const Mask<V> is_least = r == search.least, is_most = r == search.most;
    const Mask<V> side = (level.is_upper | is_most) & !is_least, is_other = side ^ level.is_upper;
    V target = own_log;
    if (any(is_other)) target = select(is_other, level.log(side), target);
    const V slope = here.tail.chain(side, true).product(here.slope);
    const V newton = (target - here.tail.log(side)) / slope;
    const Mask<V> is_beyond = is_open & ((is_least & (newton < 0)) | (is_most & (newton > 0)));
    log_rest = select(is_beyond, newton, log_rest);
    is_open = is_open & !is_beyond;

    const V correction = newton * (here.density_slope - slope);
    const V halley = newton / select(abs(correction) < 1, mul_add(correction, 0.5, 1), 1);
    const V move = clamp(halley, radius), size = abs(move);
    r = select(is_open, mul_add(r, expm1(move), r), r);
    // About the sharpness times the cube of the move is left.
    is_open = is_open & (size * size * size * search.sharpness > 0x1p-52) & (size > 0x1p-50);
    radius = radius < 32 ? 2 * radius : radius;
  }
  return {r, log_rest};
}

}  // namespace probserve::PS_ISA
