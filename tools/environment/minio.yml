# The S3-compatible server that the tests of object storage start.
channels:
  - conda-forge
dependencies:
  - minio-server=2025.01.20.14.49.07
