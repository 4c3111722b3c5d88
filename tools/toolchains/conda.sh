# The toolchain of conda-forge's packages, for tools/dev. It needs no root, and what it builds runs
# on any Linux with the glibc of environment.yml.

prefix=$root/build/toolchain
python=$prefix/bin/python
lit=$prefix/bin/lit
# CMake exports no include folder that lies in the source tree, unless it installs there too.
toolchain_settings=("CMAKE_C_COMPILER=$prefix/bin/clang" "CMAKE_CXX_COMPILER=$prefix/bin/clang++"
  CMAKE_{PREFIX_PATH,INSTALL_PREFIX}="$prefix" "CMAKE_BUILD_RPATH=$prefix/lib"
  "CUDAToolkit_ROOT=$prefix/targets/x86_64-linux" SPMD_SELF_CONTAINED=ON)
purposes=(build test venv)
PATH=$prefix/bin:$PATH

# These come without what they depend on, which is large and never used here: we link MLIR's
# archives, and load NVIDIA's libraries only where a program runs.
bare_packages=(mlir=22.1.0 cuda-{cudart-dev,cccl,crt-dev}_linux-64=13.0 cuda-{nvcc-tools,nvvm-tools}=13.0
  libcublas-dev=13.1 libcudnn-dev=9.20 nccl=2.29.2)

conda_forge() { micromamba "$@" --override-channels --channel conda-forge; }

# Even with --no-deps, micromamba must be able to solve for the dependencies of anything but an
# explicit list.
list_bare_packages() {
  local package
  echo @EXPLICIT
  for package in "${bare_packages[@]}"; do
    conda_forge search --json "$package" |
      jq -er '.result.pkgs | max_by(.timestamp) | values | "\(.url)#\(.md5)"' ||
      fail "cannot find $package in conda-forge"
  done
}

# install_packages PURPOSE...: one environment serves all that this toolchain can do.
install_packages() {
  local environment=$root/tools/toolchains/environment.yml purpose wanted
  for purpose; do
    [[ " ${purposes[*]} " == *" $purpose "* ]] || fail "'$command' works only on Debian 12"
  done
  wanted="$(<"$environment") $prefix ${bare_packages[*]}"
  [[ $(cat "$prefix/installed" 2>/dev/null) == "$wanted" ]] && return

  [[ $(uname -sm) == "Linux x86_64" ]] ||
    fail "this is not Linux on x86-64; build with CMake and MLIR_DIR, as docs/building.md shows"
  command -v micromamba >/dev/null ||
    fail "there is no micromamba; install it, as with: conda install -c conda-forge micromamba"
  say "installing conda-forge's packages into ${prefix#"$root"/}"
  rm -rf "$prefix"
  conda_forge create --quiet --yes --prefix "$prefix" --file "$environment" >&2
  list_bare_packages >"$prefix/bare.txt"
  micromamba install --quiet --yes --prefix "$prefix" --file "$prefix/bare.txt" >&2
  # NCCL has its header and its library in one package, and the latter would hide the fake GPU's.
  rm "$prefix"/lib/libnccl*
  # NVIDIA's own layout has these beside the headers.
  ln -s ../../{bin,nvvm} "$prefix/targets/x86_64-linux"
  echo "$wanted" >"$prefix/installed"
}
