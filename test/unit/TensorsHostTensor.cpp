//===- TensorsHostTensor.cpp - Tests of element access --------------------===//

#include "Spmd/Tensors/HostTensor.h"
#include "llvm/ADT/APFloat.h"
#include "gtest/gtest.h"

#include <cmath>

using namespace llvm;
using namespace mlir::spmd;

TEST(HostTensor, SpecsCountAndPrint) {
  TensorSpec matrix{DType::BF16, {4, 8}}, scalar{DType::Bool, {}};
  EXPECT_EQ(matrix.str(), "bf16[4, 8]");
  EXPECT_EQ(matrix.getNumBytes(), 64);
  EXPECT_EQ(scalar.str(), "i1[]");
  EXPECT_EQ(scalar.getNumBytes(), 1);
  EXPECT_EQ((TensorSpec{DType::U8, {1 << 20, 1 << 20}}.getNumElements()),
            int64_t(1) << 40);
}

TEST(HostTensor, StartsAsZerosAndCopiesShareStorage) {
  HostTensor tensor({DType::F32, {2}});
  HostTensor copy = tensor;
  tensor.setFloat(1, 0.1);
  EXPECT_EQ(copy.getAsDouble(0), 0);
  EXPECT_EQ(copy.getAsDouble(1), 0.1f);
}

TEST(HostTensor, IntegersKeepLowBitsAndExtendByTheirSign) {
  std::pair<DType, int64_t> cases[] = {
      {DType::Bool, 0},    {DType::I8, -2},          {DType::I16, -2},
      {DType::I32, -2},    {DType::I64, -2},         {DType::U8, 254},
      {DType::U16, 65534}, {DType::U32, 4294967294}, {DType::U64, -2}};
  for (auto [dtype, expected] : cases) {
    HostTensor tensor({dtype, {2}});
    tensor.setInteger(1, 1);
    tensor.setInteger(0, -2);
    EXPECT_EQ(tensor.getAsInteger(0), expected);
    EXPECT_EQ(tensor.getAsInteger(1), 1);
    EXPECT_EQ(tensor.getAsDouble(0), dtype == DType::U64 ? 0x1p64 : expected);
  }
}

/// Tries every value, every tie between neighbours, and both sides of each tie.
static void compareWithAPFloat(DType dtype, const fltSemantics &semantics) {
  HostTensor tensor({dtype, {}});
  auto decode = [&](uint16_t bits) {
    return APFloat(semantics, APInt(16, bits)).convertToDouble();
  };
  auto checkRounding = [&](double value) {
    APFloat expected(value);
    bool losesInfo;
    expected.convert(semantics, APFloat::rmNearestTiesToEven, &losesInfo);
    tensor.setFloat(0, value);
    uint16_t bits;
    std::memcpy(&bits, tensor.data(), 2);
    ASSERT_EQ(bits, expected.bitcastToAPInt().getZExtValue()) << value;
  };
  for (unsigned bits = 0; bits <= UINT16_MAX; ++bits) {
    double value = decode(bits);
    std::memcpy(tensor.data(), &bits, 2);
    if (std::isnan(value)) {
      ASSERT_TRUE(std::isnan(tensor.getAsDouble(0)));
      continue;
    }
    ASSERT_EQ(tensor.getAsDouble(0), value);
    checkRounding(value);
    if (std::isinf(value))
      continue;
    double next = decode(bits + 1);
    double tie =
        value +
        (std::isinf(next) ? value - decode(bits - 1) : next - value) / 2;
    for (double near : {tie, std::nextafter(tie, 0), std::nextafter(tie, next)})
      checkRounding(near);
  }
  for (double extreme : {1e308, -1e308, 5e-324, double(NAN)})
    checkRounding(extreme);
}

TEST(HostTensor, F16AgreesWithAPFloat) {
  compareWithAPFloat(DType::F16, APFloat::IEEEhalf());
}

TEST(HostTensor, BF16AgreesWithAPFloat) {
  compareWithAPFloat(DType::BF16, APFloat::BFloat());
}
