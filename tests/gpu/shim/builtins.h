// What NVRTC and hipRTC provide unasked, for a host compiler. blocks.cpp defines the functions.
#pragma once

namespace shim {

struct Index {
  unsigned x;
};

Index thread_index();
Index block_index();
Index grid_size();
void sync_block();
unsigned shuffle_xor(unsigned mask, unsigned word, int distance);
bool any(unsigned mask, bool vote);
unsigned wavefront_shuffle_xor(unsigned word, int distance, int width);
bool wavefront_any(bool vote);

// As poor as a card's may be: subnormals count as 0, a float is cut short and not rounded, and a
// double has only its upper word, going in and out.
inline float rough_reciprocal(float x) {
  const double exact = 1.0 / (__builtin_fabsf(x) < 0x1p-126f ? x * 0 : x);
  const float nearest = exact;
  if (__builtin_fabs(exact) < 0x1p-126) return nearest * 0;
  return __builtin_fabs(nearest) > __builtin_fabs(exact) ? __builtin_nextafterf(nearest, 0)
                                                         : nearest;
}

inline double upper_word(double x) {
  if (__builtin_fabs(x) < 0x1p-1022) return x * 0;
  return __builtin_bit_cast(double, __builtin_bit_cast(unsigned long long, x) >> 32 << 32);
}

inline double rough_reciprocal(double x) { return upper_word(1 / upper_word(x)); }

}  // namespace shim

#if defined(__CUDACC__) || defined(__HIP__)

#define __device__
#define __global__
#define __launch_bounds__(threads, blocks)
#define __forceinline__ inline
#define __noinline__ __attribute__((noinline))
#define __shared__ static  // blocks run one after another

#define threadIdx shim::thread_index()
#define blockIdx shim::block_index()
#define gridDim shim::grid_size()
#define __shfl_xor shim::wavefront_shuffle_xor
#define __any shim::wavefront_any
#define __builtin_amdgcn_rcpf shim::rough_reciprocal
#define __builtin_amdgcn_rcp shim::rough_reciprocal
#define __ffs __builtin_ffs
#define atomicAdd(total, term) __atomic_fetch_add(total, term, __ATOMIC_RELAXED)
#ifndef __syncthreads
#define __syncthreads shim::sync_block
#endif

extern "C" {
void* memcpy(void*, const void*, decltype(sizeof 0));
float fabsf(float), floorf(float), sqrtf(float), fmaf(float, float, float);
double fabs(double), floor(double), sqrt(double), fma(double, double, double);
}

#endif
