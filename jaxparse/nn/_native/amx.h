// Products on Intel's matrix unit, AMX, whose registers are tiles of 16 x 16 words.
//
// The instructions are written out, so that the code around them needs no more than AVX-512, and so
// that the compiler knows what they touch.
#pragma once

#include "decoders/_native/memory.h"
#include "tiles.h"

namespace jaxparse::INSTRUCTION_SET {

constexpr Index kTile = 16;

// The left side of a product, with room for whole tiles.
template <class Word>
struct TileRows {
  Word** starts;
  Index pitch, count;
};

// A pitch of an odd number of cache lines keeps a tile's rows in different sets of the cache.
template <class Word>
TileRows<Word> tile_rows(Index most_rows, Index depth, Memory& memory) {
  const Index pitch = (blocks(depth, kTile) | 1) * kTile;
  const Index room = blocks(most_rows, kTile) * kTile;
  Word* const words = memory.array<Word>(double(room) * pitch);
  Word** const starts = memory.array<Word*>(room);
  for (Index row = 0; row < room; ++row) starts[row] = words + row * pitch;
  return {starts, pitch, 0};
}

// The columns to take at a time: as many as stay in the second cache, for long runs of memory.
inline Index wide_panel(Index depth) {
  constexpr Index kWords = 1 << 17;
  return std::max<Index>(1, kWords / depth / kPanel) * kPanel;
}

#if defined(JAXPARSE_HAS_AMX) && defined(__AVX512F__)
#define JAXPARSE_USES_AMX

// The right side streams past the left, and is not to push that out of the nearest cache.
template <int kRegister>
void stream_tile(const void* words) {
  asm volatile("tileloaddt1 (%0,%1,4), %%tmm%c2" ::"r"(words), "r"(kStrip), "i"(kRegister)
               : "memory");
}

template <int kRegister>
void load_tile(const void* words, Index pitch) {
  asm volatile("tileloadd (%0,%1,4), %%tmm%c2" ::"r"(words), "r"(pitch), "i"(kRegister) : "memory");
}

// Registers 0 to 3 hold sums, 4 and 5 the left side, and 6 and 7 the right.
template <class Sums, int kSums>
void add_tile_terms() {
  if constexpr (std::is_same_v<Sums, Ints>) {
    asm volatile("tdpbusd %%tmm%c0, %%tmm%c1, %%tmm%c2" ::"i"(6 + kSums % 2), "i"(4 + kSums / 2),
                 "i"(kSums));
  } else {
    asm volatile("tdpbf16ps %%tmm%c0, %%tmm%c1, %%tmm%c2" ::"i"(6 + kSums % 2), "i"(4 + kSums / 2),
                 "i"(kSums));
  }
}

template <int kRegister, class Sums>
void take_tile(Sums (&sums)[2 * kTile][2]) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)\n tilezero %%tmm%c2" ::"r"(
                   &sums[kRegister / 2 * kTile][kRegister % 2]),
               "r"(sizeof(sums[0])), "i"(kRegister)
               : "memory");
}

// As `multiply`, in int8 or bfloat16. The depth is a multiple of kTile.
template <class Word, class Finish>
void multiply_on_amx(TileRows<Word> left, Strips<Word> right, Finish finish) {
  using Sums = VectorOf<Word>;
  if (left.count == 0) return;
  alignas(64) static constexpr struct {
    uint8_t palette[16] = {1};
    uint16_t bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
  } kShapes;
  asm volatile("ldtilecfg %0" ::"m"(kShapes));  // which also clears the tiles
  for (Index top = 0; top < left.count; top += 2 * kTile) {
    const bool is_tall = top + kTile < left.count;
    for (Index column = 0; column < right.columns; column += 2 * kTile) {
      const bool is_wide = column + kTile < right.columns;
      for (Index k = 0; k < right.depth; k += kTile) {
        const Word* const a = left.starts[top] + k;
        const Word* const b = right.column(column) + k * kStrip;
        load_tile<4>(a, left.pitch), stream_tile<6>(b), add_tile_terms<Sums, 0>();
        if (is_wide) stream_tile<7>(b + right.depth * kStrip), add_tile_terms<Sums, 1>();
        if (is_tall) load_tile<5>(a + kTile * left.pitch, left.pitch), add_tile_terms<Sums, 2>();
        if (is_tall && is_wide) add_tile_terms<Sums, 3>();
      }
      Sums sums[2 * kTile][2];
      take_tile<0>(sums), take_tile<1>(sums);
      if (is_tall) take_tile<2>(sums), take_tile<3>(sums);
      for (Index row = 0; row < std::min(2 * kTile, left.count - top); ++row) {
        finish(top + row, column, sums[row][0]);
        if (is_wide) finish(top + row, column + kTile, sums[row][1]);
      }
    }
  }
  asm volatile("tilerelease");
}

#endif

}  // namespace jaxparse::INSTRUCTION_SET
