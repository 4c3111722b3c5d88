//===- Tiles.cpp - Draw a tensor's tiles ----------------------------------===//

#include "Pictures.h"
#include "Tables.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::spmd;
using llvm::formatv;

/// Along one side. Where there are more, each tile stands for several.
static constexpr int64_t kMaxTiles = 32;
static constexpr size_t kMaxCopiesDrawn = 4, kMaxTensors = 12, kTensorsARow = 4;

/// Steps of the golden angle keep neighbours apart, for any number of devices.
static std::string getColour(int64_t device) {
  return formatv("hsl({0},62%,74%)", (210 + device * 275 / 2) % 360);
}

namespace {
/// One side of the picture: a dimension, and the axes that split it.
struct Side {
  int64_t size = 1;
  Axes axes;

  int64_t getStride() const {
    return llvm::divideCeil(axes.getSize(), kMaxTiles);
  }
  /// Where block `i` starts, from 0 to 1. Short and empty blocks show as such.
  double getStart(int64_t i) const {
    return std::min(1.0, double(i) * axes.getBlockSize(size) /
                             std::max<int64_t>(size, 1));
  }
};
} // namespace

/// The split dimensions, or else the last, as rows and columns.
static std::array<Side, 2> chooseSides(const Tiling &tiling) {
  ArrayRef<Axes> dims = tiling.sharding.dims;
  auto order = llvm::to_vector(llvm::reverse(llvm::seq(dims.size())));
  std::stable_partition(order.begin(), order.end(),
                        [&](size_t i) { return !dims[i].empty(); });
  order.truncate(std::min<size_t>(order.size(), 2));
  llvm::sort(order);
  std::array<Side, 2> sides;
  for (auto [side, dim] : llvm::zip(llvm::reverse(sides), llvm::reverse(order)))
    side = {tiling.type.getDimSize(dim), dims[dim]};
  return sides;
}

/// As "0", "0,4" or "0 +63".
static std::string getLabel(ArrayRef<int64_t> devices) {
  if (devices.size() > kMaxCopiesDrawn)
    return formatv("{0} +{1}", devices.front(), devices.size() - 1);
  return formatv("{0:$[,]}", llvm::make_range(devices.begin(), devices.end()));
}

static bool fits(StringRef label, double width, double height) {
  return height >= 13 && width >= 4 + 7 * label.size();
}

/// Copies are drawn one inside another, since stripes would look like a split.
static void drawTile(Svg &svg, Box box, ArrayRef<int64_t> devices,
                     bool hasLabel) {
  double side = std::min(box.width, box.height);
  std::string label = getLabel(devices);
  size_t copies = side < 10 ? 1 : kMaxCopiesDrawn;
  for (auto [i, device] : llvm::enumerate(devices.take_front(copies)))
    svg.fill(box.inset(i * std::min(side / 9, 6.0)), getColour(device),
             (devices.size() > 1 ? "devices " : "device ") + label);
  if (side >= 8)
    svg.frame(box, "#fff");
  if (hasLabel && fits(label, box.width, box.height))
    svg.text({box.getCenter().x, box.getCenter().y + 4}, label,
             {TextStyle::Middle});
}

void spmd::drawTiles(Svg &svg, Box box, const Tiling &tiling) {
  auto [rows, columns] = chooseSides(tiling);
  // Of any further dimension, the first block is shown.
  Axes split = tiling.sharding.getSplitAxes();
  auto holdersOfFirst =
      llvm::filter_to_vector(llvm::seq(tiling.devices), [&](int64_t device) {
        return split.getCoordinate(device) == 0;
      });
  // Labels on only the low numbers would look like a pattern.
  SmallVector<int64_t> widest(holdersOfFirst.size(), tiling.devices - 1);
  bool hasLabels = fits(getLabel(widest), columns.getStart(1) * box.width,
                        rows.getStart(1) * box.height);
  for (int64_t i = 0; i < rows.axes.getSize(); i += rows.getStride()) {
    for (int64_t j = 0; j < columns.axes.getSize(); j += columns.getStride()) {
      double top = rows.getStart(i), left = columns.getStart(j);
      Box tile{box.x + left * box.width, box.y + top * box.height,
               (columns.getStart(j + columns.getStride()) - left) * box.width,
               (rows.getStart(i + rows.getStride()) - top) * box.height};
      if (tile.width == 0 || tile.height == 0)
        continue;
      SmallVector<int64_t> devices(holdersOfFirst);
      for (int64_t &device : devices)
        device =
            columns.axes.withCoordinate(rows.axes.withCoordinate(device, i), j);
      drawTile(svg, tile, devices, hasLabels);
    }
  }
  svg.frame(box, kInk);
}

void spmd::drawTensors(raw_ostream &os, ArrayRef<Tiling> tilings) {
  auto all = llvm::to_vector(llvm::make_pointer_range(tilings));
  llvm::stable_sort(all, [](const Tiling *a, const Tiling *b) {
    return getNumBytes(a->type) > getNumBytes(b->type);
  });
  SmallVector<const Tiling *> shown;
  for (const Tiling *tiling : all)
    if (shown.size() < kMaxTensors &&
        llvm::none_of(shown, [&](const Tiling *other) {
          return other->type == tiling->type &&
                 other->sharding == tiling->sharding;
        }))
      shown.push_back(tiling);

  constexpr double kWidth = kPictureWidth / kTensorsARow, kHeight = 196,
                   kSide = 128;
  // Bold letters are about 8 wide, and captions must not meet.
  constexpr size_t kMaxLetters = kWidth / 9;
  Svg svg(os, "tiles", "The tiles of each tensor, coloured by device",
          kPictureWidth,
          kHeight * llvm::divideCeil(shown.size(), kTensorsARow));
  for (auto [i, tiling] : llvm::enumerate(shown)) {
    auto [row, column] = std::div(int(i), int(kTensorsARow));
    Point top{(column + 0.5) * kWidth, row * kHeight};
    TextStyle style{TextStyle::Middle, kFaintInk, false, kMaxLetters};
    svg.text({top.x, top.y + 16}, tiling->name,
             {TextStyle::Middle, kInk, true, kMaxLetters});
    drawTiles(svg, {top.x - kSide / 2, top.y + 24, kSide, kSide}, *tiling);
    svg.text({top.x, top.y + kSide + 40}, formatType(tiling->type), style);
    svg.text({top.x, top.y + kSide + 56}, tiling->spelling, style);
  }
}
