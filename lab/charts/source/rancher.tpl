replicas: 3
# template
{{- include "lab.workload" (dict "name" "rancher" "v" (pick .Values "image" "resources") "replicas" .Values.replicas
  "tolerations" .Values.extraTolerations "env" .Values.extraEnv) }}
{{- if eq (dig "ingress" "tls" "source" "rancher" .Values.AsMap) "rancher" }}
{{- /* As with the real chart, this fails unless cert-manager came first. */}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {name: rancher}
spec: {ca: {secretName: tls-rancher}}
{{- end }}
