# PyTorch, apart from the toolchain: the benchmarks' peer, and a user of the package in tests.
channels:
  - conda-forge
dependencies:
  - numpy=2.5.4
  - python=3.12
  - pytorch ==2.13.0 cpu_generic*
