{{/*
A Deployment, or with "daemon" a DaemonSet. "v" is the part of the values that
holds its scheduling; any of those keys may be given directly instead.
*/}}
{{- define "lab.workload" }}
{{- $v := .v | default dict }}
---
apiVersion: apps/v1
kind: {{ if .daemon }}DaemonSet{{ else }}Deployment{{ end }}
metadata:
  name: {{ .name }}
  {{- with .namespace }}
  namespace: {{ . }}
  {{- end }}
  labels: {app.kubernetes.io/name: {{ .app | default .name }}}
spec:
  {{- if not .daemon }}
  replicas: {{ toJson (ternary .replicas 1 (hasKey . "replicas")) }}
  {{- with $v.strategy }}
  strategy: {{ toJson . }}
  {{- end }}
  {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/name: {{ .app | default .name }}}
  template:
    metadata:
      labels: {{ toJson (merge (dict "app.kubernetes.io/name" (.app | default .name)) ($v.podLabels | default dict)) }}
      annotations: {{ toJson ($v.podAnnotations | default dict) }}
    spec:
      {{- $given := . }}
      {{- range $key := list "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" "hostNetwork" "serviceAccountName" }}
      {{- with get $given $key | default (get $v $key) }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
      - name: {{ .container | default .name }}
        image: {{ include "lab.image" (dict "image" (.image | default $v.image) "lab" (.program | default "busybox")) | quote }}
        {{- if .program }}
        args: {{ toJson .args }}
        {{- else }}
        command: [sh, -c, {{ printf "trap exit TERM; %s sleep inf & wait" (.script | default "") | toJson }}]
        {{- end }}
        env: {{ toJson (.env | default list) }}
        {{- with .secret }}
        envFrom: [{secretRef: {name: {{ toJson . }}}}]
        {{- end }}
        resources: {{ toJson ($v.resources | default dict) }}
      {{- with .hostPath }}
        volumeMounts: [{name: host, mountPath: {{ . }}}]
      volumes: [{name: host, hostPath: {path: {{ . }}, type: DirectoryOrCreate}}]
      {{- end }}
{{- end }}

{{/* The lab has only its own images, so any other fails to pull. */}}
{{- define "lab.image" }}
{{- $image := .image | default dict }}
{{- if kindIs "string" $image }}
{{- $image }}
{{- else }}
{{- with $image.registry }}{{ . }}/{{ end }}
{{- $image.repository | default $image.image | default (print "localhost/" .lab) }}:{{ $image.tag | default "lab" }}
{{- end }}
{{- end }}

{{/* A script that answers every request on ports 8000 and 8443, with or without a PROXY header. */}}
{{- define "lab.web" -}}
for port in 8000 8443; do nc -ll -p $port -e sh -c 'while read -r line && [ ${#line} -gt 1 ]; do :; done; printf "HTTP/1.0 404 Not Found\r\n\r\n404 page not found\n"' & done;
{{- end }}

{{/* The Service and the class of an ingress controller. */}}
{{- define "lab.ingress" }}
{{- $spec := .service.spec | default dict }}
{{- if ne (toString .service.enabled) "false" }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .name }}
  labels: {{ toJson (merge (dict "app.kubernetes.io/name" .app) (.service.labels | default dict)) }}
  annotations: {{ toJson (.service.annotations | default dict) }}
spec:
  type: {{ toJson ($spec.type | default .service.type) }}
  {{- with $spec.externalTrafficPolicy | default .service.externalTrafficPolicy }}
  externalTrafficPolicy: {{ toJson . }}
  {{- end }}
  selector: {app.kubernetes.io/name: {{ .app }}}
  ports:
  - {name: http, port: {{ toJson (.http | default 80) }}, targetPort: 8000}
  - {name: https, port: {{ toJson (.https | default 443) }}, targetPort: 8443}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ .class }}
  annotations: {ingressclass.kubernetes.io/is-default-class: {{ .default | default false | quote }}}
spec: {controller: {{ .controller }}}
{{- end }}

{{- define "lab.storageClass" }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ toJson .name }}
  annotations: {storageclass.kubernetes.io/is-default-class: {{ .default | default false | quote }}}
provisioner: {{ .provisioner }}
reclaimPolicy: {{ .reclaimPolicy | default "Delete" | toJson }}
volumeBindingMode: WaitForFirstConsumer
{{- with .parameters }}
parameters: {{ toJson . }}
{{- end }}
{{- end }}

{{/* Kinds that accept any content, so that manifests which use them apply. */}}
{{- define "lab.kinds" }}
{{- range $kind := .kinds }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ lower $kind }}s.{{ $.group }}
  {{- if $.keep }}
  annotations: {helm.sh/resource-policy: keep}
  {{- end }}
spec:
  group: {{ $.group }}
  scope: {{ if hasPrefix "Cluster" $kind }}Cluster{{ else }}Namespaced{{ end }}
  names: {kind: {{ $kind }}, plural: {{ lower $kind }}s}
  versions:
  - name: {{ $.version }}
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
{{- end }}
{{- end }}

{{/* A CNI's pod on each node. The k3s stand-in starts the pod network when it sees this file. */}}
{{- define "lab.cni" }}
{{- $script := printf "echo %d %s >/run/lab-cni/running;" .port (ternary "kube-proxy" "" (eq (toString .replacesKubeProxy) "true")) }}
{{- include "lab.workload" (merge (dict "daemon" true "hostNetwork" true "hostPath" "/run/lab-cni" "script" $script) .) }}
{{- end }}

{{/* A hook, which holds up the install until its pod has run. */}}
{{- define "lab.hook" }}
{{- $v := .v | default dict }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .name }}
  annotations: {helm.sh/hook: {{ .when | quote }}, helm.sh/hook-delete-policy: "before-hook-creation,hook-succeeded"}
spec:
  template:
    spec:
      restartPolicy: OnFailure
      tolerations: {{ toJson ($v.tolerations | default list) }}
      nodeSelector: {{ toJson ($v.nodeSelector | default dict) }}
      containers: [{name: hook, image: {{ include "lab.image" (dict "lab" "busybox") | quote }}, command: [sh, -c, "exit 0"]}]
{{- end }}

{{- define "lab.gatewayClass" }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: {{ .name }}}
spec: {controllerName: {{ .controller }}}
{{- end }}
