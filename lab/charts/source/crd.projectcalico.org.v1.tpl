# template
{{- include "lab.kinds" (dict "group" "operator.tigera.io" "version" "v1" "kinds" (list "Installation")) }}
