# Python 3.11's headers, for the wheel. With NumPy, the tests can install the wheel here.
channels:
  - conda-forge
dependencies:
  - numpy=2.0.2
  - python=3.11
