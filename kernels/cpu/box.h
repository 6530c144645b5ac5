// What the code compiled once hands to the code compiled for each instruction set. Plain data.
#pragma once

#include "math/portability.h"
#include "options.h"
#include "slots.h"

namespace probserve {

// As NumPy has them: float16 to float64, int8, uint8, int32 or int64.
struct Dtype {
  char kind;
  int size;
};

constexpr int max_rank = 40;  // counting only axes longer than 1

// Box::operands and Tile::streams hold one more array: the int64 groups, which no kernel sees.
constexpr int group_slot = gradients_end;
constexpr int slot_count = group_slot + 1;

struct Operand {
  char* data;               // null if absent; need not be aligned
  Int64 strides[max_rank];  // in bytes, and 0 along an axis that it is stretched or summed over
  Int64 group_count;        // if not 0, each element's group chooses one of this many entries,
  Int64 group_stride;       // which are this many bytes apart
  bool is_sum;              // float64 totals to add to, in place of elements to overwrite
  bool is_position;         // has no memory: each element is its own distance from `origin()`
  Int64 lost_offset;        // from a total to its rounding error, in bytes; 0 if none is kept

  PS_INLINE static char* origin() { return reinterpret_cast<char*>(4096); }
};

// Where the components of a vector sample lie in a tile, which always holds all of them.
enum class Components { none, along_lines, along_lanes };

// An index space and the arrays over it. Vectors run along the last axis (the lanes), and a tile
// is a few lines of them along the axis before.
struct Box {
  int rank;  // at least 2
  Int64 shape[max_rank];
  Operand operands[slot_count];
  bool lines_are_short;  // the lines are a row's few samples, and the lanes run across rows
  Components components;
  bool outgrows_cache;  // the outputs of the whole call do
};

// A tile's view of an operand: in the compute type, and contiguous along the lanes.
struct Stream {
  char* data;
  Int64 line_stride;  // in bytes
  Int64 lane_mask;    // all ones; or 0 if one vector serves the whole line
  bool outgrows_cache = false;
};

struct Watch;

struct Tile {
  Int64 depth, length;  // a line shorter than a vector is padded to one
  Stream streams[slot_count];
  Components components;
  char* cache;  // `cache_buffers` that a kernel may use as it likes
  Options options;
  Watch* watch;
};

struct Counts {
  Int64 outside_support;
  Int64 missing;            // samples that a likelihood dropped for being NaN
  Int64 refused_tiles = 0;  // for an input out of bounds; the outputs then mean nothing

  PS_INLINE void operator+=(Counts more) {
    outside_support += more.outside_support;
    missing += more.missing;
    refused_tiles += more.refused_tiles;
  }
};

using TileFunction = Counts (*)(const Tile&);

constexpr Int64 tile_bytes = 8192;  // for each operand, so that a tile's work stays in L1
constexpr Int64 unbuffered_tile_bytes = 8 * tile_bytes;  // if none is buffered
constexpr Int64 shortest_lanes = 64;  // vectors run across rows that are shorter than this
constexpr Int64 widest_register = 64;
// Between buffers. Addresses that are a multiple of 4096 apart compete for the same places in L1.
constexpr Int64 buffer_gap = 5 * widest_register;
constexpr int staging_buffers = slot_count + 1;  // and one for the stages' own use

// The kernel's cache, in buffers: a few numbers for each component, or a copy of the tile.
constexpr int cache_buffers(Components components) {
  return components == Components::none ? slot_count + 1 : 3;
}

// The input in `slot` must lie from `lowest` to `highest`, and above any in `floor_slot`.
struct Bounds {
  int slot;
  double lowest, highest;
  bool excludes_zero, is_whole;
  int floor_slot;  // or -1
};

// Why a call may end early. Each thread has its own copy.
struct Watch {
  UInt8* cancelled;          // another thread may set it
  double seconds_allowed;    // from the start of the call, after which `cancelled` is set
  bool (*is_interrupted)();  // or null; asked now and then, on the calling thread
  double started = 0, last_asked = 0;
  unsigned tiles = 0;

  void start();
  bool must_stop(bool is_heavy);  // asked before each tile, and each retry on Wide
};

struct Task {
  TileFunction compute;
  TileFunction reach;  // if `compute` finds the quantiles of counts: see families/quantile.h
  Dtype dtype;
  bool is_heavy;  // it computes in float64 whatever the dtype, and an element may take long
  Options options;
  bool has_counts;         // the samples, or the quantiles, should be whole numbers
  Int64 buffer_bytes = 0;  // at least tile_bytes
  Bounds bounds[max_inputs + 1] = {};
  int bounds_count = 0;
};

// Gives null for an unknown name or dtype.
using TileFinder = TileFunction(const char* name, Dtype, bool with_gradients);

namespace model {
struct Pass;
struct Workspace;
}  // namespace model

// What each instruction set's code exports.
struct InstructionSet {
  TileFinder* (*finder_of)(const char* loop);
  Counts (*run_box)(const Task&, const Box&, char* scratch, Watch&);
  void (*run_rows)(const model::Pass&, const model::Workspace&, Int64 first, Int64 end);
};

}  // namespace probserve
