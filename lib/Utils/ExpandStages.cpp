//===- ExpandStages.cpp - Pipelines in plain collectives ------------------===//

#include "Spmd/Utils/ExpandStages.h"
#include "Spmd/Dialect/Exchange.h"
#include "Spmd/Dialect/Pipeline.h"
#include "Spmd/Utils/Program.h"
#include "Spmd/Utils/Structured.h"

using namespace mlir;
using namespace mlir::spmd;

static Value expandAction(ActionOp op, const PipelineSchedule &schedule,
                          const Mesh &mesh) {
  ImplicitLocOpBuilder b(op.getLoc(), op->getParentOp());
  Value table = arith::ConstantOp::create(
      b, b.getI32TensorAttr(schedule.tabulate(op.getField())));
  b.setInsertionPoint(op);
  Type index = b.getIndexType();
  Value stage = CoordinateOp::create(b, index, mesh.getSymbol(),
                                     mesh.getAttr(getStageAxes(op, mesh)));
  Value first = arith::MulIOp::create(
      b, stage, buildNumber(b, index, schedule.getNumTicks()));
  Value entry = buildRowRead(
      b, table,
      buildIndexTensor(b, arith::AddIOp::create(b, first, op.getTick())));
  return arith::IndexCastOp::create(
      b, index, tensor::ExtractOp::create(b, entry, ValueRange()));
}

static Value expandTransfer(TransferOp op, const Mesh &mesh) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Axes stages = op.getGroup(mesh);
  Shape shape = stackShape(1, getShape(op));
  int64_t count = stages.getSize(), shift = op.getBackward() ? count - 1 : 1;
  // The stages that wrap round have a route of their own.
  Exchange exchange{{}, shape};
  for (auto [length, from, to] :
       {std::array<int64_t, 3>{count - shift, 0, shift},
        {shift, count - shift, 0}}) {
    Exchange::Source &source =
        exchange.sources.emplace_back(Exchange::Source{shape});
    source.routes.push_back({length, stages, stages, from, 1, to, 1});
    for (int64_t size : getShape(op))
      source.routes.push_back({size});
  }
  Value row = buildReshape(b, op.getInput(), shape);
  Value shifted = CollectivePermuteOp::create(
      b, buildEmpty(b, shape, getElementTypeOrSelf(row)), ValueRange{row, row},
      mesh.getSymbol(), exchange.getRoutesAttr(mesh), UnitAttr());
  return buildReshape(b, shifted, getShape(op));
}

static bool dependsOnStage(Operation *op) {
  return op && (getTripAction(op) || dependsOnStage(op->getParentOp()));
}

void spmd::expandStages(func::FuncOp function, const Mesh &mesh) {
  if (!getPipelineAttr(function))
    return;
  IRRewriter rewriter(function);
  function.walk([&](CollectivePermuteOp op) {
    rewriter.setInsertionPoint(op);
    if (dependsOnStage(op))
      rewriter.replaceOpWithNewOp<AllToAllOp>(op, op.getDest(), op.getSources(),
                                              op.getMeshAttr(), op.getRoutes(),
                                              UnitAttr());
  });
  PipelineSchedule schedule = PipelineSchedule::of(function);
  function.walk([&](ActionOp op) {
    rewriter.replaceOp(op, expandAction(op, schedule, mesh));
  });
  function.walk(
      [&](TransferOp op) { rewriter.replaceOp(op, expandTransfer(op, mesh)); });
  function->removeAttr(kPipelineAttr);
}
