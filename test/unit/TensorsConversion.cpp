//===- TensorsConversion.cpp - Tests of type mismatches -------------------===//

#include "TensorsFixture.h"

#include <cmath>

using namespace mlir::spmd;

namespace {
class Conversion : public TensorFilesTest {
protected:
  template <typename T>
  Values convert(const std::string &descr, T first, T second, DType to) {
    return read(put("file", npy(descr, "2,", pack({first, second}))),
                TensorSpec{to, {2}});
  }

  template <typename T>
  std::string refuse(const std::string &descr, T second, DType to) {
    return refusal(npy(descr, "2,", pack({T(), second})), {to, {2}});
  }
};
} // namespace

TEST_F(Conversion, WiderFloatsAreRounded) {
  EXPECT_EQ(convert("<f8", 0.1, -2.0, DType::F32), (Values{0.1f, -2}));
  EXPECT_EQ(notes,
            Strings{"arg0 from 'file': converted from f64 to f32 by rounding"});
  EXPECT_EQ(convert("<f4", 257.0f, 259.0f, DType::BF16), (Values{256, 260}));
}

TEST_F(Conversion, OverflowToInfinityIsNoted) {
  EXPECT_EQ(convert<double>("<f8", INFINITY, -1e300, DType::F16),
            (Values{INFINITY, -INFINITY}));
  EXPECT_EQ(
      notes,
      Strings{"arg0 from 'file': converted from f64 to f16 by rounding; values "
              "too large became infinite, the first being -1e+300 at [1]"});
}

TEST_F(Conversion, IntegersThatFitAreNarrowed) {
  EXPECT_EQ(convert<int64_t>("<i8", INT32_MIN, INT32_MAX, DType::I32),
            (Values{INT32_MIN, INT32_MAX}));
  EXPECT_EQ(notes, Strings{"arg0 from 'file': converted from i64 to i32"});
}

TEST_F(Conversion, AnIntegerThatDoesNotFitIsNamedWithItsPosition) {
  EXPECT_EQ(refusal(npy("<i8", "2, 3", pack<int64_t>({0, 1, 2, 128, 4, 5})),
                    {DType::I8, {2, 3}}),
            "the i64 value 128 at [1, 0] does not fit in i8");
  EXPECT_TRUE(notes.empty());
}

TEST_F(Conversion, SignsAreNotReinterpreted) {
  EXPECT_EQ(refuse<int64_t>("<i8", -1, DType::U64),
            "the i64 value -1 at [1] does not fit in ui64");
  EXPECT_EQ(refuse<uint64_t>("<u8", UINT64_MAX, DType::I64),
            "the ui64 value 18446744073709551615 at [1] does not fit in i64");
}

TEST_F(Conversion, OtherTypesConvertWhenEveryValueIsKept) {
  EXPECT_EQ(convert<uint16_t>("<f2", 0x3C00, 0xC100, DType::F32),
            (Values{1, -2.5}));
  EXPECT_EQ(convert<uint16_t>("<f2", 0x3C00, 0xC100, DType::BF16),
            (Values{1, -2.5}));
  EXPECT_EQ(convert<int64_t>("<i8", -3, 1 << 24, DType::F32),
            (Values{-3, 1 << 24}));
  EXPECT_EQ(convert("<f8", -3.0, 7.0, DType::I8), (Values{-3, 7}));
  EXPECT_EQ(convert<int32_t>("<i4", 1, 0, DType::Bool), (Values{1, 0}));
  EXPECT_TRUE(std::isnan(convert("<f4", NAN, 0.0f, DType::F64).at(0)));
  EXPECT_EQ(notes, Strings{"arg0 from 'file': converted from f32 to f64"});
}

TEST_F(Conversion, OtherTypesAreRefusedWhenAValueWouldChange) {
  EXPECT_EQ(refuse("<f8", 1.5, DType::I32),
            "the f64 value 1.5 at [1] does not fit in i32");
  EXPECT_EQ(refuse("<f4", NAN, DType::I32),
            "the f32 value nan at [1] does not fit in i32");
  EXPECT_EQ(refuse("<f8", 0x1p63, DType::I64),
            "the f64 value 9223372036854775808 at [1] does not fit in i64");
  EXPECT_EQ(refuse<int64_t>("<i8", INT64_MAX, DType::F64),
            "the i64 value 9223372036854775807 at [1] does not fit in f64");
  EXPECT_EQ(refuse<int32_t>("<i4", 70000, DType::F16),
            "the i32 value 70000 at [1] does not fit in f16");
  EXPECT_EQ(refuse<uint8_t>("|u1", 3, DType::Bool),
            "the ui8 value 3 at [1] does not fit in i1");
  EXPECT_EQ(refuse<uint16_t>("<f2", 0x3C01, DType::BF16),
            "the f16 value 1.0009765625 at [1] does not fit in bf16");
}

TEST_F(Conversion, NarrowTypes) {
  EXPECT_EQ(convert("<f4", 17.0f, -448.0f, DType::F8E4M3FN),
            (Values{16, -448}));
  EXPECT_EQ(convert("<f4", 0x1.8p-16f, 1e5f, DType::F8E5M2),
            (Values{0x1p-15, INFINITY}));
  EXPECT_EQ(convert<uint8_t>("<V1", 0x01, 0xfe, DType::F8E4M3FN),
            (Values{0x1p-9, -448}));
  EXPECT_EQ(convert<uint8_t>("<V1", 0x0f, 0x07, DType::I4), (Values{-1, 7}));
  EXPECT_EQ(convert<int8_t>("|i1", -8, 7, DType::I4), (Values{-8, 7}));
  EXPECT_EQ(refuse<int8_t>("|i1", 8, DType::I4),
            "the i8 value 8 at [1] does not fit in i4");
}

TEST_F(Conversion, WhatMayBeRawBitsIsRefused) {
  EXPECT_EQ(refuse<uint8_t>("|u1", 0x38, DType::F8E4M3FN),
            "its ui8 elements could be numbers or the bits of 8-bit floats; "
            "save them as f8E4M3FN");
  EXPECT_EQ(refuse<uint16_t>("<u2", 0x3F80, DType::BF16),
            "its ui16 elements could be numbers or the bits of 16-bit floats; "
            "save them as bf16");
  EXPECT_EQ(refuse<uint16_t>("<V2", 0x3F80, DType::F16),
            "its elements are untyped and are read only as bf16, but the "
            "program takes f16");
}

TEST_F(Conversion, BoolsAreOnlyEverZeroOrOne) {
  EXPECT_EQ(convert<uint8_t>("|b1", 1, 0, DType::Bool), (Values{1, 0}));
  EXPECT_TRUE(notes.empty());
  EXPECT_EQ(convert<uint8_t>("|b1", 2, 0, DType::Bool), (Values{1, 0}));
  EXPECT_EQ(
      notes,
      Strings{"arg0 from 'file': read bool bytes other than 0 and 1 as true"});
  EXPECT_EQ(convert<uint8_t>("|b1", 0, 255, DType::F32), (Values{0, 1}));
}

TEST_F(Conversion, ShapesAreNeverConverted) {
  EXPECT_EQ(refusal(npyOfTwo(1, 2), {DType::F32, {1, 2}}),
            "it is f32[2], but the program takes f32[1, 2]");
}
