// Score tables run along the dependent, and a vector of spans runs down a diagonal of heads and
// dependents. Transposing square tiles gets from one to the other faster than gathering does.
#pragma once

#include <array>

#include "vectors.h"

namespace jaxparse::INSTRUCTION_SET {

using Tile = std::array<Floats, kLanes>;

template <size_t first, size_t... lane>
Floats interleaved(Floats a, Floats b, std::index_sequence<lane...>) {
  return Floats{(lane % 2 ? b : a)[first + lane / 2]...};
}

inline void transpose(Tile& tile) {
  constexpr auto lanes = std::make_index_sequence<kLanes>();
#pragma GCC unroll 4
  for (int round = 1; round < kLanes; round *= 2) {
    const Tile old = tile;
#pragma GCC unroll 8
    for (int i = 0; i < kLanes / 2; ++i) {
      tile[2 * i] = interleaved<0>(old[i], old[i + kLanes / 2], lanes);
      tile[2 * i + 1] = interleaved<kLanes / 2>(old[i], old[i + kLanes / 2], lanes);
    }
  }
}

// A tile of arcs: `kLanes` heads from `first` on, by as many widths from `narrowest` on.
//
// `row(h, d, is_arc)` is a vector of a table's entries from [h, d] on, and `diagonal(width)`
// points to one width's entries by head.
struct Arcs {
  int sign;
  Index first, narrowest, n;

  template <class Row, class Diagonal>
  void read(Row row, Diagonal diagonal) const {
    Tile tile;
    tile.fill(all(-kInfinity));
    for_each_head([&](int i, Index d, Ints is_arc) { tile[i] = row(first + i, d, is_arc); });
    transpose(tile);
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      if (width(i) <= n) store(diagonal(width(i)) + first, tile[i]);
    }
  }

  // The reverse, in which `row(h, d, is_arc, values)` stores.
  template <class Row, class Diagonal>
  void write(Row row, Diagonal diagonal) const {
    Tile tile;
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) tile[i] = load(diagonal(smaller(width(i), n)) + first);
    transpose(tile);
    for_each_head([&](int i, Index d, Ints is_arc) { row(first + i, d, is_arc, tile[i]); });
  }

  Index width(int lane) const { return narrowest + (sign > 0 ? lane : kLanes - 1 - lane); }

  // Those that have an arc of at least the narrowest width.
  template <class Visit>
  void for_each_head(Visit visit) const {
    const Index least = sign > 0 ? 0 : narrowest + 1, most = sign > 0 ? n - narrowest : n;
    for (Index h = larger(first, least); h <= smaller(first + kLanes - 1, most); ++h) {
      const Index d = h + sign * width(0);
      visit(int(h - first), d, (from(d) > 0) & (from(d) <= int(n)));
    }
  }
};

// The tiles of some widths, as far as a vector of spans can reach.
template <class Visit>
void for_each_tile(Index narrowest, Index n, Visit visit) {
  for (int sign : {1, -1}) {
    const Index last = sign > 0 ? n - narrowest : n + kLanes - 1;
    for (Index first = sign > 0 ? 0 : narrowest - 1; first <= last; first += kLanes) {
      visit(Arcs{sign, first, narrowest, n});
    }
  }
}

}  // namespace jaxparse::INSTRUCTION_SET
