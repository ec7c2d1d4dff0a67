{{- /* A Secret with one random value. Takes the root, its name and its key. */}}
{{- define "parashard.randomSecret" -}}
{{- $root := first . }}
{{- /* An upgrade keeps it, as the pods that stay hold the old one. */}}
{{- $kept := lookup "v1" "Secret" $root.Release.Namespace (index . 1) | dig "data" (last .) "" }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ index . 1 }}
  labels: {{- include "parashard.labels" $root | nindent 4 }}
data:
  {{ last . }}: {{ $kept | default (randAlphaNum 48 | b64enc) | quote }}
{{- end }}

{{- if not .Values.secretName }}
{{- include "parashard.randomSecret" (list . (include "parashard.secretName" .) "secret") }}
{{- end }}
{{- if and (.Values.serving).count (not .Values.serving.tokenSecretName) }}
{{- include "parashard.randomSecret" (list . (include "parashard.tokenSecretName" .) "token") }}
{{- end }}
