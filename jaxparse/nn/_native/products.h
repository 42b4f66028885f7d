// Rows of floats times a matrix of weights, in either precision.
//
// Both classes work alike: after `take_rows` and `take_columns`, in any order and as often as
// either changes, `each(finish)` calls `finish(row, column, values)` for each vector of the
// product. Columns count from the first that was taken.
#pragma once

#include <cstring>

#include "decoders/_native/memory.h"
#include "tiles.h"

namespace jaxparse::INSTRUCTION_SET {

class FloatProduct {
 public:
  FloatProduct(const Matrix& matrix, Index /*most_rows*/, Index most_columns, Memory& memory)
      : matrix_(matrix),
        packed_(memory.array<float>(double(matrix.rows) * blocks(most_columns, kStrip) * kStrip)) {}

  void take_rows(Rows<float> rows) { rows_ = rows; }

  void take_columns(Range columns) {
    const auto row = [this](Index k) { return matrix_.floats + k * matrix_.columns; };
    strips_ = matrix_.transposed ? pack_transposed(matrix_.floats, matrix_.rows, columns, packed_)
                                 : pack(row, matrix_.rows, columns, packed_);
  }

  template <class Finish>
  void each(Finish finish) const {
    multiply(rows_, strips_, finish);
  }

 private:
  const Matrix matrix_;
  float* const packed_;
  Rows<float> rows_ = {};
  Strips<float> strips_ = {};
};

class Int8Product {
 public:
  Int8Product(const Matrix& matrix, Index most_rows, Index /*most_columns*/, Memory& memory)
      : matrix_(matrix),
        pitch_(blocks(matrix.rows, 16) * 4),
        words_(memory.array<int32_t>(double(most_rows) * pitch_)),
        starts_(memory.array<const int32_t*>(most_rows)),
        grids_(memory.array<Grid>(most_rows)) {}

  void take_rows(Rows<float> rows) {
    count_ = rows.count;
    for (Index row = 0; row < count_; ++row) {
      starts_[row] = words_ + row * pitch_;
      grids_[row] = quantise(rows.starts[row], matrix_.rows, words_ + row * pitch_);
    }
  }

  void take_columns(Range columns) { columns_ = columns; }

  template <class Finish>
  void each(Finish finish) const {
    const Index depth = 2 * blocks(matrix_.rows, 8), width = columns_.size();
    const float *scales = matrix_.scales + columns_.begin, *sums = matrix_.sums + columns_.begin;
    multiply<int32_t>(
        {starts_, count_}, {matrix_.words + columns_.begin * depth, depth, width},
        [=, grids = grids_](Index row, Index column, Ints products) {
          const Grid grid = grids[row];
          const Floats steps = multiply_add(-grid.zero, load_first(width - column, sums + column),
                                            __builtin_convertvector(products, Floats));
          finish(row, column, steps * (grid.step * load_first(width - column, scales + column)));
        });
  }

 private:
  // A row's values are (byte - zero) * step.
  struct Grid {
    float step, zero;
  };

  // Rounds a row to the grid that `_rounded` in nn/_int8.py defines.
  static Grid quantise(const float* row, Index size, int32_t* into) {
    Floats lows = {}, highs = {}, nans = {};
    for (Index i = 0; i < size; i += kLanes) {
      const Floats values = load_first(size - i, row + i);
      lows = smaller(lows, values), highs = larger(highs, values), nans += 0 * values;
    }
    const float low = across(lows, [](auto a, auto b) { return smaller(a, b); });
    const float high = across(highs, [](auto a, auto b) { return larger(a, b); });
    const float step = larger(high - low, 1e-30f) / 254, per_step = 1 / step;
    // Adding this leaves the nearest integer in the low bits.
    const auto rounded = [=](Floats x) { return multiply_add(per_step, x, all(0x1.8p23f)); };
    const float zero = 0x1.8p23f - rounded(all(low))[0];

    using Bytes = uint8_t __attribute__((vector_size(kLanes)));
    for (Index i = 0; i < size; i += kLanes) {
      const Bytes bytes =
          __builtin_convertvector(Ints(rounded(load_first(size - i, row + i)) + zero), Bytes);
      std::memcpy(into + i / 4, &bytes, kLanes);
    }
    return {step + lane_sum(nans), zero};
  }

  const Matrix matrix_;
  const Index pitch_;
  int32_t* const words_;
  const int32_t** const starts_;
  Grid* const grids_;
  Index count_ = 0;
  Range columns_ = {};
};

}  // namespace jaxparse::INSTRUCTION_SET
