#include "cpu/run.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <vector>

#include "cpu/layout.h"
#include "cpu/thread_pool.h"
#include "math/exact.h"

namespace probserve {
namespace {

// Up to this many terms, plain addition is within the error bound and saves the memory.
constexpr Int64 most_plain_terms = 64;

// The working totals of one summed output: for each copy, the totals and then what rounding lost.
class Totals {
 public:
  Totals(const Box& box, int slot, Blocks blocks)
      : slot_(slot),
        result_(reinterpret_cast<double*>(box.operands[slot].data)),
        size_(distinct_count(box, box.operands[slot])),
        copies_(box.operands[slot].strides[blocks.axis] == 0 ? blocks.count : 1) {
    // One group may have all the terms.
    const Int64 groups = std::max<Int64>(box.operands[slot].group_count, 1);
    const Int64 most_terms = element_count(box) / (size_ / groups);
    if (copies_ > 1 || most_terms > most_plain_terms) working_.resize(2 * size_ * copies_);
  }

  void attach(Box& box, Int64 block) {
    if (working_.empty()) return;
    box.operands[slot_].data = reinterpret_cast<char*>(&working_[2 * size_ * (block % copies_)]);
    box.operands[slot_].lost_offset = size_ * sizeof(double);
  }

  void merge() const {
    if (working_.empty()) return;
    for (Int64 i = 0; i < size_; ++i) {
      PS_ISA::CompensatedSum<PS_ISA::Lanes<double, 1>> sum;
      for (Int64 copy = 0; copy < copies_; ++copy) {
        sum.add(working_[2 * size_ * copy + i]);
        sum.lost = sum.lost + working_[2 * size_ * copy + size_ + i];
      }
      result_[i] = sum.total().raw;
    }
  }

 private:
  int slot_;
  double* result_;
  Int64 size_, copies_;
  std::vector<double> working_;
};

// Makes `part`, which began as a copy of `whole`, one of its blocks. A Box is slow to copy.
void move_to_block(Box& part, const Box& whole, Blocks blocks, Int64 block,
                   std::vector<Totals>& sums) {
  for (int slot = 0; slot < slot_count; ++slot)
    part.operands[slot].data = whole.operands[slot].data;
  for (Totals& totals : sums) totals.attach(part, block);
  const Int64 start = block * blocks.extent;
  part.shape[blocks.axis] = std::min(blocks.extent, whole.shape[blocks.axis] - start);
  for (Operand& operand : part.operands) operand.data += start * operand.strides[blocks.axis];
}

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

void Watch::start() { started = seconds_now(); }

bool Watch::must_stop(bool is_heavy) {
  constexpr unsigned tiles_between_readings = 4;
  constexpr double seconds_between_questions = 0.1;  // each may wait for another Python thread
  if (__atomic_load_n(cancelled, __ATOMIC_RELAXED)) return true;
  if (!is_heavy && ++tiles % tiles_between_readings) return false;
  const double elapsed = seconds_now() - started;
  bool stops = elapsed >= seconds_allowed;
  if (!stops && is_interrupted && elapsed >= last_asked + seconds_between_questions) {
    last_asked = elapsed;
    stops = is_interrupted();
  }
  if (stops) __atomic_store_n(cancelled, 1, __ATOMIC_RELAXED);
  return stops;
}

Counts run(const InstructionSet& instruction_set, Task task, const Box& given, bool has_components,
           int threads, Watch watch) {
  watch.start();
  const DefaultFloatingPoint environment;
  const Box box = arrange(given, has_components);
  const Blocks blocks = cut_into_blocks(box);
  threads = std::clamp<Int64>(threads, 1, blocks.count);

  std::vector<Totals> sums;
  for (int slot = value_slot; slot < group_slot; ++slot) {
    if (box.operands[slot].is_sum) sums.emplace_back(box, slot, blocks);
  }

  struct alignas(widest_register) Line {
    char bytes[widest_register];
  };
  task.buffer_bytes = buffer_bytes(box, task.is_heavy || task.dtype.size == 8 ? 8 : 4);
  const Int64 buffers = staging_buffers + cache_buffers(box.components);
  const Int64 lines_a_thread = buffers * (task.buffer_bytes + buffer_gap) / sizeof(Line);
  const std::unique_ptr<Line[]> scratch(new Line[threads * lines_a_thread]);

  // Successive tickets lead to distant blocks, so that threads fault in different pages.
  const Int64 blocks_a_region = (blocks.count + threads - 1) / threads;
  std::atomic<Int64> next_ticket = 0;
  std::vector<Counts> counts_by_thread(threads);
  share_work(threads, [&](int thread) {
    if (thread > 0) std::fesetenv(FE_DFL_ENV);
    Box part = box;
    Watch own = watch;
    if (thread > 0) own.is_interrupted = nullptr;
    Counts counts = {};
    for (Int64 ticket; (ticket = next_ticket++) < blocks_a_region * threads;) {
      const Int64 block = ticket % threads * blocks_a_region + ticket / threads;
      if (block >= blocks.count) continue;
      move_to_block(part, box, blocks, block, sums);
      counts += instruction_set.run_box(task, part, scratch[thread * lines_a_thread].bytes, own);
      if (counts.refused_tiles) next_ticket = blocks_a_region * threads;  // stops every thread
    }
    counts_by_thread[thread] = counts;
  });

  for (const Totals& totals : sums) totals.merge();
  Counts total = {};
  for (const Counts counts : counts_by_thread) total += counts;
  return total;
}

}  // namespace probserve
