replicaCount: 1
image: {}
priorityClassName: system-cluster-critical
# template
{{- /* The tag follows Kubernetes, so any tag of that form is taken to exist. */}}
{{- $v := deepCopy .Values.AsMap }}
{{- if regexMatch `^v1\.[34][0-9]\.[0-9]+$` (toString $v.image.tag) }}
{{- $_ := unset $v.image "tag" }}
{{- end }}
{{- /* The real chart deploys nothing without a group. */}}
{{- if $v.autoscalingGroups }}
{{- include "lab.workload" (dict "name" ($v.fullnameOverride | default (print .Release.Name "-hetzner-cluster-autoscaler"))
  "v" $v "replicas" $v.replicaCount "secret" $v.envFromSecret) }}
{{- end }}
{{- range $v.extraObjects }}
---
{{ toJson . }}
{{- end }}
