"""Prints training steps in linalg: models.py MODEL [LAYERS].

A tensor's dimensions are letters. Each op has the location of the line here that asks for it, as a
framework would give it, and its derivative has the same.
"""

import dataclasses
import inspect
import sys

# With a batch of b, activations are cheaper to move than weights; with one of n, dearer.
SIZES = {"b": 4, "n": 512, "l": 32, "k": 32, "w": 1024, "h": 16, "d": 64, "f": 4096, "v": 512}
DEVICES = 4


@dataclasses.dataclass(frozen=True)
class Tensor:
    name: str
    dims: str

    @property
    def type(self):
        return "tensor<" + "".join(f"{SIZES[d]}x" for d in self.dims) + "f32>"

    def view(self, dims):
        return Tensor(self.name, dims)


def spell(dims, split):
    return "#spmd.sharding<@m, [" + ", ".join("{x}" if d == split else "{}" for d in dims) + "]>"


class Program:
    def __init__(self):
        self.lines, self.arguments, self.tape = [], {}, []
        self.line = 0

    def argument(self, name, dims, split=None):
        tensor = Tensor(f"%{name}", dims)
        self.arguments[tensor] = f"{tensor.type} {{spmd.sharding = {spell(dims, split)}}}"
        return tensor

    def emit(self, text, dims):
        result = Tensor(f"%{len(self.lines)}", dims)
        self.lines.append(f'{result.name} = {text} loc("src/model.py":{self.line}:1)')
        return result

    def generic(self, dims, inputs, body, combiner=None):
        """`body` is a list of ops on %a, %b...; each result is the next letter."""
        loops = list(dict.fromkeys(dims + "".join(x.dims for x in inputs)))
        start = "0xFF800000" if combiner == "maximumf" else "0.0"
        out = self.emit(f"arith.constant dense<{start}> : {Tensor('', dims).type}", dims)
        maps = [f"affine_map<({','.join(loops)}) -> ({','.join(x.dims)})>" for x in [*inputs, out]]
        kinds = ['"parallel"' if d in dims else '"reduction"' for d in loops]
        names = [f"%{c}" for c in "abcdefg"]
        if combiner:
            body = [*body, f"arith.{combiner} %out, {names[len(inputs) + len(body) - 1]}"]
        ops = [f"{name} = {op} : f32" for name, op in zip(names[len(inputs) :], body, strict=False)]
        return self.emit(
            f"linalg.generic {{indexing_maps = [{', '.join(maps)}],"
            f" iterator_types = [{', '.join(kinds)}]}}"
            f" ins({', '.join(x.name for x in inputs)} : {', '.join(x.type for x in inputs)})"
            f" outs({out.name} : {out.type}) {{"
            f" ^bb0({''.join(n + ': f32, ' for n in names[: len(inputs)])}%out: f32):"
            f" {' '.join(ops)} linalg.yield {names[len(inputs) + len(body) - 1]} : f32"
            f" }} -> {out.type}",
            dims,
        )

    def contract(self, x, y, dims):
        return self.generic(dims, [x, y], ["arith.mulf %a, %b"], "addf")

    def sum(self, x, y):
        return self.generic(x.dims, [x, y.view(x.dims)], ["arith.addf %a, %b"])

    def constrain(self, x, split):
        return self.emit(f"spmd.constraint {x.name} : {x.type} to {spell(x.dims, split)}", x.dims)

    def record(self, forward, backward):
        """Runs `forward`. `backward(result, gradient)` gives pairs of an input and its gradient."""
        self.line = inspect.currentframe().f_back.f_back.f_lineno
        result = forward()
        self.tape.append((result, backward, self.line))
        return result

    def product(self, x, y, dims, gathers_again=False):
        def backward(_, g):
            again = self.emit(f"spmd.barrier {y.name} : {y.type}", y.dims) if gathers_again else y
            return [(x, self.contract(g, again, x.dims)), (y, self.contract(x, g, y.dims))]

        return self.record(lambda: self.contract(x, y, dims), backward)

    def add(self, x, y):
        return self.record(lambda: self.sum(x, y), lambda _, g: [(x, g), (y, g)])

    def exp(self, x):
        return self.record(
            lambda: self.generic(x.dims, [x], ["math.exp %a"]),
            lambda y, g: [(x, self.generic(x.dims, [y, g], ["arith.mulf %a, %b"]))],
        )

    def pin(self, x, split):
        return self.record(
            lambda: self.constrain(x, split), lambda _, g: [(x, self.constrain(g, split))]
        )

    def differentiate(self, y):
        """Returns a loss of `y`, and the gradient of each argument."""
        loss = self.contract(y, y, "")
        gradients = {y.name: self.sum(y, y)}
        for result, backward, self.line in reversed(self.tape):  # noqa: B020
            for x, g in backward(result, gradients[result.name].view(result.dims)):
                gradients[x.name] = self.sum(g, gradients[x.name]) if x.name in gradients else g
        return loss, {x: gradients[x.name] for x in self.arguments}

    def print(self, loss, gradients):
        results = [loss, *gradients.values()]
        print(f"spmd.mesh @m = <x = {DEVICES}>")
        print(f"func.func @main({', '.join(f'{x.name}: {t}' for x, t in self.arguments.items())})")
        print(f"-> ({', '.join([loss.type, *(self.arguments[x] for x in gradients)])}) {{")
        print(*self.lines, sep="\n")
        print("return", ", ".join(x.name for x in results), ":", ", ".join(x.type for x in results))
        print("}")


