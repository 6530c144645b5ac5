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
#define __ffs __builtin_ffs
#define atomicAdd(total, term) __atomic_fetch_add(total, term, __ATOMIC_RELAXED)
#ifndef __syncthreads
#define __syncthreads shim::sync_block
#endif

extern "C" {
void* memcpy(void*, const void*, decltype(sizeof 0));
float fabsf(float), sqrtf(float), fmaf(float, float, float);
double fabs(double), sqrt(double), fma(double, double, double);
}

#endif
