// Each kind of kernel, at sizes that take each way of dividing it among a GPU's threads.

#rows = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0],
                           scatter_dims_to_operand_dims = [0], index_vector_dim = 1>

func.func @main(%x: tensor<264x300xf32>, %long: tensor<2x70001xf32>, %cube: tensor<6x111x101xf32>,
                %narrow: tensor<256x256xbf16>, %ids: tensor<700xi32>, %rows: tensor<700x40xf32>,
                %table: tensor<90x40xf32>, %ints: tensor<5x1500xi32>)
    -> (tensor<300x264xf32>, tensor<6x101x111xf32>, tensor<256x256xbf16>, tensor<264xf32>,
        tensor<300xf32>, tensor<f32>, tensor<111xf32>, tensor<256xbf16>, tensor<2xi32>,
        tensor<300xi32>, tensor<5x1500xi32>, tensor<5x1500xi32>, tensor<90x40xf32>,
        tensor<90x40xf32>, tensor<5x1500xi32>, tensor<5x1500xi32>, tensor<5x5xi32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %least = stablehlo.constant dense<0xFF800000> : tensor<f32>
  %none = stablehlo.constant dense<0> : tensor<i32>
  %narrow_zero = stablehlo.constant dense<0.0> : tensor<bf16>

  // Elementwise, across the rows and along them.
  %sines = stablehlo.sine %x : tensor<264x300xf32>
  %turned = stablehlo.transpose %sines, dims = [1, 0] : (tensor<264x300xf32>) -> tensor<300x264xf32>
  %ragged = stablehlo.transpose %cube, dims = [0, 2, 1] : (tensor<6x111x101xf32>) -> tensor<6x101x111xf32>
  %tanh = stablehlo.tanh %narrow : tensor<256x256xbf16>

  // Reductions of rows, of columns, of everything, and around a middle dimension.
  %row_sums = stablehlo.reduce(%x init: %zero) applies stablehlo.add across dimensions = [1]
      : (tensor<264x300xf32>, tensor<f32>) -> tensor<264xf32>
  %column_maxima = stablehlo.reduce(%x init: %least) applies stablehlo.maximum across dimensions = [0]
      : (tensor<264x300xf32>, tensor<f32>) -> tensor<300xf32>
  %squares = stablehlo.multiply %long, %long : tensor<2x70001xf32>
  %total = stablehlo.reduce(%squares init: %zero) applies stablehlo.add across dimensions = [0, 1]
      : (tensor<2x70001xf32>, tensor<f32>) -> tensor<f32>
  %middle = stablehlo.reduce(%cube init: %zero) applies stablehlo.add across dimensions = [0, 2]
      : (tensor<6x111x101xf32>, tensor<f32>) -> tensor<111xf32>
  %narrow_sums = stablehlo.reduce(%narrow init: %narrow_zero) applies stablehlo.add across dimensions = [1]
      : (tensor<256x256xbf16>, tensor<bf16>) -> tensor<256xbf16>

  // The first of many equal maxima, which only a reduction that keeps its order finds.
  %floors = stablehlo.floor %long : tensor<2x70001xf32>
  %places = stablehlo.iota dim = 1 : tensor<2x70001xi32>
  %first:2 = "stablehlo.reduce"(%floors, %places, %least, %none) <{dimensions = array<i64: 1>}> ({
  ^bb0(%a: tensor<f32>, %i: tensor<i32>, %b: tensor<f32>, %j: tensor<i32>):
    %later = stablehlo.compare GT, %b, %a : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %value = stablehlo.select %later, %b, %a : tensor<i1>, tensor<f32>
    %index = stablehlo.select %later, %j, %i : tensor<i1>, tensor<i32>
    stablehlo.return %value, %index : tensor<f32>, tensor<i32>
  }) : (tensor<2x70001xf32>, tensor<2x70001xi32>, tensor<f32>, tensor<i32>) -> (tensor<2xf32>, tensor<2xi32>)
  %signs = stablehlo.sign %x : tensor<264x300xf32>
  %heights = stablehlo.iota dim = 0 : tensor<264x300xi32>
  %top:2 = "stablehlo.reduce"(%signs, %heights, %least, %none) <{dimensions = array<i64: 0>}> ({
  ^bb0(%a: tensor<f32>, %i: tensor<i32>, %b: tensor<f32>, %j: tensor<i32>):
    %later = stablehlo.compare GT, %b, %a : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %value = stablehlo.select %later, %b, %a : tensor<i1>, tensor<f32>
    %index = stablehlo.select %later, %j, %i : tensor<i1>, tensor<i32>
    stablehlo.return %value, %index : tensor<f32>, tensor<i32>
  }) : (tensor<264x300xf32>, tensor<264x300xi32>, tensor<f32>, tensor<i32>) -> (tensor<300xf32>, tensor<300xi32>)

  // Running sums, from each end.
  %running = "stablehlo.reduce_window"(%ints, %none) <{window_dimensions = array<i64: 1, 1500>,
      padding = dense<[[0, 0], [1499, 0]]> : tensor<2x2xi64>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<5x1500xi32>, tensor<i32>) -> tensor<5x1500xi32>
  %remaining = "stablehlo.reduce_window"(%ints, %none) <{window_dimensions = array<i64: 1, 1500>,
      padding = dense<[[0, 0], [0, 1499]]> : tensor<2x2xi64>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<5x1500xi32>, tensor<i32>) -> tensor<5x1500xi32>

  // Updates that collide: all are added, or the last one wins.
  %added = "stablehlo.scatter"(%table, %ids, %rows) <{scatter_dimension_numbers = #rows}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = stablehlo.add %a, %b : tensor<f32>
    stablehlo.return %c : tensor<f32>
  }) : (tensor<90x40xf32>, tensor<700xi32>, tensor<700x40xf32>) -> tensor<90x40xf32>
  %replaced = "stablehlo.scatter"(%table, %ids, %rows) <{scatter_dimension_numbers = #rows}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    stablehlo.return %b : tensor<f32>
  }) : (tensor<90x40xf32>, tensor<700xi32>, tensor<700x40xf32>) -> tensor<90x40xf32>

  // A stable sort, and a product of a type that cuBLAS lacks.
  %order = stablehlo.iota dim = 1 : tensor<5x1500xi32>
  %sorted:2 = "stablehlo.sort"(%ints, %order) <{dimension = 1 : i64, is_stable = true}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>, %i: tensor<i32>, %j: tensor<i32>):
    %before = stablehlo.compare LT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %before : tensor<i1>
  }) : (tensor<5x1500xi32>, tensor<5x1500xi32>) -> (tensor<5x1500xi32>, tensor<5x1500xi32>)
  %gram = stablehlo.dot_general %ints, %ints, contracting_dims = [1] x [1]
      : (tensor<5x1500xi32>, tensor<5x1500xi32>) -> tensor<5x5xi32>

  return %turned, %ragged, %tanh, %row_sums, %column_maxima, %total, %middle, %narrow_sums, %first#1,
         %top#1, %running, %remaining, %added, %replaced, %sorted#0, %sorted#1, %gram
      : tensor<300x264xf32>, tensor<6x101x111xf32>, tensor<256x256xbf16>, tensor<264xf32>,
        tensor<300xf32>, tensor<f32>, tensor<111xf32>, tensor<256xbf16>, tensor<2xi32>,
        tensor<300xi32>, tensor<5x1500xi32>, tensor<5x1500xi32>, tensor<90x40xf32>,
        tensor<90x40xf32>, tensor<5x1500xi32>, tensor<5x1500xi32>, tensor<5x5xi32>
}
