{{/* What all pods have in common. */}}

{{- define "parashard.scrapeAnnotations" -}}
prometheus.io/scrape: "true"
prometheus.io/port: "9100"
{{- end }}

{{/* The user's fields of a pod's spec. Takes the root and "servers", "trainers" or "serving". */}}
{{- define "parashard.podFields" -}}
{{- $values := (first .).Values }}
{{- /* It outlasts parashard's own grace period, and then a server's draining. */}}
{{- $fields := dict "terminationGracePeriodSeconds" 90 }}
{{- if and (eq (last .) "servers") (include "parashard.etcdUrl" (first .)) }}
{{- $fields = include "parashard.clusterPodFields" (first .) | fromYaml }}
{{- end }}
{{- range $place, $given := dict "pod" $values.pod (printf "%s.pod" (last .)) (get $values (last .)).pod }}
{{- range list "containers" "volumes" "restartPolicy" "hostname" "subdomain" }}
{{- if hasKey ($given | default dict) . }}
{{- fail (printf "%s.%s is set by the chart. Remove it." $place .) }}
{{- end }}
{{- end }}
{{- $fields = mergeOverwrite $fields (deepCopy ($given | default dict)) }}
{{- end }}
{{- with $fields }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* A container's variables. Takes the root and those that only this kind of container has. */}}
{{- define "parashard.env" -}}
{{- $root := first . }}
{{- $own := dict "PARASHARD_SECRET_FILE" "/etc/parashard/secret" | merge (last .) (include "parashard.clusterVariables" $root | fromYaml) }}
{{- range $name, $value := $root.Values.env }}
{{- if hasKey $own $name }}
{{- fail (printf "env.%s is set by the chart. Remove it." $name) }}
{{- end }}
{{- $_ := set $own $name $value }}
{{- end }}
{{- $variables := list }}
{{- range $name, $value := $own }}
{{- $text := kindIs "string" $value | ternary $value (toJson $value) }}
{{- $source := kindIs "map" $value | ternary (dict "valueFrom" $value) (dict "value" $text) }}
{{- $variables = append $variables (set $source "name" $name) }}
{{- end }}
{{- toYaml $variables }}
{{- end }}

{{- define "parashard.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{- define "parashard.mounts" -}}
- {name: shared, mountPath: /shared}
- {name: secret, mountPath: /etc/parashard, readOnly: true}
- {name: tmp, mountPath: /tmp}
{{- if (.Values.etcd).caSecretName }}
- {name: etcd-ca, mountPath: /etc/etcd-ca, readOnly: true}
{{- end }}
{{- if (.Values.etcd).certificateSecretName }}
- {name: etcd-client, mountPath: /etc/etcd-client, readOnly: true}
{{- end }}
{{- end }}

{{- define "parashard.volumes" -}}
- name: shared
  persistentVolumeClaim: {claimName: {{ include "parashard.claimName" . | quote }}}
- name: secret
  secret:
    secretName: {{ include "parashard.secretName" . | quote }}
    items: [{key: secret, path: secret}]
- {name: tmp, emptyDir: {}}
{{- with (.Values.etcd).caSecretName }}
- name: etcd-ca
  secret:
    secretName: {{ quote . }}
    items: [{key: ca.crt, path: ca.crt}]
{{- end }}
{{- with (.Values.etcd).certificateSecretName }}
- name: etcd-client
  secret:
    secretName: {{ quote . }}
    items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
{{- end }}
{{- end }}

{{/* A claim's size and class, from the values that hold them. */}}
{{- define "parashard.storage" -}}
resources:
  requests: {storage: {{ .size | quote }}}
{{- with .storageClass }}
storageClassName: {{ quote . }}
{{- end }}
{{- end }}
