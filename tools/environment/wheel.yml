# The tools that pack the wheel. With NumPy, the tests can install it here, on the newest Python.
channels:
  - conda-forge
dependencies:
  - numpy=2.5.4
  - patchelf=0.19.2
  - python=3.14
  - wheel=0.48.0
