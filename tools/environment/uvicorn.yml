# onnxruntime behind uvicorn, the peer of the `serve` benchmark, and wrk, its load. uvicorn.txt has
# the rest.
channels:
  - conda-forge
dependencies:
  - numpy=2.5.4
  - pip
  - python=3.12
  - wrk=4.2.0
