"""The programs that gpu-bench times, as StableHLO. Each moves a gigabyte or more."""


def tensor(element: str, *shape: int) -> str:
    return "tensor<" + "".join(f"{size}x" for size in shape) + element + ">"


def function(arguments: list[str], result: str, *body: str) -> str:
    """The body names the arguments %a0, %a1... and the result %r."""
    parameters = ", ".join(f"%a{i}: {type_}" for i, type_ in enumerate(arguments))
    lines = [f"func.func @main({parameters}) -> {result} {{", *body, f"return %r : {result}", "}"]
    return "\n".join(lines)


def product(element: str, batch: int, size: int) -> str:
    t = tensor(element, batch, size, size)
    dims = "batching_dims = [0] x [0], contracting_dims = [2] x [1]"
    return function([t, t], t, f"%r = stablehlo.dot_general %a0, %a1, {dims} : ({t}, {t}) -> {t}")


def gated(element: str, rows: int, columns: int) -> str:
    t, bias = tensor(element, rows, columns), tensor(element, columns)
    return function(
        [t, t, bias],
        t,
        f"%0 = stablehlo.broadcast_in_dim %a2, dims = [1] : ({bias}) -> {t}",
        f"%1 = stablehlo.add %a0, %0 : {t}",
        f"%2 = stablehlo.tanh %1 : {t}",
        f"%r = stablehlo.multiply %2, %a1 : {t}",
    )


def add(element: str, rows: int, columns: int) -> str:
    t = tensor(element, rows, columns)
    return function([t, t], t, f"%r = stablehlo.add %a0, %a1 : {t}")


def transpose(element: str, size: int) -> str:
    t = tensor(element, size, size)
    return function([t], t, f"%r = stablehlo.transpose %a0, dims = [1, 0] : ({t}) -> {t}")


def total(element: str, shape: tuple[int, int], dims: list[int]) -> str:
    t, scalar = tensor(element, *shape), tensor(element)
    result = tensor(element, *(size for dim, size in enumerate(shape) if dim not in dims))
    return function(
        [t],
        result,
        f"%0 = stablehlo.constant dense<0.0> : {scalar}",
        f"%r = stablehlo.reduce(%a0 init: %0) applies stablehlo.add across dimensions = {dims}",
        f": ({t}, {scalar}) -> {result}",
    )


PROGRAMS = {
    "gemm_bf16": product("bf16", 1, 12288),
    "gemm_f16": product("f16", 1, 12288),
    "gemm_f32": product("f32", 1, 8192),
    "gemm_f64": product("f64", 1, 4096),
    "gemm_bf16_batched": product("bf16", 64, 2048),
    "add_f32": add("f32", 65536, 4096),
    "add_f32_odd": add("f32", 5003, 50257),
    "bias_tanh_gate_f32": gated("f32", 65536, 4096),
    "bias_tanh_gate_bf16": gated("bf16", 131072, 4096),
    "transpose_f32": transpose("f32", 16384),
    "transpose_bf16": transpose("bf16", 24576),
    "sum_rows_f32": total("f32", (131072, 4096), [1]),
    "sum_short_rows_bf16": total("bf16", (8388608, 128), [1]),
    "sum_columns_f32": total("f32", (131072, 4096), [0]),
    "sum_all_f32": total("f32", (131072, 4096), [0, 1]),
}