def transformer(p, layers, between):
    """Megatron's weights. `between` is the dimension that is split between the blocks."""
    x = p.argument("x", "blw", between)
    for i in range(layers):
        whole = p.pin(x, None) if not between else p.exp(x)
        q, k, v = (p.product(whole, p.argument(f"{n}{i}", "whd", "h"), "blhd") for n in "qkv")
        scores = p.exp(p.product(q, k.view("bkhd"), "bhlk"))
        mixed = p.product(scores, v.view("bkhd"), "blhd")
        attended = p.product(mixed, p.argument(f"out{i}", "hdw", "h"), "blw")
        x = p.pin(p.add(x, attended), between)
        hidden = p.exp(p.product(x, p.argument(f"up{i}", "wf", "f"), "blf"))
        fed = p.product(hidden, p.argument(f"down{i}", "fw", "f"), "blw")
        x = p.pin(p.add(x, fed), between)
    return p.differentiate(x)


def data_parallel(p, layers, split):
    """`split` is the dimension of the weights that is sharded over the data axis."""
    x = p.argument("x", "nlw", "n")
    for i in range(layers):
        up, down = p.argument(f"up{i}", "wf", split), p.argument(f"down{i}", "fw", split)
        hidden = p.pin(p.exp(p.product(x, up, "nlf", gathers_again=True)), "n")
        x = p.pin(p.product(hidden, down, "nlw", gathers_again=True), "n")
    return p.differentiate(x)


def cross_entropy(p):
    logits, labels = p.argument("logits", "blv", "v"), p.argument("one_hot", "blv", "v")
    most = p.generic("bl", [logits], [], "maximumf")
    odds = p.generic("blv", [logits, most], ["arith.subf %a, %b", "math.exp %c"])
    total, picked = p.generic("bl", [odds], [], "addf"), p.contract(logits, labels, "bl")
    body = ["math.log %a", "arith.addf %d, %b", "arith.subf %e, %c"]
    losses = p.generic("bl", [total, most, picked], body)
    loss = p.generic("", [losses], [], "addf")
    gradient = p.generic("blv", [odds, total, labels], ["arith.divf %a, %b", "arith.subf %d, %c"])
    return loss, {logits: gradient}


MODELS = {
    "megatron": lambda p, layers: transformer(p, layers, None),
    "sequence": lambda p, layers: transformer(p, layers, "l"),
    "data": lambda p, layers: data_parallel(p, layers, None),
    "sharded-data": lambda p, layers: data_parallel(p, layers, "f"),
    "cross-entropy": lambda p, _: cross_entropy(p),
}

if __name__ == "__main__":
    program = Program()
    program.print(*MODELS[sys.argv[1]](program, int(sys.argv[2]) if sys.argv[2:] else 1))
