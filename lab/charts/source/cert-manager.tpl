replicaCount: 1
webhook: {replicaCount: 1}
cainjector: {replicaCount: 1}
crds: {enabled: false, keep: true}
# template
{{- range $name, $v := dict "cert-manager" .Values "cert-manager-webhook" .Values.webhook "cert-manager-cainjector" .Values.cainjector }}
{{- include "lab.workload" (dict "name" $name "v" $v "replicas" $v.replicaCount "env" $v.extraEnv) }}
{{- end }}
{{- if .Values.crds.enabled }}
{{- include "lab.kinds" (dict "group" "cert-manager.io" "version" "v1" "kinds" (list "Certificate" "Issuer" "ClusterIssuer") "keep" .Values.crds.keep) }}
{{- end }}
{{- include "lab.hook" (dict "name" "cert-manager-startupapicheck" "when" "post-install" "v" .Values.startupapicheck) }}
