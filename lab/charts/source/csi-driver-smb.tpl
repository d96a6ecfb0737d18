image: {smb: {}}
controller: {replicas: 1}
linux:
  tolerations: [{operator: Exists}]
# template
{{- include "lab.workload" (dict "name" "csi-smb-controller" "v" .Values.controller "image" .Values.image.smb "replicas" .Values.controller.replicas) }}
{{- include "lab.workload" (dict "name" "csi-smb-node" "v" .Values.linux "image" .Values.image.smb "daemon" true) }}
