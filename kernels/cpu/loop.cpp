// The one tiled loop: walks a box, and runs each tile through the stages and the kernel.
// Compiled once for each instruction set.

#include "cpu/bounds.h"
#include "cpu/count_table.h"
#include "cpu/exports.h"
#include "cpu/past_cache.h"
#include "cpu/quantile_table.h"
#include "cpu/stages.h"
#include "cpu/transpose.h"

namespace probserve::PS_ISA {
namespace {

static_assert(shortest_lanes * sizeof(HeavyVector) <= tile_bytes,
              "a vector of short rows must fit");

// S is the type in memory, T the type computed in.
template <class S, class T>
class Loop {
 public:
  Loop(const Task& task, const Box& box, char* scratch, Watch& watch)
      : task_(task), box_(box), scratch_(scratch), watch_(watch), line_axis_(box.rank - 2) {
    tile_.components = box.components;
    tile_.cache = buffer(staging_buffers);
    tile_.options = task.options;
    tile_.watch = &watch;
    for (int slot = 0; slot < slot_count; ++slot) {
      if (box.operands[slot].data) {
        present_[present_count_++] = slot;
      } else {
        tile_.streams[slot] = {buffer(slot), 0, 0};  // results that nobody wants land on one vector
      }
    }
  }

  Counts run() {
    char* origins[slot_count];
    for (int slot = 0; slot < slot_count; ++slot) origins[slot] = box_.operands[slot].data;
    walk(0, origins);
    if (box_.outgrows_cache) finish_stores_past_cache();
    return counts_;
  }

 private:
  static constexpr Int64 width_ = paired_width<T>;  // no kernel's vector has more lanes
  const Task& task_;
  const Box& box_;
  char* const scratch_;
  Watch& watch_;
  const int line_axis_;
  Tile tile_ = {};
  int present_[slot_count], present_count_ = 0;
  Window windows_[slot_count];
  Counts counts_ = {};

  Int64 whole_vectors(Int64 lanes) const { return (lanes + width_ - 1) / width_ * width_; }

  char* buffer(int index) const { return scratch_ + index * (task_.buffer_bytes + buffer_gap); }
  char* spare() const { return buffer(slot_count); }

  bool is_stopped() const { return counts_.refused_tiles || watch_.must_stop(task_.is_heavy); }

  void walk(int axis, char* const* origins) {
    if (axis == line_axis_) return run_plane(origins);
    for (Int64 i = 0; i < box_.shape[axis] && !is_stopped(); ++i) {
      char* moved[slot_count];
      for (int slot = 0; slot < slot_count; ++slot) {
        moved[slot] = origins[slot] + i * box_.operands[slot].strides[axis];
      }
      walk(axis + 1, moved);
    }
  }

  // Whether its elements are in memory, in the type computed in, and need no looking up.
  bool is_plain(int slot) const {
    return sizeof(S) == sizeof(T) && !is_grouped(slot) && !box_.operands[slot].is_position;
  }

  bool lies_as_wanted(int slot, Int64 lane_stride) const {
    return is_plain(slot) && lane_stride == sizeof(T);
  }

  // Whether some operand's whole tile passes through its buffer, and not just a vector a line.
  bool fills_a_buffer() const {
    for (int i = 0; i < present_count_; ++i) {
      const int slot = present_[i];
      const Int64 lane_stride = box_.operands[slot].strides[line_axis_ + 1];
      if (box_.operands[slot].is_sum || slot == group_slot) return true;
      if (lane_stride && !lies_as_wanted(slot, lane_stride)) return true;
    }
    return box_.components != Components::none;
  }

