replicaCount: 1
# template
{{- include "lab.workload" (dict "name" .Release.Name "v" .Values "replicas" .Values.replicaCount "env" .Values.env "script" (include "lab.web" .)) }}
{{- if dig "persistence" "enabled" false .Values.AsMap }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: {{ .Release.Name }}}
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
{{- end }}
{{- with dig "service" "type" "" .Values.AsMap }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $.Release.Name }}}
spec: {type: {{ . }}, ports: [{port: 80}]}
{{- end }}
