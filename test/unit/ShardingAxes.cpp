//===- ShardingAxes.cpp - The laws of axes --------------------------------===//

#include "MeshFixture.h"

#include <set>

using namespace mlir;
using namespace mlir::spmd;

namespace {
/// 12 is both 4 * 3 and 3 * 4, so some parts of it do not nest.
class AxesLaws : public testing::Test, public MeshFixture {
public:
  AxesLaws() : MeshFixture("x = 2, y = 12") {
    for (Axis whole : mesh.getAxes())
      for (int32_t below = 1; below < whole.size; ++below)
        for (int32_t size = 2; size * below <= whole.size; ++size)
          if (whole.size % (size * below) == 0)
            parts.push_back({whole.meshAxis, whole.stride * below, size});
    lists.emplace_back();
    for (size_t i = 0; i < lists.size(); ++i) {
      for (Axis part : parts) {
        Axes longer = join(lists[i], part);
        if (!lists[i].overlaps(part) && !llvm::is_contained(lists, longer))
          lists.push_back(longer);
      }
    }
  }

  static Axes join(Axes major, const Axes &minor) {
    major.append(minor);
    return major;
  }
  auto getDevices() const { return llvm::seq(mesh.getNumDevices()); }
  Shape getCoordinates(const Axes &axes) const {
    return llvm::map_to_vector(getDevices(), [&](int64_t device) {
      return axes.getCoordinate(device);
    });
  }
  static std::set<int64_t> getMembers(const Axes &axes) {
    Shape group = axes.getGroup();
    return {group.begin(), group.end()};
  }

  SmallVector<Axis> parts;
  /// Every list of parts that do not overlap.
  std::vector<Axes> lists;
};
} // namespace

TEST_F(AxesLaws, AGroupHasEachCoordinateOnce) {
  for (const Axes &axes : lists) {
    for (int64_t device : getDevices()) {
      Shape group = axes.getGroup(device);
      ASSERT_EQ(int64_t(group.size()), axes.getSize());
      ASSERT_EQ(group[axes.getCoordinate(device)], device);
      for (auto [coordinate, member] : llvm::enumerate(group)) {
        ASSERT_EQ(axes.getCoordinate(member), int64_t(coordinate));
        ASSERT_EQ(axes.getGroup(member), group) << mesh.str(axes);
      }
    }
  }
}

TEST_F(AxesLaws, ListsAreEqualIfTheyMeanTheSame) {
  for (const Axes &a : lists)
    for (const Axes &b : lists)
      ASSERT_EQ(a == b, getCoordinates(a) == getCoordinates(b))
          << mesh.str(a) << mesh.str(b);
}

TEST_F(AxesLaws, PartsOverlapUnlessEachMovesFreeOfTheOther) {
  auto leavesAlone = [&](const Axes &moved, Axis other) {
    return llvm::all_of(getDevices(), [&](int64_t device) {
      return other.getCoordinate(moved.withCoordinate(device, 0)) ==
             other.getCoordinate(device);
    });
  };
  for (Axis a : parts)
    for (Axis b : parts)
      ASSERT_NE(a.overlaps(b), leavesAlone(a, b) && leavesAlone(b, a))
          << mesh.str(a) << mesh.str(b);
}

TEST_F(AxesLaws, AppendingAddsMinorDigitsAndCanBeUndone) {
  for (const Axes &a : lists) {
    for (const Axes &b : lists) {
      if (a.overlaps(b))
        continue;
      Axes both = join(a, b);
      SCOPED_TRACE(mesh.str(a) + mesh.str(b));
      for (int64_t device : getDevices())
        ASSERT_EQ(both.getCoordinate(device),
                  a.getCoordinate(device) * b.getSize() +
                      b.getCoordinate(device));
      ASSERT_EQ(both.dropPrefix(a), b);
      ASSERT_EQ(both.without(a), b);
      ASSERT_EQ(both.without(b), a);
    }
  }
}

TEST_F(AxesLaws, OnlyAPrefixCanBeDropped) {
  for (const Axes &a : lists)
    for (const Axes &b : lists)
      if (std::optional<Axes> rest = a.dropPrefix(b))
        ASSERT_EQ(join(b, *rest), a) << mesh.str(a) << mesh.str(b);
}

TEST_F(AxesLaws, WhatIsLeftOverlapsNothingTaken) {
  for (const Axes &a : lists) {
    for (const Axes &b : lists) {
      SCOPED_TRACE(mesh.str(a) + mesh.str(b));
      ASSERT_FALSE(a.without(b).overlaps(b));
      ASSERT_TRUE(llvm::includes(getMembers(a), getMembers(a.without(b))));
      ASSERT_FALSE(a.takeUntil(b).overlaps(b));
      ASSERT_TRUE(a.dropPrefix(a.takeUntil(b)));
    }
  }
}

TEST_F(AxesLaws, SortingTellsListsApartByTheirGroups) {
  for (const Axes &a : lists)
    for (const Axes &b : lists)
      ASSERT_EQ(a.sorted() == b.sorted(), getMembers(a) == getMembers(b))
          << mesh.str(a) << mesh.str(b);
}

TEST_F(AxesLaws, BlocksAreTheShortestThatCover) {
  for (const Axes &axes : lists) {
    for (int64_t size : llvm::seq(30)) {
      ASSERT_GE(axes.getBlockSize(size) * axes.getSize(), size);
      ASSERT_LT((axes.getBlockSize(size) - 1) * axes.getSize(), size);
    }
  }
}

TEST_F(AxesLaws, AttributesKeepTheMeaning) {
  for (const Axes &axes : lists)
    ASSERT_EQ(mesh.resolve(mesh.getAttr(axes)), axes) << mesh.str(axes);
}
