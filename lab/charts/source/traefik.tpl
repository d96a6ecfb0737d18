deployment: {kind: Deployment, replicas: 1}
podDisruptionBudget: {enabled: false}
ingressClass: {isDefaultClass: true}
service: {type: LoadBalancer}
ports:
  web: {exposedPort: 80}
  websecure: {exposedPort: 443}
providers:
  kubernetesGateway: {enabled: false}
gateway:
  listeners:
    web: {port: 8000, protocol: HTTP}
# template
{{- $v := .Values }}
{{- include "lab.workload" (dict "name" "traefik" "v" $v "env" $v.env "script" (include "lab.web" .)
  "daemon" (eq $v.deployment.kind "DaemonSet") "replicas" $v.deployment.replicas) }}
{{- include "lab.ingress" (dict "name" "traefik" "app" "traefik" "service" $v.service "http" $v.ports.web.exposedPort "https" $v.ports.websecure.exposedPort
  "class" "traefik" "controller" "traefik.io/ingress-controller" "default" $v.ingressClass.isDefaultClass) }}
{{- include "lab.kinds" (dict "group" "traefik.io" "version" "v1alpha1" "kinds" (list "IngressRoute" "Middleware") "keep" true) }}
{{- if $v.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: traefik}
spec: {{ toJson (merge (dict "selector" (dict "matchLabels" (dict "app.kubernetes.io/name" "traefik"))) (pick $v.podDisruptionBudget "minAvailable" "maxUnavailable")) }}
{{- end }}
{{- if $v.providers.kubernetesGateway.enabled }}
{{- include "lab.gatewayClass" (dict "name" "traefik" "controller" "traefik.io/gateway-controller") }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: traefik-gateway}
spec:
  gatewayClassName: traefik
  listeners:
  {{- range $name, $listener := $v.gateway.listeners }}
  - {{ toJson (dict "name" $name "port" $listener.port "protocol" $listener.protocol "allowedRoutes" (dict "namespaces" $listener.namespacePolicy)) }}
  {{- end }}
{{- end }}
