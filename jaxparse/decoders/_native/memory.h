// Working memory for one sentence.
#pragma once

#include <algorithm>
#include <memory>
#include <new>
#include <vector>

#include "vectors.h"

namespace jaxparse::INSTRUCTION_SET {

// Hands out aligned, uninitialised arrays, which last as long as it does.
//
// Each thread keeps its blocks for the next sentence, since fresh pages cost more than a short
// sentence's whole chart. Sanitised builds keep none, so that every array has exact bounds.
class Memory {
 public:
  Memory() = default;
  Memory(const Memory&) = delete;
  ~Memory() {
    for (Block& block : blocks_) {
      if (block.bytes > kLargestKept) block = {};
    }
  }

  // The count is a double because a power of a sentence's length can overflow any integer.
  template <class T>
  T* array(double count) {
    if (count * sizeof(T) > 0x1p60) throw std::bad_alloc();
    const size_t bytes = size_t(count) * sizeof(T);
    if (used_ == blocks_.size()) blocks_.emplace_back();
    Block& block = blocks_[used_++];
    if (block.bytes < bytes || !block.data) {
      block = {};
      block.data.reset(operator new(bytes, kAlignment, std::nothrow));
      if (!block.data) throw std::bad_alloc();
      block.bytes = bytes;
    }
    return static_cast<T*>(block.data.get());
  }

  template <class T>
  T* filled(double count, T value) {
    T* values = array<T>(count);
    std::fill_n(values, Index(count), value);
    return values;
  }

 private:
#ifdef JAXPARSE_SANITISED
  static constexpr size_t kLargestKept = 0;
#else
  static constexpr size_t kLargestKept = 16 << 20;
#endif
  static constexpr std::align_val_t kAlignment{64};

  struct Free {
    void operator()(void* data) const { operator delete(data, kAlignment); }
  };
  struct Block {
    std::unique_ptr<void, Free> data;
    size_t bytes = 0;
  };

  static std::vector<Block>& blocks_of_this_thread() {
    thread_local std::vector<Block> blocks;
    return blocks;
  }

  std::vector<Block>& blocks_ = blocks_of_this_thread();
  size_t used_ = 0;
};

}  // namespace jaxparse::INSTRUCTION_SET
