//===- PlainAttention.h - Attention by its definition -----------*- C++ -*-===//
//
// The reference for fused attention. It computes whole rows of scores in f64,
// and shares no code with the runtime.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_TEST_RUNTIME_PLAINATTENTION_H
#define SPMD_TEST_RUNTIME_PLAINATTENTION_H

#include "spmd/Attention.h"

namespace spmd_runtime {

/// The values of one device's tensors, whatever their types.
class PlainAttention {
public:
  /// All elements start as NaN.
  PlainAttention(const Attention &attention, int64_t device);

  /// Calls `use` with each element of `tensor` that is no padding.
  template <typename Fn>
  void forEachReal(size_t tensor, Fn use) {
    Ints index(attention.sizes.size());
    if (!elements[tensor].empty())
      do
        if (isReal(tensor, index))
          use(at(tensor, index));
      while (advance(index, attention.strides[tensor]));
  }
  /// Sets the output, the maximum and the sum, and any gradients. If it
  /// `hasOtherKeys`, as in a ring, each row's softmax has one more term.
  void run(bool hasOtherKeys);

  /// Each tensor, from its lowest address to its highest.
  std::vector<std::vector<double>> elements;
  /// Where among those the index 0 is.
  Ints origins;

private:
  double &at(size_t tensor, const Ints &index);
  int64_t getPosition(Attention::Loop loop, int64_t index) const;
  bool isReal(Attention::Loop loop, int64_t index) const;
  bool isReal(size_t tensor, const Ints &index) const;
  /// Steps along the loops that have a stride, or returns false at the end.
  bool advance(Ints &index, const Ints &strides) const;

  /// These work on the vectors along `loop` of the current query and key.
  double getDot(Attention::Tensor lhs, Attention::Tensor rhs,
                Attention::Loop loop);
  void addMultiple(Attention::Tensor target, double factor,
                   Attention::Tensor source, Attention::Loop loop);
  bool isAllowed();
  void runRow(bool hasOtherKeys);

  const Attention &attention;
  const int64_t device;
  const size_t rank;
  /// The current point of the batch, query and key.
  Ints point;
};

} // namespace spmd_runtime

#endif // SPMD_TEST_RUNTIME_PLAINATTENTION_H