  void run_plane(char* const* origins) {
    const Int64 lines = box_.shape[line_axis_], lanes = box_.shape[line_axis_ + 1];
    const Int64 buffered = task_.buffer_bytes / sizeof(T);
    const Int64 capacity =
        task_.is_heavy || fills_a_buffer() ? buffered : unbuffered_tile_bytes / sizeof(T);
    // Lines are kept together where they are components, or are closer in memory than lanes.
    const Int64 kept_lines = box_.lines_are_short ? lines : 1;
    const Int64 longest = task_.has_counts ? buffered : capacity;  // as a table has room for
    const Int64 length = smaller(lanes, longest / kept_lines / width_ * width_);
    const Int64 depth = smaller(capacity / whole_vectors(length), buffered / width_);

    for (Int64 line = 0; line < lines; line += depth) {
      for (Int64 lane = 0; lane < lanes; lane += length) {
        if (is_stopped()) return;
        tile_.depth = smaller(depth, lines - line);
        tile_.length = smaller(length, lanes - lane);
        run_tile(origins, {line, lane});
      }
    }
  }

  void run_tile(char* const* origins, Position at) {
    // The groups come last, and the others' streams depend on them.
    for (int i = present_count_ - 1; i >= 0; --i) {
      const int slot = present_[i];
      const Int64* strides = box_.operands[slot].strides + line_axis_;
      windows_[slot] = {origins[slot], strides[0], strides[1]};
      windows_[slot].data = windows_[slot].at(at);
      tile_.streams[slot] = stream_for(slot);
      if (slot < value_slot && is_staged(slot)) stage_in(slot);
    }
    if (!is_in_bounds()) {
      ++counts_.refused_tiles;
      return;
    }
    counts_ += compute();
    for (int i = 0; i < present_count_; ++i) {
      const int slot = present_[i];
      if (slot < value_slot || slot == group_slot || !is_staged(slot)) continue;
      box_.operands[slot].is_sum ? add_up(slot) : stage_out(slot);
    }
  }

  bool is_in_bounds() const {
    for (int i = 0; i < task_.bounds_count; ++i) {
      if (!is_within<T>(task_.bounds[i], tile_)) return false;
    }
    return true;
  }

  Counts compute() const {
    if constexpr (Element<T>::is_float) {
      if (task_.has_counts && suits_a_table(tile_)) {
        return task_.reach ? QuantileTable::run(task_, tile_)
                           : CountTable<T>::run(task_.compute, tile_);
      }
    }
    return task_.compute(tile_);
  }

  // A position is no address, and may by chance equal its buffer's.
  bool is_staged(int slot) const {
    return box_.operands[slot].is_position || windows_[slot].data != tile_.streams[slot].data;
  }

  bool is_grouped(int slot) const { return box_.operands[slot].group_count != 0; }

  bool varies_by_line(int slot) const {
    return windows_[slot].line_stride || (is_grouped(slot) && windows_[group_slot].line_stride);
  }

  bool varies_by_lane(int slot) const {
    return windows_[slot].lane_stride || (is_grouped(slot) && windows_[group_slot].lane_stride);
  }

  Int64 distinct_lines(int slot) const { return varies_by_line(slot) ? tile_.depth : 1; }
  Int64 distinct_lanes(int slot) const { return varies_by_lane(slot) ? tile_.length : 1; }

  Stream stream_for(int slot) const {
    const Window& window = windows_[slot];
    const Int64 line_bytes = whole_vectors(tile_.length) * sizeof(T);
    if (box_.operands[slot].is_sum) return {buffer(slot), line_bytes, -1};
    if (lies_as_wanted(slot, window.lane_stride) && tile_.length >= width_) {
      // With rows that end inside a cache line, the two kinds of store would meet in one.
      const bool outgrows_cache = box_.outgrows_cache && window.line_stride % cache_line_bytes == 0;
      return {window.data, window.line_stride, -1, outgrows_cache};
    }
    const Int64 pitch = varies_by_lane(slot) ? line_bytes : width_ * sizeof(T);
    return {buffer(slot), varies_by_line(slot) ? pitch : 0, varies_by_lane(slot) ? -1 : 0};
  }

  char* staged_line(int slot, Int64 line) const {
    return tile_.streams[slot].data + line * tile_.streams[slot].line_stride;
  }

