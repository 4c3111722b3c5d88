//===- TensorsNpy.cpp - Tests of .npy files and their folders -------------===//

#include "TensorsFixture.h"

#include <sys/stat.h>

using namespace mlir::spmd;
using Npy = TensorFilesTest;

TEST_F(Npy, EveryVersionAndSpellingOfTheHeader) {
  for (char version : {1, 2, 3})
    EXPECT_EQ(
        read(put("a.dat",
                 npyWithHeader(
                     "{\"shape\":(2L,),\"fortran_order\":False, 'descr':'=f4'}",
                     pack({1.0f, 2.0f}), version))),
        (Values{1, 2}));
  EXPECT_TRUE(notes.empty());
}

TEST_F(Npy, ScalarsAndEmptyTensors) {
  EXPECT_EQ(
      read(put("a", npy("<i4", "", pack({7}))), TensorSpec{DType::I32, {}}),
      Values{7});
  EXPECT_EQ(read(put("a", npy(">i4", "2, 0, 3", "", true)),
                 TensorSpec{DType::I32, {2, 0, 3}}),
            Values{});
}

TEST_F(Npy, FortranOrder) {
  std::string data = pack<char>({0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11});
  EXPECT_EQ(read(put("a", npy("|i1", "2, 3, 2", data, true)),
                 TensorSpec{DType::I8, {2, 3, 2}}),
            (Values{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}));
}

TEST_F(Npy, BigEndianInEitherOrder) {
  std::string data = pack<char>({0, 1, 0, 2, 1, 0, 0, 4});
  TensorSpec spec{DType::I16, {2, 2}};
  EXPECT_EQ(read(put("a", npy(">i2", "2, 2", data)), spec),
            (Values{1, 2, 256, 4}));
  EXPECT_EQ(read(put("a", npy(">i2", "2, 2", data, true)), spec),
            (Values{1, 256, 2, 4}));
}

TEST_F(Npy, UntypedPairsOfBytesAreBF16) {
  for (const char *descr : {"<V2", "|V2"})
    EXPECT_EQ(read(put("a", npy(descr, "2,", pack<uint16_t>({0x3F80, 0xC020}))),
                   TensorSpec{DType::BF16, {2}}),
              (Values{1, -2.5}));
}

TEST_F(Npy, IsMapped) {
  std::string file = npy("|u1", "100000,", std::string(100000, 0));
  expectMapped(file, {DType::U8, {100000}}, file.size() - 100000);
}

TEST_F(Npy, UnsupportedTypes) {
  EXPECT_EQ(refusal(npy("<c8", "2,", "")),
            "the element type '<c8' is not supported");
  EXPECT_EQ(refusal(npy("|O", "2,", "")),
            "the array holds pickled Python objects; save numbers of one type");
  EXPECT_EQ(refusal(npyWithHeader("{'descr': [('a', '<f4')]}")),
            "the array holds records; save numbers of one type");
}

TEST_F(Npy, BadHeaders) {
  EXPECT_EQ(refusal(npyWithHeader("{}", "", 4)),
            ".npy version 4.0 is not supported; 1.0 to 3.0 are");
  EXPECT_EQ(refusal(npyWithHeader(std::string(65536, ' '), "", 2)),
            "the .npy header claims 65536 bytes; the limit is 65535");
  EXPECT_EQ(refusal(npyWithHeader("{'shape': (x,)}")),
            "the .npy header is malformed at 'x,)}'");
  EXPECT_EQ(refusal(npyWithHeader("{'shape': (), 'shape': ()}")),
            "the .npy header is malformed at ': ()}'");
  EXPECT_EQ(refusal(npyWithHeader("{'shape': ()}")),
            "the .npy header lacks 'descr'");
  EXPECT_EQ(refusal(npyOfTwo(1, 2).substr(0, 20)),
            "the .npy header is truncated");
}

TEST_F(Npy, ImpossibleShapes) {
  EXPECT_EQ(refusal(npy("<f4", "-2,", "")), "f32[-2] is not a possible shape");
  EXPECT_EQ(refusal(npy("<f4", "4294967296, 4294967296", "")),
            "f32[4294967296, 4294967296] is not a possible shape");
  std::string shape;
  for (int i = 0; i < 65; ++i)
    shape += "1,";
  EXPECT_EQ(refusal(npy("<f4", shape, "")),
            "the tensor has 65 dimensions; the limit is 64");
}

TEST_F(Npy, DataOfTheWrongLength) {
  EXPECT_EQ(refusal(npy("<f4", "2,", "1234567")),
            "the data is truncated: f32[2] takes 8 bytes, but there are 7");
  EXPECT_EQ(refusal(npy("<f4", "2,", "123456789")),
            "the data is too long: f32[2] takes 8 bytes, but there are 9");
  expectEveryTruncationRefused(npyOfTwo(1, 2));
}

TEST_F(Npy, ServesOnlyAProgramOfOneArgument) {
  EXPECT_EQ(
      readError(put("a.npy", npyOfTwo(1, 2)), {twoFloats, twoFloats}),
      "cannot read arg0 to arg1 from 'a.npy': a .npy file holds one tensor, "
      "but the program takes 2; use a folder, .npz or safetensors");
}

TEST_F(Npy, Folder) {
  put("in/arg0.npy", npyOfTwo(1, 2));
  put("in/arg1.npy", npyOfTwo(3, 4));
  put("in/other.npy", "not examined");
  put("in/out.safetensors", "not examined");
  EXPECT_EQ(read("in", {twoFloats, twoFloats}), (Values{1, 2, 3, 4}));
  EXPECT_TRUE(notes.empty());
  EXPECT_EQ(read("in/"), (Values{1, 2}));
  EXPECT_EQ(notes,
            Strings{"'in/' also holds arg1, which the program does not take"});
  EXPECT_EQ(readError("in", {twoFloats, twoFloats, twoFloats}),
            "cannot read arg2 from 'in': no tensor is named 'arg2'; found "
            "'arg0', 'arg1', 'other'");
}

TEST_F(Npy, ABadFileInAFolderIsNamed) {
  put("in/arg0.npy", "1,2");
  EXPECT_EQ(readError("in"),
            "cannot read arg0 from 'in' (in 'arg0.npy'): not in .npy format");
}

TEST_F(Npy, PathsThatHoldNoTensors) {
  EXPECT_EQ(readError("."), "cannot read arg0 from '.': it holds no tensors");
  EXPECT_EQ(readError("absent"),
            "cannot read arg0 from 'absent': No such file or directory");
  ASSERT_EQ(mkfifo("pipe", 0600), 0);
  EXPECT_EQ(readError("pipe"),
            "cannot read arg0 from 'pipe': not a regular file");
  EXPECT_EQ(refusal(""), "the file is empty");
  EXPECT_EQ(refusal("1,2\n"), "not safetensors, a safetensors index, .npz or "
                              ".npy; it begins '1,2\\0A'");
}
