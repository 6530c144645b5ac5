// A request's run-time switches, as the kernels see them.
#pragma once

namespace probserve {

struct Options {
  bool is_log;
  bool check_support;
  bool is_likelihood;  // the value is weighted too, and a NaN sample or a zero weight drops out
  double simplex_tolerance;  // how far from 1 a Dirichlet sample's sum may be
};

}  // namespace probserve
