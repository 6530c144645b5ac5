// What each instruction set's translation units share.
#pragma once

#include "cpu/box.h"
#include "math/wide.h"

namespace probserve::PS_ISA {

TileFinder find_density, find_hessian, find_tail, find_quantile, find_reach, find_draw,
    find_operator, find_function;

void run_rows(const model::Pass&, const model::Workspace&, Int64 first, Int64 end);

// Calls `visit` with a value of the type that `dtype` is stored in, and one of that computed in.
template <class Visit>
auto for_dtype(Dtype dtype, Visit visit) {
  if (dtype.kind == 'u') return visit(UInt8{}, UInt8{});
  if (dtype.kind == 'i' && dtype.size == 1) return visit(Int8{}, Int8{});
  if (dtype.kind == 'i') return dtype.size == 4 ? visit(Int32{}, Int32{}) : visit(Int64{}, Int64{});
  if (dtype.size == 2) return visit(UInt16{}, float{});
  return dtype.size == 4 ? visit(float{}, float{}) : visit(double{}, double{});
}

template <class Family, template <class> class Distribution>
constexpr bool is_of = is_same<typename Distribution<Double>::Family, Family>;

// Defines a finder, from the `tile_function` for its own kind of kernel.
#define PS_FINDER(finder, tile_function)                                    \
  TileFunction finder(const char* name, Dtype dtype, bool with_gradients) { \
    PS_FOR_EACH_KERNEL(PS_FIND, tile_function)                              \
    return nullptr;                                                         \
  }
#define PS_FIND(Kernel, tile_function)                                  \
  if (__builtin_strcmp(name, #Kernel) == 0) {                           \
    return for_dtype(dtype, [&](auto, auto computed) {                  \
      return tile_function<Kernel, decltype(computed)>(with_gradients); \
    });                                                                 \
  }

}  // namespace probserve::PS_ISA
