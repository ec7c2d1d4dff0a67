# The etcd that tests start, and the program that makes its certificates.
channels:
  - conda-forge
dependencies:
  - etcd=3.4.16
  - openssl=3.6.5
