{{- $name := printf "%s-server" (include "parashard.name" .) }}
{{- $servers := .Values.servers }}
{{- include "parashard.checkCluster" . }}
{{- $isCluster := include "parashard.etcdUrl" . }}
{{- $variables := dict "PARASHARD_DATA_PORT" "6001" }}
{{- if $isCluster }}
{{- $_ := set $variables "PARASHARD_MACHINE" (dict "fieldRef" (dict "fieldPath" "spec.nodeName")) }}
{{- $_ := set $variables "SERVER_POD" (dict "fieldRef" (dict "fieldPath" "metadata.name")) }}
{{- $_ := set $variables "SERVER_COUNT" (dict "configMapKeyRef" (dict "name" $name "key" "count")) }}
{{- end }}
{{- $domain := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $unit := get (dict "MiB" 1 "GiB" 1024 "TiB" 1048576) (regexReplaceAll "^[1-9][0-9]{0,8}" $servers.memory "") }}
{{- $mebibytes := mul (regexFind "^[0-9]+" $servers.memory) ($unit | default 0) }}
{{- if lt $mebibytes 16 }}
{{- fail (printf "servers.memory must be a whole number of MiB, GiB or TiB, from 16MiB up, not %q" $servers.memory) }}
{{- end }}
{{- /* Requests in flight take twice their room beside the budget. 128 MiB are for the program and its clients. */}}
{{- $room := div $mebibytes 8 | max 16 | min 256 }}
{{- $memory := dict "requests" (dict "memory" (printf "%dMi" (add $mebibytes $room $room 128))) }}
{{- if $isCluster -}}
# The count stays out of the pods' template, so that scaling restarts no server.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "parashard.serverLabels" . | nindent 4 }}
data:
  count: {{ int $servers.count | quote }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "parashard.serverLabels" . | nindent 4 }}
spec:
  # A server is ready only once it has its replicas, so the next eviction waits for the copies.
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "parashard.serverLabels" . | nindent 6 }}
---
{{ end -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "parashard.serverLabels" . | nindent 4 }}
spec:
  clusterIP: None
  # A server that is recovering or copying is not ready, but its peers must reach it.
  publishNotReadyAddresses: true
  selector: {{- include "parashard.serverLabels" . | nindent 4 }}
  ports:
    - {name: tables, port: 6000}
    - {name: metrics, port: 9100}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "parashard.serverLabels" . | nindent 4 }}
  {{- if $isCluster }}
  annotations:
    parashard/cluster: {{ include "parashard.clusterIdentity" . | quote }}
  {{- end }}
spec:
  serviceName: {{ $name }}
  replicas: {{ int $servers.count }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "parashard.serverLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "parashard.serverLabels" . | nindent 8 }}
      annotations: {{- include "parashard.scrapeAnnotations" . | nindent 8 }}
    spec:
      {{- include "parashard.podFields" (list . "servers") | nindent 6 }}
      containers:
        - name: server
          image: {{ include "parashard.image" . | quote }}
          command:
            - parashard
            - serve
            - --listen=0.0.0.0:6000
            - --metrics=0.0.0.0:9100
            # Not the volume's top, which may hold lost+found.
            - --dir=/state/server
            - --memory={{ $servers.memory }}
            - --durability={{ $servers.durability }}
            - --allow-dir=/shared
            {{- if $isCluster }}
            - --replicas={{ include "parashard.replicas" . }}
            - --servers=$(SERVER_COUNT)
            - --advertise=$(SERVER_POD).{{ $domain }}
          lifecycle:
            preStop:
              exec:
                # If too few servers are left, this fails at once, and the server stops with its
                # partitions on its volume.
                command: [/bin/sh, -c, 'exec parashard drain "$SERVER_POD.$0:6000"', {{ quote $domain }}]
            {{- end }}
          workingDir: /shared
          env: {{- include "parashard.env" (list . $variables) | nindent 12 }}
          ports:
            - {name: tables, containerPort: 6000}
            - {name: data, containerPort: 6001}
            - {name: metrics, containerPort: 9100}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- mergeOverwrite $memory ($servers.resources | default dict) | toYaml | nindent 12 }}
          securityContext: {{- include "parashard.containerSecurity" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- include "parashard.mounts" . | nindent 12 }}
            - {name: state, mountPath: /state}
      volumes: {{- include "parashard.volumes" . | nindent 8 }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- include "parashard.storage" $servers.storage | nindent 8 }}
