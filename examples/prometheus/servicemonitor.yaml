# For the Prometheus Operator. Add the labels that your Prometheus selects ServiceMonitors by.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {name: hkctl-metrics, namespace: kube-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: hkctl-metrics}
  endpoints:
    - port: metrics
