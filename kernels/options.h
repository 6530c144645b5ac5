// A request's run-time switches, as the kernels see them.
#pragma once

#include "math/portability.h"

namespace probserve {

// What decides a draw, beside its position: see families/draw.h.
struct RandomStream {
  UInt64 seed, first;
  int draw_bits;  // the low bits of a position, which count the draws of one parameter set
};

struct Options {
  bool is_log;
  bool check_support;
  bool is_likelihood;  // the value is weighted too, and a NaN sample or a zero weight drops out
  double simplex_tolerance;   // how far from 1 a Dirichlet sample's sum may be
  bool is_upper = false;      // the tail is P(X > x)
  bool is_inclusive = false;  // or P(X >= x)
  int along = 0;              // the input whose row of the Hessian is wanted, or -1 for zeros
  int stored_bytes = 8;       // of the dtype that a result computed in float64 is rounded to
  RandomStream stream = {};
};

}  // namespace probserve
