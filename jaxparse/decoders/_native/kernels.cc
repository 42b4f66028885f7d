// Solves one sentence. Compiled once for each instruction set, which names the namespace.

#include "arborescence.h"
#include "backtracking.h"
#include "context_chart.h"
#include "inside_outside.h"
#include "matrix_tree.h"
#include "span_chart.h"

namespace jaxparse::INSTRUCTION_SET {
namespace {

template <class Chart>
void solve_projective(Sentence& sentence, bool maximise) {
  const bool needs_outside = sentence.marginals[kArcs] || sentence.entropy;
  const Chart chart(sentence, needs_outside ? kPlanes : 1);
  const double offset = place_arcs(chart);
  const float total =
      maximise ? inside<Max>(chart, needs_outside) : inside<Log>(chart, needs_outside);
  if (sentence.has_nan() || !(total < kInfinity)) return sentence.give_nan();
  if (total == -kInfinity) return;

  sentence.total = float(total + offset);
  if (sentence.trees) maximise ? best_trees(chart) : sample_trees(chart);
  if (needs_outside && !maximise) {
    const float entropy = outside<Log>(chart);
    if (sentence.entropy) *sentence.entropy = entropy;
  }
  // Max-marginals serve pruning, which goes by the arcs alone.
  if constexpr (std::is_same_v<Chart, SpanChart<false>>) {
    if (needs_outside && maximise) outside<Max>(chart);
  }
}

template <bool siblings>
void choose_chart(Sentence& sentence, bool maximise) {
  const bool grandparents = sentence.tables[kGrandparents] || sentence.tables[kGrandSiblings];
  // Pruned siblings have no use for contexts, but gain more from skipping the pruned arcs.
  if (sentence.slots && (grandparents || siblings)) {
    solve_projective<ContextChart<siblings, true>>(sentence, maximise);
  } else if (grandparents) {
    solve_projective<ContextChart<siblings, false>>(sentence, maximise);
  } else {
    solve_projective<SpanChart<siblings>>(sentence, maximise);
  }
}

void solve_non_projective(Sentence& sentence, bool maximise) {
  const Index n = sentence.n;
  int32_t* const heads = sentence.memory.filled<int32_t>(n + 1, -1);
  if (!best_arborescence(sentence, heads)) return;
  if (maximise || n == 0) {
    double total = 0;
    for (Index d = 1; d <= n; ++d) total += sentence.arc(heads[d], d);
    sentence.total = float(total);
    if (sentence.trees) {
      std::copy_n(heads, n + 1, sentence.heads);
      sentence.tree_scores[0] = sentence.total;
    }
    return;
  }
  const Index child = std::find(heads, heads + n, 0) - heads;
  if (!MatrixTree<double>(sentence, child).solve()) MatrixTree<Wide>(sentence, child).solve();
}

}  // namespace

void solve(const Problem& problem, Index index) {
  Sentence sentence(problem, index);
  if (sentence.has_nan()) {
    sentence.give_nan();
  } else if (!problem.projective) {
    solve_non_projective(sentence, problem.maximise);
  } else if (sentence.tables[kSiblings] || sentence.tables[kGrandSiblings]) {
    choose_chart<true>(sentence, problem.maximise);
  } else {
    choose_chart<false>(sentence, problem.maximise);
  }
}

}  // namespace jaxparse::INSTRUCTION_SET
