//===- Panels.cpp - The packed operands of a matrix product ---------------===//

#include "Panels.h"
#include "../Arithmetic.h"
#include "Vectorize.h"

#include <algorithm>
#include <utility>

using namespace spmd_runtime;

/// AVX-512 has 32 registers, and the others have 16.
template <int Bytes>
static constexpr int kTileRows = Bytes == 64 ? 12 : 6;
static constexpr int kCacheLine = 64;
template <typename T>
static constexpr int kPerCacheLine = kCacheLine / sizeof(T);
/// How many elements ahead the right panels are fetched.
template <typename T>
static constexpr int kLookahead = 1024 / sizeof(T);

template <typename T>
int64_t Panels<T>::getRows() {
  return runVectorized([]<int Bytes> { return kTileRows<Bytes>; });
}

template <typename T>
int64_t Panels<T>::getColumns() {
  return runVectorized(
      []<int Bytes> { return Panels<T>::kVectors * Vector<T, Bytes>::kLanes; });
}

/// Calls `use` with the data of `source`, in its own type.
template <typename T, typename Fn>
static void withData(const Lines &source, Fn use) {
  withType(source.type, [&]<typename In, typename Wide>(In, Wide) {
    if constexpr (kIsFloat<Wide> ? sizeof(In) <= sizeof(T) : sizeof(In) == 1)
      use(static_cast<const In *>(source.data));
  });
}

/// Copies `Count` adjacent lines at each of `depths`.
template <int Count, int Width, typename T, typename In>
[[gnu::always_inline]] static inline int64_t
copyAdjacentLines(const In *source, Places depths, T *target) {
#pragma GCC unroll 1
  for (const Place &depth : depths)
    widen<Count>(source + depth.offset, std::exchange(target, target + Width));
  return Count;
}

/// Copies `kSquare` lines that lie apart.
template <int Width, typename T, typename In>
[[gnu::always_inline]] static inline int64_t
copyDistantLines(const In *data, const Place *lines, Places depths, T *target) {
  for (size_t k = 0; k < depths.size();) {
    if (depths[k].run >= kSquare && k + kSquare <= depths.size()) {
      const In *corner = data + depths[k].offset;
      for (int i = 0; i < kSquare; ++i)
        __builtin_prefetch(corner + lines[i].offset + 2 * kPerCacheLine<In>);
      transposeSquare([&](int i) { return corner + lines[i].offset; },
                      target + k * Width, Width);
      k += kSquare;
      continue;
    }
    for (int i = 0; i < kSquare; ++i)
      target[k * Width + i] =
          toWide<T>(data[lines[i].offset + depths[k].offset]);
    ++k;
  }
  return kSquare;
}

/// Fills some depths of the one panel that `lines` make.
template <int Width, typename T, typename In>
[[gnu::always_inline]] static inline void
interleavePanel(const In *data, Places lines, Places depths, T *panel) {
  for (int64_t line = 0, end = lines.size(); line < end;) {
    int64_t run = std::min(lines[line].run, end - line);
    const In *source = data + lines[line].offset;
    T *target = panel + line;
    if (run == Width)
      line += copyAdjacentLines<Width, Width>(source, depths, target);
    else if (Width > 8 && run >= 8)
      line += copyAdjacentLines<8, Width>(source, depths, target);
    else if (run >= 4)
      line += copyAdjacentLines<4, Width>(source, depths, target);
    else if (Width >= kSquare && line + kSquare <= end &&
             lines[line + run].run < 4)
      line += copyDistantLines<Width>(data, &lines[line], depths, target);
    else
      line += copyAdjacentLines<1, Width>(source, depths, target);
  }
}

template <int Width, typename T, typename In>
[[gnu::always_inline]] static inline void
interleave(const In *data, Places lines, Places depths, T *panels) {
  int64_t numLines = lines.size(), depth = depths.size();
  if (int64_t odd = numLines % Width)
    std::fill_n(panels + (numLines - odd) * depth, Width * depth, 0);
  // Where memory runs along the lines, a few depths are read from end to end,
  // while the next few are fetched.
  int64_t step = lines[0].run > 1 ? 16 : depth;
  for (int64_t first = 0; first < depth; first += step) {
    Places rest = depths.subspan(first),
           some = rest.first(std::min(step, depth - first));
    rest = rest.subspan(some.size());
    for (int64_t line = 0; line < numLines; line += Width) {
      if (line * sizeof(In) % kCacheLine < Width * sizeof(In))
        for (const Place &next :
             rest.first(std::min<size_t>(step, rest.size())))
          __builtin_prefetch(data + lines[line].offset + next.offset);
      interleavePanel<Width>(
          data, lines.subspan(line, std::min<int64_t>(Width, numLines - line)),
          some, panels + line * depth + first * Width);
    }
  }
}

template <typename T>
void Panels<T>::packRight(const Lines &source, T *panels) {
  withData<T>(source, [&](auto *data) {
    runVectorized([=]<int Bytes>() __attribute__((flatten)) {
      interleave<Panels<T>::kVectors * Vector<T, Bytes>::kLanes>(
          data, source.lines, source.depths, panels);
    });
  });
}

