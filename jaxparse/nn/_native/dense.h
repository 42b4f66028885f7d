// A dense layer and its weights' gradient, over the real slots of a batch.
#pragma once

#include <utility>

#include "bfloat16.h"

namespace jaxparse::INSTRUCTION_SET {

// Calls `use(slots, count)` with the real slots, in order and at most kMost at a time.
template <Index kMost, class Use>
void each_block(Slots slots, Use use) {
  Index block[kMost], count = 0;
  for (Index slot = 0; slot < slots.count; ++slot) {
    if (slots.is_real[slot]) block[count++] = slot;
    if (count == kMost || (count && slot + 1 == slots.count)) use(block, std::exchange(count, 0));
  }
}

inline void clear_padding(Slots slots, float* values, Index size, Index pitch) {
  for (Index slot = 0; values && slot < slots.count; ++slot) {
    if (!slots.is_real[slot]) std::fill_n(values + slot * pitch, size, 0.0f);
  }
}

template <class Product>
void dense(const Dense& problem, Range columns) {
  constexpr Index kBlock = 768;
  const Matrix& matrix = problem.matrix;
  clear_padding(problem.slots, problem.outputs + columns.begin, columns.size(), matrix.columns);

  const Index panel = Product::panel(matrix.rows);
  Memory memory;
  Product product(matrix, std::min(kBlock, problem.slots.count), panel, memory);
  each_block<kBlock>(problem.slots, [&](const Index* slots, Index count) {
    const float* inputs[kBlock];
    for (Index row = 0; row < count; ++row) inputs[row] = problem.inputs + slots[row] * matrix.rows;
    product.take_rows({inputs, count});
    for (Index first = columns.begin; first < columns.end; first += panel) {
      const Index width = std::min(panel, columns.end - first), pitch = matrix.columns;
      const float* const bias = problem.bias ? problem.bias + first : nullptr;
      float* const outputs = problem.outputs + first;
      product.take_columns({first, first + width});
      product.each([=](Index row, Index column, Floats values) {
        if (bias) values += load_first(width - column, bias + column);
        store_first(width - column, outputs + slots[row] * pitch + column, values);
      });
    }
  });
}

// The slots are the depth of this product, so each block of them adds to the whole result.
template <class Product>
void outer(const Outer& problem, Range columns) {
  const Index height = problem.left_size, pitch = problem.right_size;
  std::fill_n(problem.sums + columns.begin, columns.size(), 0.0f);
  bool is_first = true;

  Memory memory;
  Product product(problem, memory);
  each_block<Product::kBlock>(problem.slots, [&](const Index* slots, Index count) {
    const auto right_row = [&](Index k) { return problem.right + slots[k] * pitch; };
    product.take_left([&](Index k) { return problem.left + slots[k] * height; }, count);
    for (Index first = columns.begin; first < columns.end; first += Product::kColumns) {
      const Index width = std::min(Product::kColumns, columns.end - first);
      float *const products = problem.products + first, *const sums = problem.sums + first;
      product.times(right_row, count, {first, first + width},
                    [=](Index row, Index column, Floats values) {
                      float* const at = products + row * pitch + column;
                      if (!is_first) values += load_first(width - column, at);
                      store_first(width - column, at, values);
                    });
      for (Index k = 0; k < count; ++k) {
        for (Index column = 0; column < width; column += kLanes) {
          const Index left = width - column;
          store_first(
              left, sums + column,
              load_first(left, sums + column) + load_first(left, right_row(k) + first + column));
        }
      }
    }
    is_first = false;
  });
  for (Index row = 0; is_first && row < height; ++row) {
    std::fill_n(problem.products + row * pitch + columns.begin, columns.size(), 0.0f);
  }
}

}  // namespace jaxparse::INSTRUCTION_SET
