//===- Scalars.cpp - Emit scalar ops --------------------------------------===//

#include "Scalars.h"
#include "Spmd/Utils/Structured.h"

#include "Float8.h"
#include "Spmd/Utils/NarrowTypes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::spmd;

Value spmd::callExternal(ImplicitLocOpBuilder &b, StringRef name,
                         Type resultType, ValueRange arguments) {
  auto call = LLVM::CallOp::create(
      b, resultType ? TypeRange(resultType) : TypeRange(), name, arguments);
  return resultType ? call.getResult() : Value();
}

void spmd::declareExternals(Operation *module) {
  Block *body = &module->getRegion(0).front();
  llvm::StringSet<> declared;
  for (auto function : body->getOps<LLVM::LLVMFuncOp>())
    declared.insert(function.getName());
  OpBuilder b = OpBuilder::atBlockBegin(body);
  module->walk([&](LLVM::CallOp call) {
    if (declared.insert(*call.getCallee()).second)
      LLVM::LLVMFuncOp::create(b, module->getLoc(), *call.getCallee(),
                               call.getCalleeFunctionType());
  });
}

Value ScalarEmitter::getIndex(int64_t value) {
  return arith::ConstantIndexOp::create(b, value);
}

Value ScalarEmitter::getCoordinate(const Axes &axes) {
  Value number = arith::IndexCastOp::create(b, b.getIndexType(), device);
  Value coordinate = getIndex(0);
  for (Axis axis : axes) {
    Value size = getIndex(axis.size);
    Value digit = arith::RemUIOp::create(
        b, arith::DivUIOp::create(b, number, getIndex(axis.stride)), size);
    coordinate = arith::AddIOp::create(
        b, arith::MulIOp::create(b, coordinate, size), digit);
  }
  return coordinate;
}

Type ScalarEmitter::getWideType(Type type) {
  return type.isF16() || type.isBF16() || isFloat8(type)
             ? Float32Type::get(type.getContext())
             : type;
}

Value ScalarEmitter::convert(Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (type.isIndex() || value.getType().isIndex())
    return arith::IndexCastOp::create(b, type, value);
  if (isFloat8(value.getType()))
    return convert(emitFromFloat8(b, value), type);
  if (isFloat8(type))
    return emitToFloat8(b, convert(value, b.getF32Type()),
                        cast<FloatType>(type));
  // bf16 converts to and from f32 alone.
  if (isa<FloatType>(type) && !type.isF32() && !value.getType().isF32() &&
      (type.isBF16() || value.getType().isBF16()))
    value = convert(value, b.getF32Type());
  return convertScalarToDtype(b, b.getLoc(), value, type,
                              /*isUnsignedCast=*/value.getType().isInteger(1));
}

Value ScalarEmitter::toWord(Value value) {
  if (auto type = dyn_cast<FloatType>(value.getType()))
    value =
        arith::BitcastOp::create(b, b.getIntegerType(type.getWidth()), value);
  return convert(value, b.getI64Type());
}

Value ScalarEmitter::fromWord(Value word, Type type) {
  if (!isa<FloatType>(type))
    return convert(word, type);
  return arith::BitcastOp::create(
      b, type, convert(word, b.getIntegerType(type.getIntOrFloatBitWidth())));
}

static Type getStoredType(Type type) {
  if (type.isIndex() || type.isInteger(1) || isNarrow(type))
    return IntegerType::get(type.getContext(), 8 * getByteWidth(type));
  return type;
}

Value ScalarEmitter::getAddress(Type type, Value base, Value offset) {
  return LLVM::GEPOp::create(b, base.getType(), getStoredType(type), base,
                             convert(offset, b.getI64Type()),
                             LLVM::GEPNoWrapFlags::inbounds);
}

Value ScalarEmitter::load(Type type, Value base, Value offset) {
  Value stored = LLVM::LoadOp::create(b, getStoredType(type),
                                      getAddress(type, base, offset));
  return isFloat8(type) ? fromWord(stored, type) : convert(stored, type);
}

void ScalarEmitter::store(Value value, Value base, Value offset) {
  Type type = value.getType(), stored = getStoredType(type);
  value = isFloat8(type)      ? arith::BitcastOp::create(b, stored, value)
          : type.isInteger(4) ? arith::ExtUIOp::create(b, stored, value)
                              : convert(value, stored);
  LLVM::StoreOp::create(b, value, getAddress(type, base, offset));
}

/// The C function for an op that has no accurate expansion for its type.
static StringRef getLibraryName(Operation *op, Type type) {
  using namespace math;
  if (isa<AcoshOp, AsinhOp, AtanhOp, CbrtOp>(op) ||
      (type.isF64() && isa<ErfOp, ErfcOp, ExpM1Op, Log1pOp>(op)))
    return op->getName().stripDialect();
  return "";
}

/// Keeps a division of padding from trapping. What it then gives is not used.
static Value getSafeDivisor(ImplicitLocOpBuilder &b, Operation *op,
                            Value dividend, Value divisor) {
  using namespace arith;
  auto is = [&](Value value, int64_t number) -> Value {
    return CmpIOp::create(b, CmpIPredicate::eq, value,
                          buildNumber(b, value.getType(), number));
  };
  Value traps = is(divisor, 0);
  if (!isa<DivUIOp, RemUIOp, CeilDivUIOp>(op)) {
    Type type = divisor.getType();
    int64_t least =
        llvm::minIntN(type.isIndex() ? 64 : type.getIntOrFloatBitWidth());
    traps = OrIOp::create(
        b, traps, AndIOp::create(b, is(dividend, least), is(divisor, -1)));
  }
  return SelectOp::create(b, traps, buildNumber(b, divisor.getType(), 1),
                          divisor);
}

SmallVector<Value> ScalarEmitter::emit(Operation *op, ValueRange given) {
  using namespace arith;
  if (auto coordinate = dyn_cast<CoordinateOp>(op))
    return {getCoordinate(mesh.resolve(coordinate.getAxes()))};
  SmallVector<Value> operands(given);
  bool staysWide = !llvm::equal(given.getTypes(), op->getOperandTypes());
  if (isa<ExtFOp, TruncFOp>(op))
    return {convert(given[0], op->getResult(0).getType())};
  bool movesBits = isa<BitcastOp, ConstantOp, SelectOp>(op);
  for (Value &operand : operands)
    if (!movesBits)
      operand = convert(operand, getWideType(operand.getType()));
  if (isa<DivSIOp, DivUIOp, RemSIOp, RemUIOp, CeilDivSIOp, CeilDivUIOp,
          FloorDivSIOp>(op))
    operands[1] = getSafeDivisor(b, op, operands[0], operands[1]);

  SmallVector<Value> results;
  Type type =
      op->getNumResults() ? getWideType(op->getResult(0).getType()) : Type();
  if (StringRef name = getLibraryName(op, type); !name.empty()) {
    results = {callExternal(b, (name + (type.isF32() ? "f" : "")).str(), type,
                            operands)};
  } else {
    Operation *copy = b.insert(op->clone());
    copy->setOperands(operands);
    // A value that is computed twice must come out the same both times.
    if (auto flags = dyn_cast<ArithFastMathInterface>(copy))
      copy->setAttr(
          flags.getFastMathAttrName(),
          FastMathFlagsAttr::get(b.getContext(), FastMathFlags::none));
    for (Value result : copy->getResults())
      result.setType(movesBits ? result.getType()
                               : getWideType(result.getType()));
    results = copy->getResults();
  }
  for (auto [result, original] : llvm::zip(results, op->getResultTypes()))
    if (!staysWide)
      result = convert(result, original);
  return results;
}
