{{- $name := printf "%s-server" (include "parashard.name" .) }}
{{- $servers := .Values.servers }}
{{- $unit := get (dict "MiB" 1 "GiB" 1024 "TiB" 1048576) (regexReplaceAll "^[1-9][0-9]{0,8}" $servers.memory "") }}
{{- $mebibytes := mul (regexFind "^[0-9]+" $servers.memory) ($unit | default 0) }}
{{- if lt $mebibytes 16 }}
{{- fail (printf "servers.memory must be a whole number of MiB, GiB or TiB, from 16MiB up, not %q" $servers.memory) }}
{{- end }}
{{- /* Requests in flight take twice their room beside the budget. 128 MiB are for the program and its clients. */}}
{{- $room := div $mebibytes 8 | max 16 | min 256 }}
{{- $memory := dict "requests" (dict "memory" (printf "%dMi" (add $mebibytes $room $room 128))) -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "parashard.serverLabels" . | nindent 4 }}
spec:
  clusterIP: None
  # A server that is recovering is not ready, but its clients must hear its heartbeats.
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
          workingDir: /shared
          env: {{- include "parashard.env" (list . (dict "PARASHARD_DATA_PORT" "6001")) | nindent 12 }}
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
