# The oldest Python, NumPy and PyTorch that the wheel is for. pyarrow and pyzmq load their own
# copies of libraries that it bundles.
channels:
  - conda-forge
dependencies:
  - numpy=1.24.4
  - pyarrow-core=17.0.0
  - pytest=9.1.1
  - python=3.10
  - pytorch ==2.1.2 cpu_generic*
  - pyzmq=27.1.0
  # What the build back end needs on this Python.
  - tomli=2.4.1
