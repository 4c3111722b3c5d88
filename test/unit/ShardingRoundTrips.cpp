//===- ShardingRoundTrips.cpp - Every reshard keeps the tensor ------------===//

#include "MeshFixture.h"
#include "Spmd/Cost/Resharder.h"
#include "Spmd/Execution/Executable.h"

#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;

/// Runs one function with an argument and a result for each pair of
/// `shardings`, so that no reshard can borrow a step of another.
static void checkEveryPair(MeshFixture &on, ArrayRef<int64_t> shape,
                           std::vector<Sharding> shardings) {
  for (size_t i : llvm::seq(shardings.size()))
    if (Sharding sum = shardings[i]; !sum.partial.empty())
      shardings.push_back(sum.withPartial(
          sum.partial, i % 2 ? Combiner::Max : Combiner::Product));
  RankedTensorType type = on.getType(shape);
  SmallVector<std::string> names, arguments, results, types;
  for (const Sharding &from : shardings) {
    for (const Sharding &to : shardings) {
      names.push_back("%" + std::to_string(names.size()));
      arguments.push_back(names.back() + ": " + on.print(type, from));
      results.push_back(on.print(type, to));
      types.push_back(llvm::formatv("{0}", type));
    }
  }
  OwningOpRef<ModuleOp> module = on.parse(
      llvm::formatv("func.func @main({0}) -> ({1}) {{ return {2} : {3} }",
                    llvm::join(arguments, ", "), llvm::join(results, ", "),
                    llvm::join(names, ", "), llvm::join(types, ", ")));
  PassManager passes(&on.context);
  passes.addPass(createSpmdInsertCollectivesPass());
  ASSERT_TRUE(succeeded(passes.run(*module)));
  auto executable = Executable::compile(*module, "main", {"cpu", /*poison=*/1});
  ASSERT_TRUE(succeeded(executable));

  HostTensor input((*executable)->getArguments().front());
  for (int64_t i : llvm::seq(type.getNumElements()))
    input.setFloat(i, 2 * i - 7);
  ASSERT_TRUE(succeeded(
      (*executable)->setArguments(std::vector(arguments.size(), input))));
  ASSERT_TRUE(succeeded((*executable)->runStep()));
  auto outputs = (*executable)->getResults();
  ASSERT_TRUE(succeeded(outputs));
  for (auto [from, to, output] :
       llvm::zip_equal(arguments, results, *outputs)) {
    ASSERT_TRUE(output.replicasAgree) << from << " to " << to;
    for (int64_t i : llvm::seq(type.getNumElements()))
      ASSERT_EQ(output.tensor.getAsDouble(i), input.getAsDouble(i))
          << from << " to " << to;
  }
}

TEST(RoundTrips, OnTwoByTwo) {
  MeshFixture on("x = 2, y = 2");
  checkEveryPair(on, {5, 3}, getAllShardings(2, on.getWholeAxes(), true));
}

TEST(RoundTrips, OnTwoByThree) {
  MeshFixture on("x = 2, y = 3");
  checkEveryPair(on, {7, 4}, getAllShardings(2, on.getWholeAxes(), true));
}

TEST(RoundTrips, BetweenPartsThatDoNotNest) {
  MeshFixture on("x = 6");
  std::vector<Sharding> shardings;
  for (int32_t size : {2, 3}) {
    auto [major, minor] = on.getWholeAxes().front().split(size);
    llvm::append_range(shardings, getAllShardings(1, {major, minor}, true));
  }
  checkEveryPair(on, {7}, shardings);
}
