# What the lab's watch for losses reads of the API server's work.
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  - level: RequestResponse
    verbs: [create, patch, delete]
    resources:
      - {group: "", resources: [namespaces, persistentvolumeclaims, persistentvolumes, services]}
  - level: RequestResponse
    verbs: [delete]
    resources:
      - {group: "", resources: [nodes]}
      - {group: apiextensions.k8s.io, resources: [customresourcedefinitions]}
