# What tools/dev installs from conda-forge. conda.sh adds MLIR and NVIDIA's headers.
channels: [conda-forge]
dependencies:
  # The sysroot's version is the oldest glibc that the wheel runs on.
  - sysroot_linux-64=2.28
  # The other build writes this environment's path into everything that it links.
  - clangxx=22.1.0=*nocfg*
  - libstdcxx-devel_linux-64=14
  - libgcc-devel_linux-64=14
  - lld=22.1.0
  - llvmdev=22.1.0
  - cmake>=3.24
  - ninja
  - ccache
  - jq
  - zlib
  - zstd-static
  - libzip
  - libopenblas=*=pthreads*
  - openmpi=4.1

  # For the tests.
  - python=3.13
  - numpy
  - lit
  - gtest

  # For the wheel and its check.
  - pip
  - scikit-build-core>=1.0
  - auditwheel
  - patchelf
  - wheel
  - bubblewrap
  - uv>=0.12
