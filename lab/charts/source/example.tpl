replicaCount: 1
# template
{{- include "lab.workload" (dict "name" .Release.Name "v" .Values "replicas" .Values.replicaCount "env" .Values.env "script" (include "lab.web" .)) }}
