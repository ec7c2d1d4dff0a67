{{- if (.Values.serving).count }}
{{- $name := printf "%s-serving" (include "parashard.name" .) }}
{{- $serving := .Values.serving }}
{{- $token := dict "secretKeyRef" (dict "name" (include "parashard.tokenSecretName" .) "key" "token") -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "parashard.servingLabels" . | nindent 4 }}
spec:
  selector: {{- include "parashard.servingLabels" . | nindent 4 }}
  ports:
    - {name: inference, port: 8000}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "parashard.servingLabels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  # None is ready before the first version, which must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "parashard.servingLabels" . | nindent 6 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  labels: {{- include "parashard.servingLabels" . | nindent 4 }}
spec:
  replicas: {{ int $serving.count }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "parashard.servingLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "parashard.servingLabels" . | nindent 8 }}
      annotations: {{- include "parashard.scrapeAnnotations" . | nindent 8 }}
    spec:
      {{- include "parashard.podFields" (list . "serving") | nindent 6 }}
      containers:
        - name: serving
          image: {{ $serving.image | default (include "parashard.image" .) | quote }}
          command:
            - parashard
            - serve
            - {{ printf "--follow=%s" ($serving.folder | default "model") | quote }}
            - --http=0.0.0.0:8000
            - --metrics=0.0.0.0:9100
            {{- with $serving.module }}
            - {{ printf "--module=%s" . | quote }}
            {{- end }}
            {{- if $serving.tlsSecretName }}
            - --tls-cert=/etc/serving-tls/tls.crt
            - --tls-key=/etc/serving-tls/tls.key
            {{- end }}
          lifecycle:
            preStop:
              # The Service goes on sending connections for a moment after a pod is told to stop.
              exec: {command: [sleep, "5"]}
          workingDir: /shared
          env: {{- include "parashard.env" (list . (dict "PARASHARD_HTTP_TOKEN" $token)) | nindent 12 }}
          ports:
            - {name: inference, containerPort: 8000}
            - {name: metrics, containerPort: 9100}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: inference, scheme: {{ $serving.tlsSecretName | empty | ternary "HTTP" "HTTPS" }}}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- $serving.resources | default dict | toYaml | nindent 12 }}
          securityContext: {{- include "parashard.containerSecurity" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- include "parashard.mounts" . | nindent 12 }}
            {{- if $serving.tlsSecretName }}
            - {name: serving-tls, mountPath: /etc/serving-tls, readOnly: true}
            {{- end }}
      volumes:
        {{- include "parashard.volumes" . | nindent 8 }}
        {{- with $serving.tlsSecretName }}
        - {name: serving-tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
{{- end }}
