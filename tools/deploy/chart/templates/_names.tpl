{{/* How all names begin. Pods' names and labels add to it, and must stay within 63 characters. */}}
{{- define "parashard.name" -}}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,39}$" .Release.Name) }}
{{- fail (printf "the release's name %q is part of host names, so it must be a letter and then at most 39 letters, digits and dashes" .Release.Name) }}
{{- end }}
{{- .Release.Name }}
{{- end }}

{{- define "parashard.labels" -}}
app.kubernetes.io/name: parashard
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "parashard.serverLabels" -}}
{{ include "parashard.labels" . }}
app.kubernetes.io/component: server
{{- end }}

{{- define "parashard.trainerLabels" -}}
{{ include "parashard.labels" . }}
app.kubernetes.io/component: trainer
{{- end }}

{{- define "parashard.servingLabels" -}}
{{ include "parashard.labels" . }}
app.kubernetes.io/component: serving
{{- end }}

{{- define "parashard.tokenSecretName" -}}
{{ .Values.serving.tokenSecretName | default (printf "%s-token" .Release.Name) }}
{{- end }}

{{- define "parashard.image" -}}
{{ .Values.image | default (printf "parashard:%s" .Chart.AppVersion) }}
{{- end }}

{{- define "parashard.secretName" -}}
{{ .Values.secretName | default (printf "%s-secret" .Release.Name) }}
{{- end }}

{{- define "parashard.claimName" -}}
{{ .Values.shared.claimName | default (printf "%s-shared" .Release.Name) }}
{{- end }}

{{/* The servers' addresses, as in PADDLE_PSERVERS_IP_PORT_LIST. */}}
{{- define "parashard.servers" -}}
{{- $service := printf "%s-server" .Release.Name }}
{{- range $index := until (int .Values.servers.count) }}
{{- if $index }},{{ end }}{{ $service }}-{{ $index }}.{{ $service }}.{{ $.Release.Namespace }}.svc:6000
{{- end }}
{{- end }}
