// The scores of parts, from values that are computed once for each word.
#pragma once

#include "arithmetic.h"
#include "decoders/_native/memory.h"
#include "problems.h"

namespace jaxparse::INSTRUCTION_SET {

// Calls `score(part, sentence, numbers)` for a share of the parts, with each array's number there.
template <class Score>
void each_part(const Parts& parts, Share share, Score score) {
  const Index axes = parts.shape.size(), arrays = parts.numbers.size(), width = parts.shape.back();
  const Index rows = parts.count() / width, per_sentence = parts.count() / parts.shape[0];
  for (Index row = rows * share.index / share.count; row < rows * (share.index + 1) / share.count;
       ++row) {
    const int32_t* starts[kMostNumbers];
    for (Index i = 0; i < arrays; ++i) starts[i] = parts.numbers[i].values;
    for (Index axis = axes - 2, rest = row; axis >= 0; rest /= parts.shape[axis--]) {
      const Index index = rest % parts.shape[axis];
      for (Index i = 0; i < arrays; ++i) starts[i] += index * parts.numbers[i].strides[axis];
    }
    const Index sentence = row * width / per_sentence;
    for (Index column = 0; column < width; ++column) {
      int32_t numbers[kMostNumbers];
      for (Index i = 0; i < arrays; ++i)
        numbers[i] = starts[i][column * parts.numbers[i].strides.back()];
      score(row * width + column, axes > 1 ? sentence : column, numbers);
    }
  }
}

// `_mlp` of nn/_scorers.py, with so many roles.
template <int kRoles>
JAXPARSE_FLATTEN void mlp_scores(const PartMlp& mlp, Share share) {
  const Index size = mlp.factors[0].size;
  float total = 0;
  for (Index unit = 0; unit < size; ++unit) total += mlp.output[unit];
  each_part(mlp.parts, share, [&](Index part, Index sentence, const int32_t* positions) {
    const float* factors[kRoles];
    for (int role = 0; role < kRoles; ++role)
      factors[role] = mlp.factors[role].at(sentence, positions[role]);
    const auto terms = [&](Index unit, Index count) {
      Floats product = load_first(count, factors[0] + unit);
#pragma GCC unroll 4
      for (int role = 1; role < kRoles; ++role) product *= load_first(count, factors[role] + unit);
      return load_first(count, mlp.output + unit) / (1 + product);
    };
    Floats sums = {};
    Index unit = 0;
    for (; unit + kLanes <= size; unit += kLanes) sums += terms(unit, kLanes);
    if (unit < size) sums += terms(unit, size - unit);
    mlp.scores[part] = total - 2 * lane_sum(sums);
  });
}

// `mix` of nn/_hashing.py.
inline uint32_t mix(uint32_t value) {
  value = (value ^ (value >> 16)) * 0x85EBCA6B;
  value = (value ^ (value >> 13)) * 0xC2B2AE35;
  return value ^ (value >> 16);
}

// Calls `use(hash)` for each feature of a part: each template, joined with each context.
template <int kLetters, class Use>
void each_feature(const Features& features, Index sentence, const int32_t* numbers, Use use) {
  const uint32_t* terms[kLetters];
  for (int i = 0; i < kLetters; ++i) terms[i] = features.terms[i].at(sentence, numbers[i]);
  const uint32_t contexts = features.parts.numbers.size() - kLetters;
  for (uint32_t context = 0; context < contexts; ++context) {
    const uint32_t salt = mix(uint32_t(numbers[kLetters + context]) * contexts + context);
    for (Index t = 0; t < features.terms[0].size; ++t) {
      uint32_t hash = salt;
#pragma GCC unroll 4
      for (int i = 0; i < kLetters; ++i) hash += terms[i][t];
      use(hash);
    }
  }
}

// `_sum_weights` of nn/_sparse.py, with so many letters and one weight for each feature.
//
// The weights are too many for the cache. A block of parts therefore finds all its slots first, and
// the loop that reads them is short enough for the processor to await many at once.
template <int kLetters>
JAXPARSE_FLATTEN void sum_weights(const Features& features, Share share) {
  constexpr Index kBlock = 128;
  const Index per_part = features.terms[0].size * (features.parts.numbers.size() - kLetters);
  const uint32_t last = features.count - 1;
  Memory memory;
  uint32_t *const slots = memory.array<uint32_t>(kBlock * per_part), *end = slots;
  float* scores = nullptr;
  const auto read_block = [&] {
    for (const uint32_t* slot = slots; slot < end; slot += per_part) {
      float sum = 0;
      for (Index i = 0; i < per_part; ++i) sum += features.weights[slot[i]];
      *scores++ = sum;
    }
    end = slots;
  };
  each_part(features.parts, share, [&](Index part, Index sentence, const int32_t* numbers) {
    if (end == slots) scores = features.scores + part;
    each_feature<kLetters>(features, sentence, numbers, [&](uint32_t hash) {
      __builtin_prefetch(features.weights + (hash & last));
      *end++ = hash & last;
    });
    if (end == slots + kBlock * per_part) read_block();
  });
  read_block();
}

// The same with two letters, and a row of weights for each feature.
JAXPARSE_FLATTEN inline void sum_rows_of_weights(const Features& features, Share share) {
  const Index width = features.width, last = features.count - 1;
  Memory memory;
  float* const row = memory.array<float>(padded(width));
  each_part(features.parts, share, [&](Index part, Index sentence, const int32_t* numbers) {
    std::fill_n(row, padded(width), 0.0f);
    each_feature<2>(features, sentence, numbers, [&](Index hash) {
      if (const Index first = hash & last; first + padded(width) <= features.count) {
        for (Index i = 0; i < width; i += kLanes)
          store(row + i, load(row + i) + load(features.weights + first + i));
      } else {
        for (Index i = 0; i < width; ++i) row[i] += features.weights[(first + i) & last];
      }
    });
    if (!features.seen.values) return void(std::copy_n(row, width, features.scores + part * width));
    const Index left = numbers[0], right = numbers[1];
    const float* const before = features.seen.at(sentence, left);
    const float* const upto = features.seen.at(sentence, std::max(right - 1, left));
    Floats sums = {};
    for (Index i = 0; i < width; i += kLanes) {
      const Floats counts = load_first(width - i, upto + i) - load_first(width - i, before + i);
      sums += load_first(width - i, row + i) * counts;
    }
    features.scores[part] = lane_sum(sums);
  });
}

}  // namespace jaxparse::INSTRUCTION_SET