template <typename T, typename In>
[[gnu::always_inline]] static inline void
copyLines(const In *data, Places lines, Places depths, T *panels) {
  constexpr int kChunk = 16;
  for (int64_t k = 0, run; k < std::ssize(depths); k += run) {
    run = depths[k].run;
    for (int64_t line = 0; line < std::ssize(lines); ++line) {
      const In *source = data + lines[line].offset + depths[k].offset;
      T *target = panels + line * Panels<T>::kDepth + k;
      int64_t i = 0;
      for (; i + kChunk <= run; i += kChunk)
        widen<kChunk>(source + i, target + i);
#pragma GCC unroll 1
      for (; i < run; ++i)
        target[i] = toWide<T>(source[i]);
    }
  }
}

template <typename T>
void Panels<T>::packLeft(const Lines &source, bool isInterleaved, T *panels) {
  withData<T>(source, [&](auto *data) {
    runVectorized([=]<int Bytes>() __attribute__((flatten)) {
      constexpr int kRows = kTileRows<Bytes>;
      if (isInterleaved)
        return interleave<kRows>(data, source.lines, source.depths, panels);
      copyLines(data, source.lines, source.depths, panels);
      int64_t numLines = source.lines.size();
      std::fill_n(panels + numLines * kDepth,
                  (kRows - numLines % kRows) % kRows * kDepth, 0);
    });
  });
}

/// Computes the tile at column `first`, with the sums of `Rows` rows by
/// `Vectors` vectors in registers.
template <typename T, int Bytes, bool IsInterleaved, int Rows, int Vectors>
[[gnu::always_inline]] static inline void
multiplyTile(const typename Panels<T>::Strip &strip, int64_t first) {
  using Register = Vector<T, Bytes>;
  constexpr int kLanes = Register::kLanes, kColumns = Vectors * kLanes,
                kLineStride = IsInterleaved ? 1 : Panels<T>::kDepth,
                kDepthStride = IsInterleaved ? kTileRows<Bytes> : 1;
  const Place *columns = &strip.columns[first];
  int64_t numColumns =
      std::min<int64_t>(kColumns, strip.columns.size() - first);
  for (const Place &row : strip.rows)
    for (int j = 0; j < kColumns; j += kPerCacheLine<T>)
      __builtin_prefetch(strip.result + row.offset + columns->offset + j,
                         /*rw=*/1);

  const T *left = strip.left, *right = strip.right + first * strip.depth;
  Register sums[Rows][Vectors] = {}, terms[Vectors];
#pragma GCC unroll 4
  for (int64_t k = 0; k < strip.depth; ++k) {
    for (int j = 0; j < Vectors; ++j)
      terms[j].load(right + j * kLanes);
    for (int j = 0; j < kColumns; j += kPerCacheLine<T>)
      __builtin_prefetch(right + j + kLookahead<T>);
#pragma GCC unroll 12
    for (int i = 0; i < Rows; ++i)
      for (int j = 0; j < Vectors; ++j)
        sums[i][j].lanes += left[i * kLineStride] * terms[j].lanes;
    left += kDepthStride;
    right += Panels<T>::kVectors * kLanes;
  }

  if (std::ssize(strip.rows) == Rows && columns->run >= kColumns) {
#pragma GCC unroll 12
    for (int i = 0; i < Rows; ++i) {
      T *result = strip.result + strip.rows[i].offset + columns->offset;
      for (int j = 0; j < Vectors; ++j) {
        if (strip.accumulates) {
          terms[j].load(result + j * kLanes);
          sums[i][j].lanes += terms[j].lanes;
        }
        sums[i][j].store(result + j * kLanes);
      }
    }
    return;
  }
  T spilled[Rows][kColumns];
#pragma GCC unroll 12
  for (int i = 0; i < Rows; ++i)
    for (int j = 0; j < Vectors; ++j)
      sums[i][j].store(spilled[i] + j * kLanes);
  for (int64_t i = 0; i < std::ssize(strip.rows); ++i) {
#pragma GCC unroll 1
    for (int64_t j = 0; j < numColumns; ++j) {
      T &element = strip.result[strip.rows[i].offset + columns[j].offset];
      element = strip.accumulates ? element + spilled[i][j] : spilled[i][j];
    }
  }
}

template <typename T, int Bytes, bool IsInterleaved, int Rows>
[[gnu::always_inline]] static inline void
multiplyStrip(const typename Panels<T>::Strip &strip) {
  constexpr int kLanes = Vector<T, Bytes>::kLanes,
                kFewerRows = Rows - kTileRows<Bytes> / 3;
  if constexpr (kFewerRows > 0)
    if (std::ssize(strip.rows) <= kFewerRows)
      return multiplyStrip<T, Bytes, IsInterleaved, kFewerRows>(strip);
  constexpr int kColumns = Panels<T>::kVectors * kLanes;
  int64_t numColumns = strip.columns.size();
  for (int64_t first = 0; first < numColumns; first += kColumns) {
    if (numColumns - first > kLanes)
      multiplyTile<T, Bytes, IsInterleaved, Rows, Panels<T>::kVectors>(strip,
                                                                       first);
    else
      multiplyTile<T, Bytes, IsInterleaved, Rows, 1>(strip, first);
  }
}

template <typename T>
void Panels<T>::multiply(const Strip &strip) {
  runVectorized([&]<int Bytes>() __attribute__((flatten)) {
    // No store can reach a local copy.
    Strip local = strip;
    if (local.isInterleaved)
      multiplyStrip<T, Bytes, true, kTileRows<Bytes>>(local);
    else
      multiplyStrip<T, Bytes, false, kTileRows<Bytes>>(local);
  });
}

template struct spmd_runtime::Panels<float>;
template struct spmd_runtime::Panels<double>;
