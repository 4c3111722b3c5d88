// Neither the 9 points nor their 1,001 coordinates divide among the devices.

spmd.mesh @m = <x = 2, y = 2>

func.func @main(%points: tensor<9x1001xf32> {spmd.sharding = #spmd.grid<@m, x, y>},
                %centers: tensor<5x1001xf32> {spmd.sharding = #spmd.column<@m, y>})
    -> (tensor<9x5xf32> {spmd.sharding = #spmd.row<@m, x>}) {
  // This leaves something other than zero in the padding.
  %scaled = math.exp %points : tensor<9x1001xf32>
  %squares = geo.distances %scaled, %centers
      : (tensor<9x1001xf32>, tensor<5x1001xf32>) -> tensor<9x5xf32>
  %distances = math.sqrt %squares : tensor<9x5xf32>
  return %distances : tensor<9x5xf32>
}
