# The Gateway API on Cilium, with no ingress controller. A ListenerSet adds HTTPS to
# hkctl's Gateway, so one load balancer serves all. Put your own host name and email here.
version: 1
name: shop
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: 3}
workers:
  - {name: general, type: cx33, location: fsn1, count: 2}
network:
  cni: cilium
  kube_proxy: false
ingress:
  gateway_api: true
addons:
  traefik: {enabled: false}
  cert-manager: {enabled: true}
manifests:
  - name: shop
    content: |
      apiVersion: cert-manager.io/v1
      kind: ClusterIssuer
      metadata: {name: letsencrypt}
      spec:
        acme:
          server: https://acme-v02.api.letsencrypt.org/directory
          email: you@example.com
          privateKeySecretRef: {name: letsencrypt}
          solvers:
            - http01:
                gatewayHTTPRoute:
                  parentRefs: [{kind: Gateway, namespace: kube-system, name: hkctl}]
      ---
      apiVersion: gateway.networking.k8s.io/v1
      kind: ListenerSet
      metadata:
        name: shop
        annotations: {cert-manager.io/cluster-issuer: letsencrypt}
      spec:
        parentRef: {namespace: kube-system, name: hkctl}
        listeners:
          - name: https
            protocol: HTTPS
            port: 443
            hostname: shop.example.com
            tls:
              certificateRefs: [{name: shop-tls}]
      ---
      apiVersion: gateway.networking.k8s.io/v1
      kind: HTTPRoute
      metadata: {name: shop}
      spec:
        parentRefs: [{kind: ListenerSet, name: shop}]
        rules:
          - backendRefs: [{name: shop, port: 8080}]
