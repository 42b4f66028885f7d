// One sentence of a problem, at its true length, with its arcs cleaned and its results cleared.
#pragma once

#include "memory.h"

namespace jaxparse::INSTRUCTION_SET {

struct Sentence {
  Sentence(const Problem& problem, Index index)
      : single_root(problem.single_root),
        size(problem.size),
        n(std::clamp<Index>(problem.lengths[index], 0, size - 1)),
        stride(padded(n + 1)),
        slots(problem.candidates.per_sentence / size),
        trees(problem.heads.per_sentence / size),
        noise(problem.noise[index]),
        total(problem.total[index]),
        heads(problem.heads[index]),
        tree_scores(problem.tree_scores[index]),
        entropy(problem.entropy[index]) {
    for (int table = 0; table < kTables; ++table) {
      tables[table] = problem.tables[table][index];
      marginals[table] = problem.marginals[table][index];
      entries_[table] = problem.marginals[table].per_sentence;
    }
    clear_results(-kInfinity, problem.maximise ? -kInfinity : 0, 0);
    slots ? read_pruned_arcs(problem.candidates[index]) : read_dense_arcs();
  }

  // Whether the sentence has any part whose score is NaN or +inf, among those read so far.
  bool has_nan() const { return any(saw_nan_); }

  Floats checked(Floats scores) {
    saw_nan_ |= !(scores < kInfinity);
    return scores;
  }

  void give_nan() { clear_results(kNaN, kNaN, kNaN); }

  float arc(Index h, Index d) const { return arcs[h * stride + d]; }

  // Whether h may have a child after s, where s == h stands for no child yet.
  bool may_follow(Index h, Index s) const { return s == h || h > 0 || !single_root; }

  // The slot of h among the candidates of d, or -1.
  Index slot(Index h, Index d) const { return slot_of_[h * stride + d]; }

  // Writes `marginal(h, d)` for every arc that has an entry.
  template <class Marginal>
  void give_arc_marginals(Marginal marginal) {
    float* const out = marginals[kArcs];
    for (Index h = 0; h <= n; ++h) {
      for (Index d = 1; d <= n; ++d) {
        if (slots ? slot(h, d) < 0 : h == d) continue;
        out[slots ? d * slots + slot(h, d) : h * size + d] = smaller<float>(marginal(h, d), 1);
      }
    }
  }

  Memory memory;
  const bool single_root;
  const Index size, n, stride;
  const Index slots;  // 0 for dense scores
  const Index trees;

  const float* tables[kTables];
  const float* const noise;
  float* arcs;  // [h, d] by `stride`, with -inf wherever no tree has an arc

  float& total;
  int32_t* const heads;
  float* const tree_scores;
  float* marginals[kTables];
  float* const entropy;

 private:
  void clear_results(float no_total, float no_marginal, float no_entropy) {
    total = no_total;
    std::fill_n(heads, trees * size, -1);
    std::fill_n(tree_scores, trees, no_total);
    for (int table = 0; table < kTables; ++table) {
      std::fill_n(marginals[table], entries_[table], no_marginal);
    }
    if (entropy) *entropy = no_entropy;
  }

  void read_dense_arcs() {
    arcs = memory.array<float>(double(n + 1) * stride);
    for (Index h = 0; h <= n; ++h) {
      for (Index first = 0; first <= n; first += kLanes) {
        const Ints d = from(first), possible = (d > 0) & (d <= int(n)) & (d != int(h));
        __builtin_prefetch(tables[kArcs] + (h + 8) * size + first);
        const Floats scores = load(tables[kArcs] + h * size + first, possible);
        store(arcs + h * stride + first, checked(scores));
      }
    }
  }

  void read_pruned_arcs(const int32_t* candidates) {
    // One block for both, so that the system refuses a size it cannot give before any is touched.
    const double cells = double(n + 1) * stride;
    arcs = memory.array<float>(2 * cells);
    slot_of_ = reinterpret_cast<int32_t*>(arcs + Index(cells));
    std::fill_n(arcs, Index(cells), -kInfinity);
    std::fill_n(slot_of_, Index(cells), -1);
    for (Index d = 1; d <= n; ++d) {
      for (Index k = 0; k < slots; ++k) {
        const Index h = candidates[d * slots + k];
        if (h < 0 || h > n || h == d || slot(h, d) >= 0) continue;
        slot_of_[h * stride + d] = int32_t(k);
        arcs[h * stride + d] = checked(all(tables[kArcs][d * slots + k]))[0];
      }
    }
  }

  Index entries_[kTables];
  int32_t* slot_of_ = nullptr;
  Ints saw_nan_ = {};
};

}  // namespace jaxparse::INSTRUCTION_SET
