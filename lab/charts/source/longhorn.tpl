global: {}
image:
  longhorn: {manager: {}}
longhornManager: {}
persistence: {defaultClass: true, reclaimPolicy: Delete}
# template
{{- $v := .Values }}
{{- include "lab.workload" (dict "name" "longhorn-manager" "daemon" true "v" (merge (deepCopy $v.longhornManager) $v.global) "image" $v.image.longhorn.manager) }}
{{- include "lab.workload" (dict "name" "longhorn-driver-deployer" "v" $v.global) }}
{{- include "lab.storageClass" (dict "name" "longhorn" "default" $v.persistence.defaultClass "reclaimPolicy" $v.persistence.reclaimPolicy "provisioner" "driver.longhorn.io") }}
{{- include "lab.kinds" (dict "group" "longhorn.io" "version" "v1beta2" "kinds" (list "Setting" "Node" "Volume" "Replica")) }}
