//===- KeptPanelsTests.cpp - Who may pack a kept weight -------------------===//

#include "host/KeptPanels.h"

#include "gtest/gtest.h"

using namespace spmd_runtime;

namespace {
/// Each call of `find` stands for a core that comes to the same weight.
class KeptWeight : public testing::Test {
protected:
  static constexpr int64_t kKey = 3, kBytes = 1 << 20;

  KeptPanels::Entry *find(int64_t bytes = kBytes) {
    return kept.find({loops, nullptr, &weight, nullptr, {0, 32}, {0, 512}},
                     bytes);
  }

  const Contraction loops{Product{.inputType = ElementType::F32,
                                  .resultType = ElementType::F32,
                                  .m = {.size = 32, .lhs = 512, .result = 512},
                                  .n = {.size = 512, .rhs = 1, .result = 1},
                                  .k = {.size = 512, .lhs = 1, .rhs = 512},
                                  .rhsKey = kKey}};
  float weight = 0;
  KeptPanels kept;
};
} // namespace

TEST_F(KeptWeight, IsPackedByOneCoreAndThenReadByAll) {
  EXPECT_EQ(find(), nullptr);
  KeptPanels::Entry *entry = find();
  ASSERT_NE(entry, nullptr);
  EXPECT_FALSE(entry->isPacked);
  EXPECT_EQ(find(), nullptr);
  kept.publish(*entry);
  EXPECT_EQ(find(), entry);
  EXPECT_EQ(find(), entry);
  EXPECT_TRUE(entry->isPacked);
}

TEST_F(KeptWeight, IsPackedAgainByOneCoreOnceItChanges) {
  find();
  kept.publish(*find());
  kept.forget(kKey);
  KeptPanels::Entry *entry = find();
  ASSERT_NE(entry, nullptr);
  EXPECT_FALSE(entry->isPacked);
  EXPECT_EQ(find(), nullptr);
}

TEST_F(KeptWeight, IsNotKeptIfItWouldLeaveTheCache) {
  find(1 << 30);
  EXPECT_EQ(find(1 << 30), nullptr);
}
