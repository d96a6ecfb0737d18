package charts

import (
	"fmt"
	"strings"

	"github.com/hkctl/hkctl/controller/pins"
)

// No controller of the lab's reports on a Gateway, so each has this status from the start.
const gatewayKindText = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: %[1]s.%[2]s
  annotations:
    api-approved.kubernetes.io: unapproved, a stand-in
    %[2]s/bundle-version: %[3]s
spec:
  group: %[2]s
  scope: %[4]s
  names: {kind: %[5]s, plural: %[1]s}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
          status:
            type: object
            x-kubernetes-preserve-unknown-fields: true
            default:
              conditions: [{type: Programmed, status: "True", reason: Programmed, message: "", lastTransitionTime: "2026-01-01T00:00:00Z"}]
`

// gatewayKind defines one of the Gateway API's kinds, to accept any content.
func gatewayKind(resource string) []byte {
	kind, scope := "", "Namespaced"
	for name := range strings.FieldsSeq("BackendTLSPolicy GatewayClass Gateway GRPCRoute HTTPRoute ListenerSet ReferenceGrant TCPRoute TLSRoute UDPRoute") {
		if lower := strings.ToLower(name); resource == lower+"s" || resource == lower+"es" || resource == strings.TrimSuffix(lower, "y")+"ies" {
			kind = name
		}
	}
	if kind == "GatewayClass" {
		scope = "Cluster"
	}
	return fmt.Appendf(nil, gatewayKindText, resource, pins.GatewayGroup, pins.GatewayVersion, scope, kind)
}
