//===- Collectives.h - Emit the ops that move data --------------*- C++ -*-===//

#ifndef SPMD_LIB_PARTITION_COLLECTIVES_H
#define SPMD_LIB_PARTITION_COLLECTIVES_H

#include "Spmd/Cost/Resharder.h"

namespace mlir::spmd {

class CollectiveBuilder {
public:
  explicit CollectiveBuilder(Resharder &resharder)
      : resharder(resharder), mesh(resharder.getMesh()) {}

  /// Takes `local`, a block of a tensor of `type`, along the cheapest path.
  Value buildReshard(ImplicitLocOpBuilder &b, Value local,
                     RankedTensorType type, const Sharding &from,
                     const Sharding &to);
  /// As one all-to-all or as permutes, whichever is cheaper. `dest` may be
  /// null.
  Value buildExchange(ImplicitLocOpBuilder &b, Exchange exchange,
                      ValueRange sources, Value dest);
  /// Makes a value that is whole over `axes` partial over them.
  Value buildPartial(ImplicitLocOpBuilder &b, Value local, const Axes &axes,
                     Combiner combiner);

  struct Price {
    CollectiveKind kind = CollectiveKind::Permute;
    double seconds = 0;
  };
  /// The cheaper way to carry out `exchange`.
  Price getPrice(const Exchange &exchange, Type element);
  const Mesh &getMesh() const { return mesh; }

private:
  Value buildEdge(ImplicitLocOpBuilder &b, Value local, RankedTensorType type,
                  const Sharding &from, const ReshardEdge &edge);
  Value create(ImplicitLocOpBuilder &b, CollectiveKind kind,
               const Exchange &exchange, ValueRange sources, Value dest);

  Resharder &resharder;
  const Mesh &mesh;
  /// By routes and types, since layers repeat their exchanges.
  DenseMap<std::pair<Attribute, Type>, Price> prices;
};

} // namespace mlir::spmd

#endif // SPMD_LIB_PARTITION_COLLECTIVES_H
