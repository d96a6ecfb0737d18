controller:
  kind: Deployment
  replicaCount: 1
  ingressClassResource: {name: nginx, default: false}
  service: {type: LoadBalancer}
  resources:
    requests: {cpu: 100m, memory: 90Mi}
# template
{{- $c := .Values.controller }}
{{- include "lab.workload" (dict "name" "ingress-nginx-controller" "app" "ingress-nginx" "v" $c "env" $c.extraEnvs "script" (include "lab.web" .)
  "daemon" (eq $c.kind "DaemonSet") "replicas" $c.replicaCount) }}
{{- include "lab.ingress" (dict "name" "ingress-nginx-controller" "app" "ingress-nginx" "service" $c.service
  "class" $c.ingressClassResource.name "controller" "k8s.io/ingress-nginx" "default" $c.ingressClassResource.default) }}
{{- include "lab.hook" (dict "name" "ingress-nginx-admission-create" "when" "pre-install,pre-upgrade" "v" (dig "admissionWebhooks" "patch" dict $c)) }}
