# Built from tools/deploy/Dockerfile. By default parashard:VERSION.
image: ""

# The text of the job file, as from --set-file job=job.toml. It appears as /shared/job.toml.
# With neither this nor trainers.command, only the servers run.
job: ""

# A Secret whose key `secret` holds the job's secret. By default the chart makes one.
secretName: ""

# An etcd that runs already. With it, servers can have replicas, and can come and go under load.
etcd:
  # etcd://HOST:PORT[,HOST:PORT...]/JOB. No other release may use the same JOB in that etcd.
  url: ""
  # For TLS: a Secret whose key `ca.crt` holds the certificate that signed etcd's.
  caSecretName: ""
  # A Secret with a client's certificate, in the keys `tls.crt` and `tls.key`.
  certificateSecretName: ""
  # A Secret with the keys `username` and `password`.
  userSecretName: ""

# Variables of all containers. A value is text, a number, or what would go under valueFrom.
env:
  # Moving a volume off a lost node, or the pause before a pod's restart, can take 10 minutes.
  PARASHARD_RECOVERY_TIMEOUT: 900

# Fields of all pods' specs, such as imagePullSecrets.
pod:
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 65534
    runAsGroup: 65534
    fsGroup: 65534
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}

# The volume for data and checkpoints, at /shared in all pods.
shared:
  # A ReadWriteMany claim. By default the chart makes one, of this size and class.
  claimName: ""
  size: 20Gi
  storageClass: ""

servers:
  count: 2
  # How many servers hold each row. More than 1 needs etcd.url.
  replicas: 1
  # With etcd.url: whether a node of its own is `preferred` or `required` for each server.
  antiAffinity: preferred
  # Each one's budget. Unless `resources` says otherwise, its pod requests 384 MiB more.
  memory: 1GiB
  durability: log
  # Each one's own volume, for its log and its spill.
  storage:
    size: 20Gi
    storageClass: ""
  resources:
    requests: {cpu: 1}
  # As `pod`, for the servers alone. With etcd.url, terminationGracePeriodSeconds is 600, and
  # limits a server's drain.
  pod: {}

trainers:
  count: 2
  # By default `parashard train --resume job.toml`.
  command: []
  # By default `image`.
  image: ""
  # Whether each one gets an NVIDIA GPU.
  gpu: false
  # How often each may be started again, not counting evictions.
  restarts: 6
  resources:
    requests: {cpu: 1, memory: 1Gi}
  # As `pod`, for the trainers alone.
  pod: {}

# HTTP servers that score with the newest published version of a model.
serving:
  count: 0
  # The checkpoint folder, under /shared or in object storage.
  folder: model
  # A Secret whose key `token` holds the bearer token of requests. By default the chart makes one.
  tokenSecretName: ""
  # For HTTPS: a Secret with the keys `tls.crt` and `tls.key`.
  tlsSecretName: ""
  # For a PyTorch model: its class, as in the job's model.module.
  module: ""
  # By default `image`.
  image: ""
  resources:
    requests: {cpu: 1, memory: 1Gi}
  # As `pod`, for these alone.
  pod: {}
