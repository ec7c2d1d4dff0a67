# The peer of the benchmark `lr`, whose package is in vowpalwabbit.txt. NumPy generates the data.
channels:
  - conda-forge
dependencies:
  - numpy=2.5.4
  - pip
  - python=3.12
