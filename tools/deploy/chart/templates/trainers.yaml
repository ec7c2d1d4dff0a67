{{- if or .Values.job .Values.trainers.command }}
{{- $service := printf "%s-trainer" (include "parashard.name" .) }}
{{- $trainers := .Values.trainers }}
{{- if and .Values.job (not (contains "=" .Values.job)) }}
{{- fail (printf "job must be the text of a job file, not %q. Give it with --set-file job=job.toml" .Values.job) }}
{{- end }}
{{- /* A Job cannot be changed, so all that shapes it is in its name, and an upgrade replaces it. */}}
{{- $shape := list .Chart.Version (include "parashard.image" .) (include "parashard.clusterVariables" .) .Values.shared.claimName (omit .Values "servers" "serving" "shared") }}
{{- $name := printf "%s-%s" $service (toJson $shape | sha256sum | trunc 8) }}
{{- $first := printf "%s-0.%s.%s.svc" $name $service .Release.Namespace }}
{{- $rank := dict "fieldRef" (dict "fieldPath" "metadata.annotations['batch.kubernetes.io/job-completion-index']") }}
{{- $role := dict "TRAINING_ROLE" "TRAINER" "PADDLE_TRAINERS_NUM" (int $trainers.count) "PADDLE_TRAINER_ID" $rank }}
{{- /* By this the trainers of two Jobs, which an upgrade overlaps, never form one group. */}}
{{- $_ := set $role "PADDLE_JOB_ID" $name }}
{{- $_ := set $role "PADDLE_MASTER" (printf "%s:6001" $first) }}
{{- $_ := set $role "PADDLE_MASTER_ENDPOINT" (printf "%s:6002" $first) }}
{{- $_ := set $role "PARASHARD_METRICS" "0.0.0.0:9100" }}
{{- $gpu := $trainers.gpu | default false | ternary (dict "limits" (dict "nvidia.com/gpu" 1)) dict }}
{{- if .Values.job -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "parashard.trainerLabels" . | nindent 4 }}
immutable: true
data:
  job.toml: {{ toJson .Values.job }}
---
{{ end -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $service }}
  labels: {{- include "parashard.trainerLabels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "parashard.trainerLabels" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9100}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  labels: {{- include "parashard.trainerLabels" . | nindent 4 }}
spec:
  completionMode: Indexed
  completions: {{ int $trainers.count }}
  parallelism: {{ int $trainers.count }}
  # One failure may end all trainers. Counted for the whole Job, it would use up the restarts,
  # and lengthen the pause before the next, once for each trainer.
  backoffLimitPerIndex: {{ int $trainers.restarts }}
  maxFailedIndexes: 0
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      # A wrong call, job file or variable.
      - action: FailJob
        onExitCodes: {containerName: trainer, operator: In, values: [2]}
      # An eviction or a preemption is no fault of the job's.
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
  template:
    metadata:
      labels: {{- include "parashard.trainerLabels" . | nindent 8 }}
      annotations: {{- include "parashard.scrapeAnnotations" . | nindent 8 }}
    spec:
      {{- include "parashard.podFields" (list . "trainers") | nindent 6 }}
      restartPolicy: Never
      subdomain: {{ $service }}
      containers:
        - name: trainer
          image: {{ $trainers.image | default (include "parashard.image" .) | quote }}
          command: {{ $trainers.command | default (list "parashard" "train" "--resume" "job.toml") | toJson }}
          workingDir: /shared
          env: {{- include "parashard.env" (list . $role) | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 9100}
          {{- /* Another command may work for long before it uses parashard. */}}
          {{- if not $trainers.command }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- end }}
          resources: {{- mergeOverwrite $gpu ($trainers.resources | default dict) | toYaml | nindent 12 }}
          securityContext: {{- include "parashard.containerSecurity" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- include "parashard.mounts" . | nindent 12 }}
            - {name: shm, mountPath: /dev/shm}
            {{- if .Values.job }}
            # Its paths are relative to where it is.
            - {name: job, mountPath: /shared/job.toml, subPath: job.toml, readOnly: true}
            {{- end }}
      volumes:
        {{- include "parashard.volumes" . | nindent 8 }}
        # NCCL and PyTorch's data loaders need more than a container's 64 MiB.
        - {name: shm, emptyDir: {medium: Memory}}
        {{- if .Values.job }}
        - {name: job, configMap: {name: {{ $name }}}}
        {{- end }}
{{- end }}
