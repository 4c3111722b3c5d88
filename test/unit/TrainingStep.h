//===- TrainingStep.h - A solver problem like the compiler's ----*- C++ -*-===//
//
// The training step of a transformer on a mesh of two axes. Each op is an
// einsum, and a choice gives each axis one of its letters to split, or none.
// Costs are in picoseconds and usages in bytes.
//
//===----------------------------------------------------------------------===//

#ifndef SPMD_TEST_UNIT_TRAININGSTEP_H
#define SPMD_TEST_UNIT_TRAININGSTEP_H

#include "Spmd/Solver/Solver.h"
#include "llvm/ADT/STLExtras.h"

#include <array>
#include <map>
#include <string>

namespace mlir::spmd::solver {

class TrainingStep {
public:
  /// `padding` elementwise ops follow each product.
  TrainingStep(unsigned layers, unsigned padding) : padding(padding) {
    unsigned x = addOp("bsm", {}), mask = addOp("st", {});
    for (unsigned layer = 0; layer < layers; ++layer) {
      unsigned in = normalize(x);
      unsigned query = project(in, "mhd", "bshd");
      unsigned key = project(in, "mhd", "bthd");
      unsigned value = project(in, "mhd", "bthd");
      unsigned scores = addOp("bhst", {addOp("bhst", {query, key}), mask});
      unsigned mixed = addOp("bshd", {scores, value});
      x = addOp("bsm", {x, project(mixed, "hdm", "bsm")});
      in = normalize(x);
      unsigned gate = project(in, "mf", "bsf");
      unsigned hidden = addOp("bsf", {gate, project(in, "mf", "bsf")});
      x = addOp("bsm", {x, project(hidden, "fm", "bsm")});
    }
    addBackwardPass(x, mask);
    for (unsigned weight : weights) {
      problem.nodes[weight].begin = 0;
      problem.nodes[weight].end = ops.size();
      // The optimizer's state is split as the weight is.
      for (int64_t &usage : problem.nodes[weight].usages)
        usage *= 7;
    }
  }

  Problem problem;

private:
  static constexpr std::array<int64_t, 2> kDevices = {16, 8};
  static constexpr std::array<int64_t, 2> kPicosecondsPerByte = {20, 3};
  static constexpr Cost kLatency = 10'000'000;

  /// The letter that each axis splits, or a space.
  using Split = std::array<char, 2>;
  struct Op {
    std::string result;
    std::vector<unsigned> operands;
    std::vector<Split> choices;
  };

  static int64_t countElements(const std::string &letters, Split split) {
    static const std::map<char, int64_t> sizes = {
        {'b', 32}, {'s', 1024}, {'t', 1024}, {'m', 8192},
        {'h', 64}, {'d', 128},  {'f', 28672}};
    int64_t count = 1;
    for (char letter : letters) {
      int64_t size = sizes.at(letter);
      for (auto [splitLetter, devices] : llvm::zip(split, kDevices))
        if (splitLetter == letter)
          size = (size + devices - 1) / devices;
      count *= size;
    }
    return count;
  }

  static Cost getReshardCost(const std::string &tensor, Split from, Split to) {
    Cost cost = 0;
    int64_t bytes = 2 * countElements(tensor, from);
    for (unsigned axis : {0, 1}) {
      if (from[axis] == ' ' ||
          (from[axis] == to[axis] && llvm::is_contained(tensor, to[axis])))
        continue;
      bool wasPartial = !llvm::is_contained(tensor, from[axis]);
      bool endsSplit = llvm::is_contained(tensor, to[axis]);
      int64_t copies = endsSplit ? 1 : wasPartial ? 2 : kDevices[axis] - 1;
      cost += kLatency + copies * bytes * kPicosecondsPerByte[axis];
    }
    return cost;
  }

  unsigned addOp(const std::string &result, std::vector<unsigned> operands) {
    std::string letters = result;
    for (unsigned operand : operands)
      for (char letter : ops[operand].result)
        if (!llvm::is_contained(letters, letter))
          letters += letter;

    unsigned number = ops.size();
    Op op{result, std::move(operands)};
    Node node{{}, {}, number, number + 1};
    for (char first : letters + ' ') {
      for (char second : letters + ' ') {
        Split split = op.choices.emplace_back(Split{first, second});
        node.usages.push_back(2 * countElements(result, split));
        node.costs.push_back(countElements(letters, split) / 300 +
                             node.usages.back());
      }
    }
    for (unsigned operand : op.operands) {
      std::vector<Cost> matrix;
      for (Split from : ops[operand].choices)
        for (Split to : op.choices)
          matrix.push_back(getReshardCost(ops[operand].result, from, to));
      auto [it, isNew] = matrices.try_emplace(matrix, matrices.size());
      if (isNew)
        problem.matrices.push_back(matrix);
      problem.edges.push_back({operand, number, it->second});
      problem.nodes[operand].end = number + 1;
    }
    ops.push_back(std::move(op));
    problem.nodes.push_back(std::move(node));
    return number;
  }

  unsigned addWeight(const std::string &letters) {
    return weights.emplace_back(addOp(letters, {}));
  }

  unsigned normalize(unsigned x) {
    return addOp("bsm", {addOp("bsm", {x, addOp("bs", {x})}), addWeight("m")});
  }

  unsigned project(unsigned x, const std::string &weight,
                   const std::string &result) {
    unsigned y = addOp(result, {x, addWeight(weight)});
    for (unsigned i = 0; i < padding; ++i)
      y = addOp(result, {y});
    return y;
  }

  void addBackwardPass(unsigned loss, unsigned constant) {
    std::map<unsigned, unsigned> gradients = {{loss, addOp("bsm", {loss})}};
    for (unsigned number = loss; number > constant; --number) {
      Op op = ops[number];
      if (op.operands.empty())
        addOp(op.result, {number, gradients.at(number)});
      for (auto [i, operand] : llvm::enumerate(op.operands)) {
        if (operand == constant)
          continue;
        std::vector<unsigned> inputs = {gradients.at(number)};
        if (op.operands.size() == 2)
          inputs.push_back(op.operands[1 - i]);
        std::string letters = ops[operand].result;
        unsigned term = addOp(letters, inputs);
        auto [it, isFirst] = gradients.try_emplace(operand, term);
        if (!isFirst)
          it->second = addOp(letters, {it->second, term});
      }
    }
  }

  unsigned padding;
  std::vector<Op> ops;
  std::vector<unsigned> weights;
  std::map<std::vector<Cost>, unsigned> matrices;
};

} // namespace mlir::spmd::solver

#endif // SPMD_TEST_UNIT_TRAININGSTEP_H
