global: {enableProvidedByTopology: false}
controller:
  replicaCount: 1
  image: {hcloudCSIDriver: {}}
  hcloudToken:
    existingSecret: {name: hcloud, key: token}
  extraEnvVars: []
node:
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions:
          - {key: instance.hetzner.cloud/is-root-server, operator: NotIn, values: ["true"]}
          - {key: instance.hetzner.cloud/provided-by, operator: NotIn, values: [robot]}
  tolerations:
  - {effect: NoExecute, operator: Exists}
  - {effect: NoSchedule, operator: Exists}
  - {key: CriticalAddonsOnly, operator: Exists}
storageClasses:
- {name: hcloud-volumes, defaultStorageClass: true, reclaimPolicy: Delete}
# template
{{- $c := .Values.controller }}
{{- $token := dict "name" "HCLOUD_TOKEN" "valueFrom" (dict "secretKeyRef" $c.hcloudToken.existingSecret) }}
{{- $image := dict "repository" $c.image.hcloudCSIDriver.name "tag" $c.image.hcloudCSIDriver.tag }}
{{- include "lab.workload" (dict "name" "hcloud-csi-controller" "v" $c "image" $image "replicas" $c.replicaCount "env" (prepend $c.extraEnvVars $token)) }}
{{- include "lab.workload" (dict "name" "hcloud-csi-node" "v" .Values.node "daemon" true) }}
{{- range .Values.storageClasses }}
{{- include "lab.storageClass" (dict "name" .name "default" .defaultStorageClass "reclaimPolicy" .reclaimPolicy "parameters" .extraParameters "provisioner" "csi.hetzner.cloud") }}
{{- if $.Values.global.enableProvidedByTopology }}
allowedTopologies: [{matchLabelExpressions: [{key: instance.hetzner.cloud/provided-by, values: [cloud]}]}]
{{- end }}
{{- end }}
