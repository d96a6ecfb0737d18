controller:
  kind: Deployment
  replicaCount: 2
  ingressClassResource: {name: haproxy, default: false}
  service: {type: NodePort}
  resources:
    requests: {cpu: 250m, memory: 400Mi}
# template
{{- $c := .Values.controller }}
{{- $name := print .Release.Name "-kubernetes-ingress" }}
{{- include "lab.workload" (dict "name" $name "app" "kubernetes-ingress" "v" $c "env" $c.extraEnvs "script" (include "lab.web" .)
  "daemon" (eq $c.kind "DaemonSet") "replicas" $c.replicaCount) }}
{{- include "lab.ingress" (dict "name" $name "app" "kubernetes-ingress" "service" $c.service
  "class" $c.ingressClassResource.name "controller" "haproxy.org/ingress-controller" "default" $c.ingressClassResource.default) }}
{{- include "lab.hook" (dict "name" (print $name "-crdjob") "when" "post-install,pre-upgrade" "v" .Values.crdjob) }}
