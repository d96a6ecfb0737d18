kind: Deployment
replicaCount: 1
args: {cloud-provider: hcloud}
env:
  HCLOUD_TOKEN:
    valueFrom: {secretKeyRef: {name: hcloud, key: token}}
  ROBOT_USER:
    valueFrom: {secretKeyRef: {name: hcloud, key: robot-user, optional: true}}
  ROBOT_PASSWORD:
    valueFrom: {secretKeyRef: {name: hcloud, key: robot-password, optional: true}}
robot: {enabled: false}
networking:
  enabled: false
  clusterCIDR: 10.244.0.0/16
  network:
    valueFrom: {secretKeyRef: {name: hcloud, key: network}}
additionalTolerations: []
priorityClassName: system-cluster-critical
resources:
  requests: {cpu: 100m, memory: 50Mi}
# template
{{- $name := .Values.nameOverride | default .Chart.Name }}
{{- $env := list }}
{{- range $key, $source := .Values.env }}
{{- $env = append $env (merge (dict "name" $key) $source) }}
{{- end }}
{{- if .Values.robot.enabled }}{{ $env = append $env (dict "name" "ROBOT_ENABLED" "value" "true") }}{{ end }}
{{- $args := list }}
{{- range $name, $value := .Values.args }}
{{- if $value }}{{ $args = append $args (print "--" $name "=" $value) }}{{ end }}
{{- end }}
{{- if .Values.networking.enabled }}
{{- $env = append $env (merge (dict "name" "HCLOUD_NETWORK") .Values.networking.network) }}
{{- $args = append $args (print "--cluster-cidr=" .Values.networking.clusterCIDR) }}
{{- end }}
{{- /* Like the real chart, it does not tolerate not-ready as NoSchedule, and so waits for a CNI. */}}
{{- $tolerations := concat (list
  (dict "key" "node.cloudprovider.kubernetes.io/uninitialized" "value" "true" "effect" "NoSchedule")
  (dict "key" "CriticalAddonsOnly" "operator" "Exists")
  (dict "key" "node-role.kubernetes.io/master" "operator" "Exists" "effect" "NoSchedule")
  (dict "key" "node-role.kubernetes.io/control-plane" "operator" "Exists" "effect" "NoSchedule")
  (dict "key" "node.kubernetes.io/not-ready" "effect" "NoExecute")) .Values.additionalTolerations }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:{{ $name }}"}
rules:
- {apiGroups: [""], resources: [nodes], verbs: ["*"]}
- {apiGroups: [""], resources: [services], verbs: [list, watch]}
- {apiGroups: [""], resources: [nodes/status, services/status], verbs: [patch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "system:{{ $name }}"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:{{ $name }}"}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}]
{{- include "lab.workload" (dict "name" $name "v" .Values "program" "ccm" "args" $args "env" $env
  "daemon" (eq .Values.kind "DaemonSet") "replicas" .Values.replicaCount "serviceAccountName" $name
  "hostNetwork" .Values.networking.enabled "tolerations" $tolerations) }}
