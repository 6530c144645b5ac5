// Runs a kernel's blocks one after another, with a host thread of control for each CUDA thread.
//
// Under ThreadSanitizer those are real threads. Otherwise they are coroutines, which are quicker,
// and let a barrier that can never open be reported.

#undef _FORTIFY_SOURCE  // which forbids a jump to another stack

#include <setjmp.h>
#include <ucontext.h>

#include <atomic>
#include <cstdlib>

#if defined(__SANITIZE_THREAD__)
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>
#include <vector>
#endif

#include "builtins.h"
#include "cuda/launch.h"

namespace shim {
namespace {

using probserve::PS_ISA::block_threads;
using probserve::PS_ISA::Launch;
using probserve::PS_ISA::warp_threads;
constexpr unsigned wavefront_threads = 64;
using Kernel = void (*)(Launch);

struct Barrier {
  std::atomic<unsigned> arrived{0}, openings{0};
};

struct Grid {
  Kernel kernel;
  const Launch* launch;
  unsigned size;
  Barrier of_block = {}, between_blocks = {};
  // By the log of a mask's width: a barrier at its first thread, and two words for each thread.
  Barrier of_masks[6][block_threads] = {};
  unsigned words[6][2][block_threads] = {};
  // The same for AMD, by the log of a shuffle's distance; and last, for a whole wavefront's vote.
  Barrier of_wavefronts[7][block_threads] = {};
  unsigned wavefront_words[7][2][block_threads] = {};
}* grid;

struct Thread {
  unsigned index, block;
};
thread_local Thread self;

void wait_for_opening(const Barrier& barrier, unsigned openings);
void announce_opening(const Barrier& barrier);

void arrive(Barrier& barrier, unsigned threads) {
  const unsigned openings = barrier.openings;
  if (++barrier.arrived < threads) return wait_for_opening(barrier, openings);
  barrier.arrived = 0;
  ++barrier.openings;
  announce_opening(barrier);
}

// Returns every word of the warp. A mask must be an aligned run of threads that holds the caller.
const unsigned* exchange(unsigned mask, unsigned word) {
  const unsigned lane = self.index % warp_threads, width = __builtin_popcount(mask);
  const unsigned first = lane / width * width, level = __builtin_ctz(width);
  if (width != 1u << level || mask != ~0u >> (warp_threads - width) << first) std::abort();
  Barrier& barrier = grid->of_masks[level][self.index - lane + first];
  unsigned* words = grid->words[level][barrier.openings % 2] + self.index - lane;
  words[lane] = word;
  arrive(barrier, width);
  return words;
}

// Meets `threads` threads at the barrier of the first. Returns every word of the block.
const unsigned* exchange_in_wavefront(unsigned level, unsigned first, unsigned threads,
                                      unsigned word) {
  Barrier& barrier = grid->of_wavefronts[level][first];
  unsigned* words = grid->wavefront_words[level][barrier.openings % 2];
  words[self.index] = word;
  arrive(barrier, threads);
  return words;
}

void run_thread(unsigned index) {
  for (unsigned turn = 0; turn < grid->size; ++turn) {
    self = {index, grid->size - 1 - turn};  // backwards, since no order is promised
    grid->kernel(*grid->launch);
    arrive(grid->between_blocks, block_threads);
  }
}

#if defined(__SANITIZE_THREAD__)

void wait_for_opening(const Barrier& barrier, unsigned openings) {
  while (barrier.openings == openings) {
    syscall(SYS_futex, &barrier.openings, FUTEX_WAIT_PRIVATE, openings, nullptr);
  }
}

void announce_opening(const Barrier& barrier) {
  syscall(SYS_futex, &barrier.openings, FUTEX_WAKE_PRIVATE, block_threads);
}

bool run_threads() {
  std::vector<std::thread> threads;
  for (int index = 0; index < block_threads; ++index) threads.emplace_back(run_thread, index);
  for (std::thread& thread : threads) thread.join();
  return true;
}

#else

struct Coroutine {
  jmp_buf place;
  const Barrier* awaited;
  unsigned openings;
  char stack[1 << 17];
} coroutines[block_threads];
jmp_buf scheduler;

// swapcontext would make a system call each time.
__attribute__((noinline)) void switch_to(jmp_buf there, jmp_buf here) {
  if (!_setjmp(here)) _longjmp(there, 1);
}

void wait_for_opening(const Barrier& barrier, unsigned openings) {
  const Thread mine = self;
  Coroutine& coroutine = coroutines[mine.index];
  coroutine.awaited = &barrier;
  coroutine.openings = openings;
  switch_to(scheduler, coroutine.place);
  self = mine;
}

void announce_opening(const Barrier&) {}  // the scheduler looks for itself

void run_coroutine(int index) {
  run_thread(index);
  _longjmp(scheduler, 1);
}

void start(ucontext_t& context, int index) {
  context.uc_stack = {coroutines[index].stack, 0, sizeof Coroutine::stack};
  makecontext(&context, reinterpret_cast<void (*)()>(run_coroutine), 1, index);
  if (!_setjmp(scheduler)) setcontext(&context);
}

bool run_threads() {
  ucontext_t context = {};
  getcontext(&context);
  for (int index = 0; index < block_threads; ++index) start(context, index);
  for (bool has_moved = true; has_moved;) {
    has_moved = false;
    for (Coroutine& coroutine : coroutines) {
      if (!coroutine.awaited || coroutine.awaited->openings == coroutine.openings) continue;
      coroutine.awaited = nullptr;
      has_moved = true;
      switch_to(coroutine.place, scheduler);
    }
  }
  for (Coroutine& coroutine : coroutines) coroutine.awaited = nullptr;
  return grid->between_blocks.openings == grid->size;
}

#endif

}  // namespace

Index thread_index() { return {self.index}; }
Index block_index() { return {self.block}; }
Index grid_size() { return {grid->size}; }
void sync_block() { arrive(grid->of_block, block_threads); }

unsigned shuffle_xor(unsigned mask, unsigned word, int distance) {
  const unsigned other = self.index % warp_threads ^ distance;
  if (!(mask >> other & 1)) std::abort();
  return exchange(mask, word)[other];
}

bool any(unsigned mask, bool vote) {
  const unsigned* votes = exchange(mask, vote);
  for (int lane = 0; lane < warp_threads; ++lane) vote |= (mask >> lane & 1) && votes[lane];
  return vote;
}

// It has no mask: a thread and its partner must both be there, and the others need not.
unsigned wavefront_shuffle_xor(unsigned word, int distance, int width) {
  if (distance >= width || distance & (distance - 1)) std::abort();
  const unsigned* words =
      exchange_in_wavefront(__builtin_ctz(distance), self.index & ~distance, 2, word);
  return words[self.index ^ distance];
}

bool wavefront_any(bool vote) {
  const unsigned first = self.index / wavefront_threads * wavefront_threads;
  const unsigned* votes = exchange_in_wavefront(6, first, wavefront_threads, vote);
  for (unsigned lane = 0; lane < wavefront_threads; ++lane) vote |= votes[first + lane];
  return vote;
}

// One at a time. False if some threads were left at a barrier.
extern "C" bool run_grid(Kernel kernel, const Launch* launch, unsigned blocks) {
  Grid this_grid{kernel, launch, blocks};
  grid = &this_grid;
  const bool has_finished = run_threads();
  grid = nullptr;
  return has_finished;
}

}  // namespace shim
