# PyTorch, apart from the toolchain: the benchmarks' peer, and a user of the package in tests.
# torch.txt has what conda-forge lacks.
channels:
  - conda-forge
dependencies:
  - libparquet=25.0.0
  - lightning=2.6.6
  - numpy=2.5.4
  - pandas=3
  - pip
  - polars=1
  - pyarrow-core=25.0.0
  - pytest=9.1.1
  - pytest-xdist=3.8.0
  - python=3.12
  - python-duckdb=1
  - pytorch ==2.13.0 cpu_generic*
  - safetensors=0.8.0
  - scikit-learn=1.9.1
