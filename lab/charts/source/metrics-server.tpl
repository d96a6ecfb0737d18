replicas: 1
priorityClassName: system-cluster-critical
resources:
  requests: {cpu: 100m, memory: 200Mi}
# template
{{- include "lab.workload" (dict "name" "metrics-server" "v" (omit .Values "hostNetwork") "replicas" .Values.replicas) }}
