# Python 3.10's headers, for the wheel.
channels:
  - conda-forge
dependencies:
  - python=3.10
