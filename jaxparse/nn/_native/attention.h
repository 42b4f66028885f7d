// A transformer's self-attention, within each of some windows that lie end to end.
#pragma once

#include <cmath>

#include "decoders/_native/memory.h"
#include "tiles.h"

namespace jaxparse::INSTRUCTION_SET {

// In place. The row has room for whole vectors, and -inf in the rest of the last one.
inline void softmax(float* row, Index count) {
  Floats largest = all(-kInfinity), sums = {};
  for (Index i = 0; i < count; i += kLanes) largest = larger(largest, load(row + i));
  const float shift = across(largest, [](auto a, auto b) { return larger(a, b); });
  for (Index i = 0; i < count; i += kLanes) {
    const Floats terms = exp(load(row + i) - shift);
    store(row + i, terms), sums += terms;
  }
  const float total = lane_sum(sums);
  for (Index i = 0; i < count; i += kLanes) store(row + i, load(row + i) / total);
}

inline void attend(const Attention& problem, Range heads) {
  const Index hidden = problem.hidden, size = hidden / problem.heads;
  const int32_t *const first = problem.lengths, *const last = first + problem.windows;
  const Index most = blocks(*std::max_element(first, last), kStrip) * kStrip;
  const float scale = 1 / std::sqrt(float(size));

  Memory memory;
  float* const packed = memory.array<float>(double(most) * blocks(size, kStrip) * kStrip);
  float* const weights = memory.array<float>(double(most) * most);
  const float** const starts = memory.array<const float*>(most);
  Index slot = 0;
  for (const int32_t* length = first; length < last; slot += *length++) {
    const Index count = *length, pitch = blocks(count, kStrip) * kStrip;
    for (Index head = heads.begin; head < heads.end; ++head) {
      const auto at = [=](Index row) { return (slot + row) * hidden + head * size; };
      // Each key is a column.
      for (Index row = 0; row < pitch; ++row) {
        float* const column = packed + row / kStrip * kStrip * size + row % kStrip;
        for (Index k = 0; k < size; ++k) {
          column[k * kStrip] = row < count ? problem.key[at(row) + k] : 0;
        }
      }
      for (Index row = 0; row < count; ++row) starts[row] = problem.query + at(row);
      multiply<float>({starts, count}, {packed, size, count}, [=](Index row, Index key, Floats x) {
        store(weights + row * pitch + key, from(key) < int32_t(count) ? x * scale : -kInfinity);
      });

      for (Index row = 0; row < count; ++row) {
        softmax(weights + row * pitch, count);
        starts[row] = weights + row * pitch;
      }
      const auto value = [&](Index row) { return problem.value + at(row); };
      multiply<float>({starts, count}, pack(value, count, {0, size}, packed),
                      [=, outputs = problem.outputs](Index row, Index column, Floats x) {
                        store_first(size - column, outputs + at(row) + column, x);
                      });
    }
  }
  for (; slot < problem.slots; ++slot) {
    std::fill_n(problem.outputs + slot * hidden + heads.begin * size, heads.size() * size, 0.0f);
  }
}

}  // namespace jaxparse::INSTRUCTION_SET
