// Philox4x32-10: Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3",
// 2011.
#pragma once

#include "math/lanes.h"

namespace probserve::PS_ISA {

// Four 32-bit words, each in the low half of a 64-bit lane. The high halves mean nothing.
template <class Bits>
struct PhiloxBlock {
  Bits words[4];
};

template <class Bits>
PS_INLINE PhiloxBlock<Bits> philox(PhiloxBlock<Bits> block, UInt64 key) {
  Bits low_key = key, high_key = key >> 32;
  PS_UNROLL
  for (int round = 0; round < 10; ++round) {
    const Bits* const x = block.words;
    const Bits first = Bits::of(instructions::multiply_words(x[0].raw, Bits(0xd2511f53).raw));
    const Bits second = Bits::of(instructions::multiply_words(x[2].raw, Bits(0xcd9e8d57).raw));
    block = {{(second >> 32) ^ (x[1] ^ low_key), second, (first >> 32) ^ (x[3] ^ high_key), first}};
    low_key = low_key + 0x9e3779b9;
    high_key = high_key + 0xbb67ae85;
  }
  return block;
}

}  // namespace probserve::PS_ISA
