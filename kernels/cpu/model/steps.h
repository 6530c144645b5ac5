// A model as the kernels see it: steps in stages. Plain data, which families/model/program.py
// plans.
#pragma once

#include "cpu/box.h"

namespace probserve::model {

// The "memory" is one evaluation's parameters, sums, and whatever a later stage reads.
enum class Kind {
  number,
  datum,    // reads `array`
  stored,   // reads the memory at `place`
  apply,    // an operator or a function
  law,      // a log density or a log tail
  gather,   // of the `size` numbers at `place`, those that its input chooses
  product,  // the matrix `array` times the `size` numbers at `place`
  gaps,     // 1 where that matrix has a NaN in the row. Its input is such a product.
  store,    // writes its input at `place`
  sum,      // adds its input up at `place`
  output,   // writes its input to `array`
};

// A law takes a sample and up to three parameters. Parameter i is inputs[i] times the exponential
// of inputs[law_inputs + i], so that the exponential cannot overflow on its way in.
constexpr int law_inputs = 4, most_inputs = 2 * law_inputs;

// A law on one element. `gradients` has one for each of the `inputs`.
using ElementFunction = double (*)(const double* inputs, Options, double* gradients);

struct Step {
  Kind kind;
  int inputs[most_inputs];  // earlier steps of its stage, or -1
  bool has_gradient;
  bool is_scalar;  // what it reads is one number for all rows
  Int64 place, size, array;
  double number;

  TileFunction compute[2];  // without and with gradients
  bool is_addition;         // whose partials are not worth writing down
  ElementFunction beyond_range;
  Options options;
  bool has_counts;
  double lowest[law_inputs], highest[law_inputs];  // of a law's parameters

  // Its buffers: the value, its adjoint, and the partial in each input that has a gradient.
  int value, adjoint, partials[most_inputs];
};

// An array, from the first row of one evaluation.
struct View {
  char* data;
  Int64 stride, column_stride;
  Dtype dtype;
};

// One run of a stage's steps over some of its rows.
struct Pass {
  const Step* steps;
  int step_count;
  const View* views;
  double* memory;
  const double* adjoints;    // of the memory
  double *sums, *gradients;  // what it adds to those two
  bool is_forward, is_backward;
};

constexpr Int64 tile_rows = 256;
constexpr Int64 buffer_length = tile_rows + widest_register / sizeof(double);  // see buffer_gap
constexpr int shared_buffers = 2 + 3 * law_inputs;

// What a step holds for the tile at hand.
struct Slot {
  Stream stream;
  bool has_adjoint;
};

// One thread's.
struct Workspace {
  double* buffers;  // the shared ones, and then the steps'
  Slot* slots;
  char* cache;  // for the kernels: see Tile
  Watch* watch;
};

// Null unless it is a density or a distribution's tails.
ElementFunction find_beyond_range(const char* name);

}  // namespace probserve::model
