kubeProxyReplacement: false
encryption: {enabled: false}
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
