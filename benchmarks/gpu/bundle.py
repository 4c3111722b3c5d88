"""Packs what checks and times the CUDA back end on a machine with no MLIR.

usage: bundle.py BUILD ARCHIVE
"""

import pathlib
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile

from programs import PROGRAMS

HERE = pathlib.Path(__file__).resolve().parent
ROOT = HERE.parent.parent
EXAMPLES = ROOT / "examples"
SCRIPTS = "features", "torch_llama", "train"
CHECKED = (
    "row_split column_split grid_split hybrid_block kernels epilogues transformer_step".split()
)
# What the tools need and the machine may lack, with their Debian packages.
CARRIED = {
    "libzip": "libzip4",
    "libbz2": "libbz2-1.0",
    "libcrypto": "libssl3",
    "libzstd": "libzstd1",
}


def on_one_rank(text: str) -> str:
    """The same program, with every axis of its mesh of size 1."""
    mesh = r"(?m)^\s*(sdy|spmd)\.mesh .*$"
    return re.sub(mesh, lambda line: re.sub(r"(=\s*)\d+", r"\g<1>1", line[0]), text)


def carry_libraries(bundle: pathlib.Path) -> None:
    """Copies those libraries, and their licences."""
    needed = subprocess.check_output(["ldd", bundle / "bin/shard-run"], text=True)
    if "libMLIR" in needed:
        sys.exit("the bundle needs a shard-run that was built with SPMD_STATIC_TOOLS")
    for name, path in re.findall(r"(\w+)\.so\S* => (/\S+)", needed):
        if name in CARRIED:
            shutil.copy(path, bundle / "lib")
            shutil.copy(f"/usr/share/doc/{CARRIED[name]}/copyright", bundle / f"lib/{name}.txt")


def fill(bundle: pathlib.Path, build: pathlib.Path) -> None:
    for folder in ("bin", "lib", "checks", "timings"):
        (bundle / folder).mkdir(parents=True)
    for tool in ("shard-launch", "runtime-conformance", "gpu-bench"):
        shutil.copy(build / "bin" / tool, bundle / "bin")
    subprocess.run(["strip", build / "bin/shard-run", "-o", bundle / "bin/shard-run"], check=True)
    sources = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "python/shardopt", bundle / "python/shardopt", ignore=sources)
    for script in *(HERE / f"{name}.py" for name in SCRIPTS), EXAMPLES / "plan_llama.py":
        shutil.copy(script, bundle / "python")
    shutil.copy(build / "lib/libSpmdRuntime.so.1", bundle / "lib")
    carry_libraries(bundle)
    shutil.copy(HERE / "check", bundle)

    def run(text: str, *flags: str) -> None:
        command = [str(build / "bin/shard-run"), "-", *flags]
        subprocess.run(command, input=text, text=True, check=True, stdout=subprocess.DEVNULL)

    for path in (EXAMPLES / f"{name}.mlir" for name in CHECKED):
        text = path.read_text()
        for name in re.findall(r"func\.func (?:public )?@(\w+)", text):
            entry, stem = f"--entry={name}", bundle / "checks" / f"{path.stem}.{name}"
            run(text, entry, "--check", f"--save-inputs={stem}.in", f"--outputs={stem}.out")
            run(on_one_rank(text), entry, "--backend=cuda", f"--compile={stem}.whole.so")
            if on_one_rank(text) != text:
                run(text, entry, "--backend=cuda", f"--compile={stem}.sharded.so")
    # The balanced program must give the results of the plain one.
    sparse, stem = EXAMPLES / "sparse_product.mlir", bundle / "checks/sparse_product.balanced"
    text, counts = sparse.read_text().replace("100000", "1001"), bundle.parent / "counts.txt"
    counts.write_text("".join(f"{1 / (row + 1) ** 2}\n" for row in range(1001)))
    run(text, "--check", f"--save-inputs={stem}.in", f"--outputs={stem}.out")
    balance = [str(build / "bin/shard-opt"), f"--spmd-balance=argument=2 counts={counts}"]
    balanced = subprocess.check_output(balance, input=text, text=True)
    run(balanced, "--backend=cuda", f"--compile={stem}.sharded.so")
    for name, text in PROGRAMS.items():
        run(text, "--backend=cuda", f"--compile={bundle}/timings/{name}.so")


def main() -> None:
    build, archive = map(pathlib.Path, sys.argv[1:])
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        bundle, packed = pathlib.Path(scratch, "gpu-bundle"), pathlib.Path(scratch, "packed")
        fill(bundle, build)
        with tarfile.open(packed, "w:gz") as tar:
            tar.add(bundle, bundle.name)
        packed.replace(archive)
    print(f"{archive}: {archive.stat().st_size / 1e6:.1f} MB; unpack it and run gpu-bundle/check")


if __name__ == "__main__":
    main()
