# The peers of the benchmark `accuracy`. Their packages, and some data, are in accuracy.txt.
channels:
  - conda-forge
dependencies:
  - numpy=2.5.4
  - pandas=3
  - pip
  - python=3.12
  - scikit-learn=1.9.1