  GroupedLine grouped_line(int slot, Int64 line) const {
    return {box_.operands[slot], windows_[slot], windows_[group_slot], line};
  }

  // Whether the tile's lanes are short rows that lie as they are wanted, but turned.
  bool is_turned(int slot) const {
    const Window& window = windows_[slot];
    return is_plain(slot) && window.line_stride == sizeof(T) && window.lane_stride &&
           tile_.depth >= 2 && tile_.length >= width_;
  }

  template <bool IntoLines>
  void turn(int slot) const {
    const Rows lines = {tile_.streams[slot].data, tile_.streams[slot].line_stride};
    const Rows rows = {windows_[slot].data, windows_[slot].lane_stride};
    transpose<T, IntoLines>(lines, rows, tile_.length, tile_.depth);
  }

  void stage_in(int slot) const {
    if (is_turned(slot)) return turn<true>(slot);
    const Int64 count = distinct_lanes(slot);
    for (Int64 line = 0; line < distinct_lines(slot); ++line) {
      Window from = windows_[slot];
      if (box_.operands[slot].is_position) {
        count_up(staged_line(slot, line), from.at({line, 0}) - Operand::origin(), from.lane_stride,
                 whole_vectors(count));
        continue;
      }
      if (is_grouped(slot)) {
        grouped_line(slot, line).template gather<S>(spare(), count);
        from = {spare(), 0, sizeof(S)};
      }
      Stages<S, T>::gather(staged_line(slot, line), from.at({line, 0}), from.lane_stride, count,
                           spare());
      if (varies_by_lane(slot) && count < width_) pad<T>(staged_line(slot, line), count, width_);
    }
  }

  void stage_out(int slot) const {
    if (is_turned(slot)) return turn<false>(slot);
    const Window& to = windows_[slot];
    for (Int64 line = 0; line < distinct_lines(slot); ++line) {
      Stages<S, T>::scatter(to.at({line, 0}), to.lane_stride, staged_line(slot, line),
                            distinct_lanes(slot), spare());
    }
  }

  void add_up(int slot) const {
    if constexpr (Element<T>::is_float) {
      // A vector sample has one value, not one a component.
      const Components shared = slot == value_slot ? box_.components : Components::none;
      const Int64 depth = shared == Components::along_lines ? 1 : tile_.depth;
      const Int64 length = shared == Components::along_lanes ? 1 : tile_.length;
      if (!is_grouped(slot)) {
        const Int64 lost_offset = box_.operands[slot].lost_offset;
        return accumulate<T>(windows_[slot], lost_offset, tile_.streams[slot], depth, length);
      }
      for (Int64 line = 0; line < depth; ++line) {
        grouped_line(slot, line).template accumulate<T>(staged_line(slot, line), length);
      }
    }
  }
};

TileFinder* finder_of(const char* loop) {
  const auto is = [&](const char* name) { return __builtin_strcmp(loop, name) == 0; };
  if (is("density") || is("vector_density")) return find_density;
  if (is("hessian") || is("vector_hessian")) return find_hessian;
  if (is("draw") || is("vector_draw")) return find_draw;
  if (is("tail")) return find_tail;
  if (is("quantile")) return find_quantile;
  if (is("function")) return find_function;
  return is("reach") ? find_reach : find_operator;
}

Counts run_box(const Task& task, const Box& box, char* scratch, Watch& watch) {
  return for_dtype(task.dtype, [&](auto stored, auto computed) {
    using S = decltype(stored);
    using T = decltype(computed);
    if constexpr (Element<T>::is_float) {
      if (task.is_heavy) return Loop<S, double>(task, box, scratch, watch).run();
    }
    return Loop<S, T>(task, box, scratch, watch).run();
  });
}

}  // namespace

extern const InstructionSet instruction_set = {finder_of, run_box, run_rows};

}  // namespace probserve::PS_ISA
