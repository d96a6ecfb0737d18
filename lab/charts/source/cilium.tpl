kubeProxyReplacement: false
encryption: {enabled: false}
gatewayAPI: {enabled: false}
tolerations: [{operator: Exists}]
operator:
  replicas: 2
  hostNetwork: true
  tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
  - {key: node.kubernetes.io/not-ready, operator: Exists}
  - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
  affinity:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        labelSelector: {matchLabels: {app.kubernetes.io/name: cilium-operator}}
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 100%}
# template
{{- include "lab.cni" (dict "name" "cilium" "port" (ternary 51871 8472 .Values.encryption.enabled) "v" .Values "env" .Values.extraEnv "replacesKubeProxy" .Values.kubeProxyReplacement) }}
{{- include "lab.workload" (dict "name" "cilium-operator" "v" .Values.operator "replicas" .Values.operator.replicas) }}
{{- if .Values.gatewayAPI.enabled }}
{{- include "lab.gatewayClass" (dict "name" "cilium" "controller" "io.cilium/gateway-controller") }}
{{- /* What the operator and Envoy would make of hkctl's Gateway, without its annotations. */}}
{{- include "lab.workload" (dict "name" "cilium-envoy" "daemon" true "tolerations" .Values.tolerations "script" (include "lab.web" .)) }}
---
apiVersion: v1
kind: Service
metadata: {name: cilium-gateway-hkctl}
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: cilium-envoy}
  ports: [{name: port-80, port: 80, targetPort: 8000}]
{{- end }}
