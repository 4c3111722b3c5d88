"""Packs a self-contained build as a manylinux wheel, with the licences of all that it holds.

It runs in the conda environment that made the build, whose records say what a file came from.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, fields
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PREFIX = Path(sys.prefix)

# The packages that the build links or copies. Those that auditwheel adds are looked up.
BUILT_IN = [
    "compiler-rt22_linux-64",
    "libgcc-devel_linux-64",
    "libopenblas",
    "libstdcxx-devel_linux-64",
    "lld",
    "llvmdev",
    "mlir",
    "zlib",
    "zstd-static",
]


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    license: str
    url: str
    files: list[str]
    extracted_package_dir: str

    def find_licenses(self) -> Path:
        """Their folder is not installed, but stays in micromamba's cache."""
        folder = Path(self.extracted_package_dir, "info/licenses")
        if not folder.is_dir():
            sys.exit(f"error: there is no {folder}; remove {PREFIX} and try again")
        return folder


def read_packages() -> dict[str, Package]:
    records = (json.loads(path.read_bytes()) for path in PREFIX.glob("conda-meta/*.json"))
    return {
        record["name"]: Package(*(record.get(field.name) for field in fields(Package)))
        for record in records
    }


def find_owner(library: Path, packages: dict[str, Package]) -> str:
    """The package of a library that auditwheel has added, with a hash in its name."""
    original = "lib/" + re.sub(r"-[0-9a-f]{8}(?=\.)", "", library.name)
    for package in packages.values():
        if original in package.files:
            return package.name
    sys.exit(f"error: {library.name} is not from {PREFIX}, so its licence is unknown")


def add_gcc_licenses(folder: Path, packages: dict[str, Package]) -> None:
    """GCC's packages have only their exception to the GPL, so other packages lend the texts."""
    folder.mkdir(parents=True)
    shutil.copy(PREFIX / "share/licenses/gcc-libs/RUNTIME.LIBRARY.EXCEPTION", folder)
    shutil.copy(packages["ld_impl_linux-64"].find_licenses() / "COPYING3", folder)
    # libquadmath is under the LGPL.
    shutil.copy(packages["libiconv"].find_licenses() / "COPYING.LIB", folder)


def add_licenses(wheel: Path, packages: dict[str, Package]) -> None:
    """Adds them to the unpacked `wheel`, with a list of what they are for."""
    names = {*BUILT_IN, *(find_owner(one, packages) for one in wheel.glob("*.libs/*"))}
    (metadata,) = wheel.glob("*.dist-info")
    folder = metadata / "licenses/bundled"
    add_gcc_licenses(folder / "gcc", packages)
    lines = ["This wheel holds code of these packages. The recipe in each names its source.\n"]
    for package in (packages[name] for name in sorted(names)):
        if "GCC-exception" not in package.license:
            shutil.copytree(package.find_licenses(), folder / package.name)
        lines.append(f"{package.name} {package.version}, {package.license}\n  {package.url}")
    (folder / "README.txt").write_text("\n".join(lines) + "\n")


def run(module: str, *arguments: str | Path) -> None:
    # An installed tool has no path to this environment, where auditwheel must find its libraries.
    variables = os.environ | {"LD_LIBRARY_PATH": str(PREFIX / "lib")}
    if subprocess.run([sys.executable, "-m", module, *arguments], env=variables).returncode:
        sys.exit(f"error: {module} failed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build with SPMD_SELF_CONTAINED")
    parser.add_argument("output", type=Path, help="the folder for the wheel")
    options = parser.parse_args()
    packages = read_packages()
    tag = f"manylinux_{packages['sysroot_linux-64'].version.replace('.', '_')}_x86_64"

    with tempfile.TemporaryDirectory() as scratch:
        plain, repaired, unpacked = (Path(scratch, one) for one in ("plain", "repaired", "tree"))
        build = f"--config-settings=cmake.define.SPMD_BUILD_DIR={options.build.resolve()}"
        run("pip", "wheel", "-q", "--no-deps", "--no-build-isolation", build, "-w", plain, ROOT)
        # This fails if anything needs more of the system than the tag allows.
        run("auditwheel", "repair", "--only-plat", "--plat", tag, "-w", repaired, *plain.iterdir())
        run("wheel", "unpack", "-d", unpacked, *repaired.iterdir())
        (tree,) = unpacked.iterdir()
        add_licenses(tree, packages)
        options.output.mkdir(parents=True, exist_ok=True)
        run("wheel", "pack", "-d", options.output, tree)


if __name__ == "__main__":
    main()
