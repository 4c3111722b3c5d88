//===- LibraryAttention.cpp - Attention that a library may take -----------===//
//
// A GPU gives some calls to cuDNN, which cudnn.test counts. Other back ends
// must give the same results.
//
//===----------------------------------------------------------------------===//

#include "AttentionFixture.h"

using namespace spmd_runtime;
using enum Attention::Tensor;
using enum ElementType;

namespace {
/// All of these calls suit cuDNN.
class AttendingByLibrary : public Attending {
public:
  AttendingByLibrary() { resize({.valueDepth = 16}, BF16); }
};
/// None of these does, each for one reason.
using AttendingWithoutLibrary = AttendingByLibrary;
} // namespace

TEST_F(AttendingByLibrary, TakesBothTypesAndGroups) {
  for (auto [type, group] : {std::pair(F16, 1), {BF16, 3}}) {
    resize({.batch = 3, .group = group, .valueDepth = 16}, type);
    check();
  }
}

TEST_F(AttendingByLibrary, TakesHeadsInsideTheSequence) {
  resize({.batch = 3, .group = 2, .valueDepth = 8}, F16);
  lay(Query, "bqhgd");
  lay(Key, "bkhd");
  lay(Value, "kbhe");
  lay(Output, "bqhge");
  lay(Maximum, "qbhg");
  check();
}

TEST_F(AttendingByLibrary, TakesEachKindOfBand) {
  constexpr int64_t kFar = Attention::kFar;
  for (auto [least, most] : {std::pair<int64_t, int64_t>(0, kFar),
                             {-3, kFar},
                             {0, 0},
                             {-2, 6},
                             {-kFar, 4}}) {
    attention.minDistance = least;
    attention.maxDistance = most;
    check();
  }
}

TEST_F(AttendingByLibrary, LeavesOutPaddingAndKeysBeyondTheBand) {
  resize({.queries = 10, .keys = 32, .valueDepth = 8}, F16);
  attention.queries = {27, -1, all, 10};
  attention.keys = {27, -2};
  attention.minDistance = 0;
  attention.maxDistance = 4;
  hasOtherKeys = true;
  check();
}

TEST_F(AttendingByLibrary, SlicesLoopsThatDoNotJoin) {
  resize({.batch = 3, .group = 2, .valueDepth = 8}, BF16);
  lay(Query, "gbhqd");
  check();
}

TEST_F(AttendingByLibrary, SlicesHeadsThatNeedTooMuchWorkspace) {
  resize({.batch = 2, .heads = 4200, .queries = 1, .keys = 2, .valueDepth = 8},
         F16);
  checkGradient();
}

TEST_F(AttendingByLibrary, AddsAtomicallyWithoutReplicas) {
  resize({.batch = 3, .group = 2, .valueDepth = 8}, BF16);
  attention.minDistance = 0;
  attention.isUnique = true;
  numSteps = 3;
  checkGradient();
}

TEST_F(AttendingByLibrary, SurvivesReplay) {
  numSteps = 3;
  attention.minDistance = 0;
  check();
}

TEST_F(AttendingWithoutLibrary, HasRowsThatAllowNothing) {
  attention.minDistance = 1;
  check();
}

TEST_F(AttendingWithoutLibrary, HasMisalignedTensors) {
  misalignment = 1;
  check();
}

TEST_F(AttendingWithoutLibrary, HasTransposedKeys) {
  lay(Key, "bhdk");
  check();
}

TEST_F(AttendingWithoutLibrary, SharesKeysButNotValues) {
  lay(Key, "kd");
  check();
}

TEST_F(AttendingWithoutLibrary, LacksAGradient) {
  attention.strides[KeyGradient].clear();
  checkGradient();
}

TEST_F(AttendingWithoutLibrary, HasMoreThanABand) {
  Attention plain = attention;
  attention.cap = 1;
  check();
  attention = plain;
  lay(Bias, "qk");
  check();
  attention = plain;
  addSegments([](int64_t i) { return i % 2; }, [](int64_t i) { return i % 2; });
  check();
  attention = plain;
  addMask("k", [](int64_t i) { return i % 2; });
  check();
}
