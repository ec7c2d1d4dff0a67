{{/*
The servers as a cluster whose coordinator is in etcd.

`helm upgrade --reuse-values` from a release that had no `etcd` or `servers.replicas` leaves those
values out, so their defaults are here too.
*/}}

{{/* Empty if the servers are a fixed list. */}}
{{- define "parashard.etcdUrl" -}}
{{- $url := (.Values.etcd).url | default "" }}
{{- $member := `([-A-Za-z0-9_.]+|\[[0-9A-Fa-f:.]+\]):[0-9]{1,5}` }}
{{- if and $url (not (regexMatch (printf "^etcd://%s(,%s)*/[-A-Za-z0-9_.]+$" $member $member) $url)) }}
{{- /* It is not quoted, as it may hold a password. */}}
{{- fail "etcd.url must be etcd://HOST:PORT[,HOST:PORT...]/JOB. For TLS set etcd.caSecretName, and for a password etcd.userSecretName." }}
{{- end }}
{{- $url }}
{{- end }}

{{- define "parashard.replicas" -}}
{{ .Values.servers.replicas | default 1 | int }}
{{- end }}

{{/* What all running servers must agree on, in words. Empty for a fixed list. */}}
{{- define "parashard.clusterIdentity" -}}
{{- with include "parashard.etcdUrl" . -}}
the job {{ base . }} in etcd, with servers.replicas={{ include "parashard.replicas" $ }}
{{- end }}
{{- end }}

{{/* Refuses values that cannot give what they promise. */}}
{{- define "parashard.checkCluster" -}}
{{- $replicas := include "parashard.replicas" . | int }}
{{- if not (include "parashard.etcdUrl" .) }}
{{- if gt $replicas 1 }}
{{- fail "servers.replicas above 1 needs etcd.url, so that the coordinator outlives any one server" }}
{{- end }}
{{- if eq (.Values.servers.antiAffinity | default "") "required" }}
{{- fail "servers.antiAffinity needs etcd.url" }}
{{- end }}
{{- range $name, $value := .Values.etcd }}
{{- if $value }}{{ fail (printf "etcd.%s needs etcd.url" $name) }}{{ end }}
{{- end }}
{{- if hasKey (.Values.env | default dict) "PARASHARD_COORDINATOR" }}
{{- fail "env.PARASHARD_COORDINATOR is set by the chart. Set etcd.url instead." }}
{{- end }}
{{- end }}
{{- if gt $replicas (int .Values.servers.count) }}
{{- fail (printf "servers.replicas is %d, so servers.count must be at least %d" $replicas $replicas) }}
{{- end }}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace (printf "%s-server" .Release.Name) }}
{{- $running := dig "metadata" "annotations" "parashard/cluster" "" . }}
{{- if ne $running (include "parashard.clusterIdentity" $) }}
{{- fail (printf "the servers run as %s, which a rolling upgrade cannot change. Uninstall the release, which keeps its volumes, and install it with the new values." ($running | default "a fixed list, with no etcd.url")) }}
{{- end }}
{{- end }}
{{- end }}

{{/* The variables by which a process finds the servers, as a YAML map. */}}
{{- define "parashard.clusterVariables" -}}
{{- with include "parashard.etcdUrl" . }}
PARASHARD_COORDINATOR: {{ quote . }}
{{- else }}
PADDLE_PSERVERS_IP_PORT_LIST: {{ include "parashard.servers" . | quote }}
{{- end }}
{{- if (.Values.etcd).caSecretName }}
PARASHARD_ETCD_CACERT: /etc/etcd-ca/ca.crt
{{- end }}
{{- if (.Values.etcd).certificateSecretName }}
PARASHARD_ETCD_CERT: /etc/etcd-client/tls.crt
PARASHARD_ETCD_KEY: /etc/etcd-client/tls.key
{{- end }}
{{- with (.Values.etcd).userSecretName }}
PARASHARD_ETCD_USER: {secretKeyRef: {name: {{ quote . }}, key: username}}
PARASHARD_ETCD_PASSWORD: {secretKeyRef: {name: {{ quote . }}, key: password}}
{{- end }}
{{- end }}

{{/* The defaults of a server's pod in a cluster, as a YAML map. */}}
{{- define "parashard.clusterPodFields" -}}
{{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (include "parashard.serverLabels" . | fromYaml)) }}
terminationGracePeriodSeconds: 600
affinity:
  podAntiAffinity:
    {{- if eq (.Values.servers.antiAffinity | default "") "required" }}
    requiredDuringSchedulingIgnoredDuringExecution: [{{ toJson $term }}]
    {{- else }}
    preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, podAffinityTerm: {{ toJson $term }}}]
    {{- end }}
{{- end }}
