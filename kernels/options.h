// A request's run-time switches, as the kernels see them.
#pragma once

namespace probserve {

struct Options {
  bool is_log;
  bool check_support;
  double simplex_tolerance;  // how far from 1 a Dirichlet sample's sum may be
};

}  // namespace probserve
