// What each instruction set's translation units share.
#pragma once

#include "cpu/box.h"
#include "math/wide.h"

namespace probserve::PS_ISA {

TileFunction find_density(const char* name, Dtype dtype, bool with_gradients);
TileFunction find_hessian(const char* name, Dtype dtype, bool with_gradients);
TileFunction find_tail(const char* name, Dtype dtype, bool with_gradients);
TileFunction find_quantile(const char* name, Dtype dtype, bool with_gradients);
TileFunction find_reach(const char* name, Dtype dtype, bool with_gradients);
TileFunction find_draw(const char* name, Dtype dtype, bool with_gradients);
TileFunction find_operator(const char* name, Dtype dtype, bool with_gradients);

// Calls `visit` with a value of the type that `dtype` is stored in, and one of that computed in.
template <class Visit>
auto for_dtype(Dtype dtype, Visit visit) {
  switch (dtype) {
    case Dtype::float16:
      return visit(UInt16{}, float{});
    case Dtype::float32:
      return visit(float{}, float{});
    case Dtype::float64:
      return visit(double{}, double{});
    case Dtype::int8:
      return visit(Int8{}, Int8{});
    case Dtype::uint8:
      return visit(UInt8{}, UInt8{});
    case Dtype::int32:
      return visit(Int32{}, Int32{});
    case Dtype::int64:
      return visit(Int64{}, Int64{});
  }
  __builtin_unreachable();
}

template <class Family, template <class> class Distribution>
constexpr bool is_of = is_same<typename Distribution<Double>::Family, Family>;

// One step of those searches. Each has a `tile_function` for its own kind of kernel.
#define PS_FIND(Kernel, tile_function)                                  \
  if (__builtin_strcmp(name, #Kernel) == 0) {                           \
    return for_dtype(dtype, [&](auto, auto computed) {                  \
      return tile_function<Kernel, decltype(computed)>(with_gradients); \
    });                                                                 \
  }

}  // namespace probserve::PS_ISA
