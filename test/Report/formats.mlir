// RUN: shard-opt %s --spmd-pipeline=plan=propagate --spmd-report -o %t.mlir | FileCheck %s --check-prefix=TEXT
// RUN: shard-opt %s --spmd-pipeline=plan=propagate --spmd-report="format=json file=%t.json" -o %t.mlir
// RUN: %python -m json.tool --sort-keys --no-indent %t.json | FileCheck %s --check-prefix=JSON
// RUN: not shard-opt %s --spmd-report=file=%t.absent/report 2>&1 | FileCheck %s --check-prefix=UNWRITABLE
// UNWRITABLE: error: cannot write {{.*}}No such file or directory

spmd.mesh @m = <dp = 2, tp = 3>

// Each device multiplies [4, 4] by [4, 16], and holds both and the result.
func.func @main(%x: tensor<8x12xf32> {spmd.sharding = #spmd.grid<@m, dp, tp>},
                %w: tensor<12x16xf32> {spmd.sharding = #spmd.row<@m, tp>})
    -> (tensor<8x16xf32> {spmd.sharding = #spmd.row<@m, dp>}) {
  %zeros = arith.constant dense<0.0> : tensor<8x16xf32>
  // TEXT:      collective axes bytes count
  // TEXT-NEXT: all_reduce {tp} 256 1 forward {{.*}} model.py:7 [1]
  // TEXT-NEXT: each of 6 devices: 512 matmul FLOPs, 576 bytes at the peak
  %y = linalg.matmul ins(%x, %w : tensor<8x12xf32>, tensor<12x16xf32>)
      outs(%zeros : tensor<8x16xf32>) -> tensor<8x16xf32> loc("model.py":7:4)
  return %y : tensor<8x16xf32> loc("model.py":7:0)
}

// JSON:      "collectives": [{"axes": "{tp}",
// JSON-SAME: "bytes": 256, "count": 1, "group": [0, 1, 2], "kind": "all_reduce",
// JSON-SAME: "phase": "forward", "reason": "the matmul at model.py:7 leaves a partial sum over tp, but result 0 needs it complete",
// JSON-SAME: "source": "model.py:7"
// JSON-SAME: "compute_to_communication":
// JSON-SAME: "exact": true
// JSON-SAME: "matmul_flops": 512
// JSON-SAME: "peak_bytes": 576
// JSON-SAME: "version": 1
