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
{{- /* And this one, which no node is Ready without. controlPlaneTolerations replace its default, and its own replace those. */}}
{{- $installation := .Values.installation | default dict }}
{{- $tolerations := dig "typhaDeployment" "spec" "template" "spec" "tolerations" list $installation | default $installation.controlPlaneTolerations | default (list (dict "operator" "Exists")) }}
{{- include "lab.workload" (dict "name" "calico-typha" "namespace" "calico-system" "hostNetwork" true "tolerations" $tolerations) }}
{{- if semverCompare ">=3.32.0" .Chart.Version }}
{{- /* As with the real chart, this fails unless the kinds came first. */}}
---
apiVersion: operator.tigera.io/v1
kind: Installation
metadata: {name: default}
{{- end }}
