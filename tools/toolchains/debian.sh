# The toolchain of Debian 12's packages, for tools/dev.

python=/usr/bin/python3
lit=/usr/lib/llvm-22/bin/lit
toolchain_settings=(CMAKE_C_COMPILER=/usr/bin/clang-22 CMAKE_CXX_COMPILER=/usr/bin/clang++-22
  MLIR_DIR=/usr/lib/llvm-22/lib/cmake/mlir)

# The packages that each purpose needs.
declare -gA packages_for=(
  [build]="cmake ninja-build ccache clang-22 lld-22 llvm-22-dev libmlir-22-dev mlir-22-tools
    zlib1g-dev libzip-dev libjemalloc-dev libopenblas0-pthread libopenmpi-dev openmpi-bin"
  [test]="llvm-22-tools libgtest-dev python3 python3-numpy libclang-rt-22-dev chromium"
  [venv]="python3-venv"
  [frameworks]="python3-venv"
  [deb]="dpkg-dev file"
  [lint]="clang-format-22 clang-tidy-22 libclang-22-dev"
  [bundle]="binutils"
)
purposes=("${!packages_for[@]}")
# Only one benchmark needs it, so `prepare` leaves it out.
packages_for[onednn]=libdnnl2

# install_packages PURPOSE...
install_packages() {
  local purpose package missing=() as_root=()
  for purpose; do
    for package in ${packages_for[$purpose]}; do
      [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
        missing+=("$package")
    done
  done
  ((${#missing[@]})) || return 0

  say "installing ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      fail "there is no sudo; as root, run: apt-get update && apt-get install ${missing[*]}"
    as_root=(sudo)
  fi
  # One broken source should not stop an installation that the others can serve.
  "${as_root[@]}" apt-get update -qq || say "going on with the package lists at hand"
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 ||
    fail "cannot install them; Debian 12 has LLVM 22 in the suite bookworm-security"
}
