tigeraOperator: {}
defaultFelixConfiguration: {wireguardEnabled: false}
tolerations:
- {effect: NoExecute, operator: Exists}
- {effect: NoSchedule, operator: Exists}
# template
apiVersion: v1
kind: Namespace
metadata: {name: calico-system}
{{- $operator := .Values.tigeraOperator }}
{{- include "lab.workload" (dict "name" "tigera-operator" "v" .Values "hostNetwork" true
  "image" (dict "registry" $operator.registry "image" $operator.image "tag" $operator.version)) }}
{{- /* The real operator makes this one. */}}
{{- include "lab.cni" (dict "name" "calico-node" "port" (ternary 51820 4789 .Values.defaultFelixConfiguration.wireguardEnabled) "namespace" "calico-system" "tolerations" (list (dict "operator" "Exists"))) }}
