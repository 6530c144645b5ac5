// The one tiled loop: walks a box, and runs each tile through the stages and the kernel.
// Compiled once for each instruction set.

#include "cpu/exports.h"
#include "cpu/stages.h"

namespace probserve::PS_ISA {
namespace {

// S is the type in memory, T the type computed in.
template <class S, class T>
class Loop {
 public:
  Loop(const Task& task, const Box& box, char* scratch)
      : task_(task), box_(box), scratch_(scratch), line_axis_(box.rank - 2) {
    tile_.components = box.components;
    tile_.cache = buffer(slot_count + 1);
    tile_.options = task.options;
  }

  Int64 run() {
    char* origins[slot_count];
    for (int slot = 0; slot < slot_count; ++slot) origins[slot] = box_.operands[slot].data;
    walk(0, origins);
    return outside_support_;
  }

 private:
  static constexpr Int64 width = Vector<T>::width;
  const Task& task_;
  const Box& box_;
  char* const scratch_;
  const int line_axis_;
  Tile tile_;
  Int64 outside_support_ = 0;

  static Int64 whole_vectors(Int64 lanes) { return (lanes + width - 1) / width * width; }

  char* buffer(int index) const { return scratch_ + index * task_.buffer_bytes; }
  char* spare() const { return buffer(slot_count); }

  bool is_cancelled() const { return __atomic_load_n(task_.cancelled, __ATOMIC_RELAXED); }

  void walk(int axis, char* const* origins) {
    if (axis == line_axis_) return run_plane(origins);
    for (Int64 i = 0; i < box_.shape[axis] && !is_cancelled(); ++i) {
      char* moved[slot_count];
      for (int slot = 0; slot < slot_count; ++slot) {
        moved[slot] = origins[slot] + i * box_.operands[slot].strides[axis];
      }
      walk(axis + 1, moved);
    }
  }

  void run_plane(char* const* origins) {
    const Int64 lines = box_.shape[line_axis_], lanes = box_.shape[line_axis_ + 1];
    const Int64 capacity = task_.buffer_bytes / sizeof(T);
    // Lines are kept together where they are components, or are closer in memory than lanes.
    const Int64 kept_lines = box_.lines_are_short ? lines : 1;
    const Int64 length = smaller(lanes, capacity / kept_lines / width * width);
    const Int64 depth = capacity / whole_vectors(length);

    for (Int64 line = 0; line < lines; line += depth) {
      for (Int64 lane = 0; lane < lanes && !is_cancelled(); lane += length) {
        tile_.depth = smaller(depth, lines - line);
        tile_.length = smaller(length, lanes - lane);
        run_tile(origins, {line, lane});
      }
    }
  }

  void run_tile(char* const* origins, Position at) {
    Window windows[slot_count];
    for (int slot = 0; slot < slot_count; ++slot) {
      const Int64* strides = box_.operands[slot].strides + line_axis_;
      windows[slot] = {origins[slot] + at.line * strides[0] + at.lane * strides[1], strides[0],
                       strides[1]};
      tile_.streams[slot] = stream_for(slot, windows[slot]);
    }
    for (int slot = 0; slot < value_slot; ++slot) {
      if (is_staged(slot, windows[slot])) stage_in(windows[slot], tile_.streams[slot]);
    }
    outside_support_ += task_.compute(tile_);
    for (int slot = value_slot; slot < slot_count; ++slot) {
      if (is_staged(slot, windows[slot])) stage_out(slot, windows[slot]);
    }
  }

  bool is_staged(int slot, Window window) const {
    return window.data && window.data != tile_.streams[slot].data;
  }

  Stream stream_for(int slot, Window window) const {
    if (!window.data) return {buffer(slot), 0, 0};  // results that nobody wants land on one vector
    const Int64 line_bytes = whole_vectors(tile_.length) * sizeof(T);
    if (box_.operands[slot].is_sum) return {buffer(slot), line_bytes, -1};
    if (sizeof(S) == sizeof(T) && window.lane_stride == sizeof(T) && tile_.length >= width) {
      return {window.data, window.line_stride, -1};
    }
    const Int64 pitch = window.lane_stride ? line_bytes : width * sizeof(T);
    return {buffer(slot), window.line_stride ? pitch : 0, window.lane_stride ? -1 : 0};
  }

  Int64 distinct_lines(Window window) const { return window.line_stride ? tile_.depth : 1; }
  Int64 distinct_lanes(Window window) const { return window.lane_stride ? tile_.length : 1; }

  void stage_in(Window window, Stream stream) const {
    for (Int64 line = 0; line < distinct_lines(window); ++line) {
      Stages<S, T>::gather(stream.data + line * stream.line_stride,
                           window.data + line * window.line_stride, window.lane_stride,
                           distinct_lanes(window), spare());
    }
  }

  void stage_out(int slot, Window window) const {
    const Operand& operand = box_.operands[slot];
    const Stream& stream = tile_.streams[slot];
    if constexpr (Element<T>::is_float) {
      if (operand.is_sum) {
        return accumulate<T>(window, operand.lost_offset, stream, tile_.depth, tile_.length);
      }
    }
    for (Int64 line = 0; line < distinct_lines(window); ++line) {
      Stages<S, T>::scatter(window.data + line * window.line_stride, window.lane_stride,
                            stream.data + line * stream.line_stride, distinct_lanes(window),
                            spare());
    }
  }
};

Int64 run_box(const Task& task, const Box& box, char* scratch) {
  return for_dtype(task.dtype, [&](auto stored, auto computed) {
    return Loop<decltype(stored), decltype(computed)>(task, box, scratch).run();
  });
}

}  // namespace

extern const InstructionSet instruction_set;
const InstructionSet instruction_set = {find_density, find_operator, run_box};

}  // namespace probserve::PS_ISA
