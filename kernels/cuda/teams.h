// Handing tasks to teams of threads, and adding up what a team found, always in the same order.
#pragma once

#include "cuda/intrinsics.h"
#include "cuda/launch.h"

namespace probserve::PS_ISA {

constexpr UInt32 whole_warp = 0xffffffff;

// One thread's view of a task.
struct Task {
  const Launch& launch;
  bool exists;  // the last block may have more teams than there are tasks
  int team, member;
  Int64 part, begin, end;
  char* rows[slot_count];  // where each operand's row starts

  PS_INLINE Task(const Launch& launch, UInt64 number)
      : launch(launch),
        exists(number < UInt64(launch.rows * launch.parts)),
        team(1 << launch.team_log2),
        member(threadIdx.x & (team - 1)) {
    PS_UNROLL
    for (int slot = 0; slot < slot_count; ++slot) rows[slot] = launch.operands[slot].data;
    if (!exists) number = 0;
    PS_ROLLED
    for (int axis = 0; axis < launch.row_axes; ++axis) {
      const UInt64 size = launch.row_shape[axis];
      const UInt64 slower = number < size ? 0 : number / size;
      const Int64 position = number - slower * size;
      PS_UNROLL
      for (int slot = 0; slot < slot_count; ++slot) {
        rows[slot] += position * launch.operands[slot].row_strides[axis];
      }
      number = slower;
    }
    part = number;
    begin = part * launch.part_length;
    end = begin + launch.part_length < launch.columns ? begin + launch.part_length : launch.columns;
    if (!exists) end = begin;
  }

  PS_INLINE char* address(int slot, Int64 column) const {
    const Operand& operand = launch.operands[slot];
    return rows[slot] +
           (operand.is_gathered ? launch.index[column] : column) * operand.column_stride;
  }

  PS_INLINE char* address_of_total(int slot) const {
    return rows[slot] + part * launch.operands[slot].column_stride;
  }

  PS_INLINE bool is_leader() const { return exists && member == 0; }
};

// A grid-stride loop. A block's threads all take the same number of turns, so `work` may sync.
template <class Work>
PS_INLINE void for_each_task(const Launch& launch, Work work) {
  const Int64 teams = block_threads >> launch.team_log2, tasks = launch.rows * launch.parts;
  for (Int64 first = blockIdx.x * teams; first < tasks; first += gridDim.x * teams) {
    work(Task(launch, first + (threadIdx.x >> launch.team_log2)));
  }
}

// Combines an aligned run of a warp's threads, a power of two of them. Each gets the same bits.
template <class T, class Combine>
PS_INLINE T warp_combine(T term, int threads, UInt32 mask, Combine combine) {
  struct Words {
    UInt32 words[sizeof(T) / 4];
  };
  for (int distance = 1; distance < threads; distance *= 2) {
    Words other = bit_cast<Words>(term);
    PS_UNROLL
    for (UInt32& word : other.words) word = intrinsics::shuffle_xor(mask, word, distance);
    term = combine(term, bit_cast<T>(other));
  }
  return term;
}

template <class T>
PS_INLINE T warp_sum(T term, int threads) {
  return warp_combine(term, threads, whole_warp, [](T a, T b) { return a + b; });
}

// The team's leader gets the sum. Every thread of the block must call it.
PS_INLINE double team_sum(double term, int team) {
  __shared__ double of_warps[block_threads / warp_threads];
  term = warp_sum(term, team < warp_threads ? team : warp_threads);
  if (team <= warp_threads) return term;

  const int warp = threadIdx.x / warp_threads;
  if (threadIdx.x % warp_threads == 0) of_warps[warp] = term;
  __syncthreads();
  if ((threadIdx.x & (team - 1)) == 0) {
    for (int other = 1; other < team / warp_threads; ++other) term += of_warps[warp + other];
  }
  __syncthreads();
  return term;
}

// One thread's counts. Integers add up the same in any order.
struct Tally {
  UInt32 outside = 0, missing = 0, unsure = 0, faults = 0;

  PS_INLINE void add(Tally other) {
    outside += other.outside;
    missing += other.missing;
    unsure += other.unsure;
    faults += other.faults;
  }

  // Every thread of the block must call it.
  PS_INLINE void report(const Launch& launch) const {
    if (!launch.counts) return;
    report(outside, &launch.counts->outside);
    report(missing, &launch.counts->missing);
    report(unsure, &launch.counts->unsure);
    report(faults, &launch.counts->faults);
  }

 private:
  PS_INLINE static void report(UInt64 count, UInt64* total) {
    if (!intrinsics::any_thread(count != 0)) return;
    count = warp_sum(count, warp_threads);
    if (threadIdx.x % warp_threads == 0) atomicAdd(total, count);
  }
};

}  // namespace probserve::PS_ISA
