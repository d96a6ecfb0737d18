# The Gateway API on Traefik, with a certificate from Let's Encrypt. Put your own
# host name and email here, and point the name at the address in `hkctl status`.
version: 1
name: shop
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: 3}
workers:
  - {name: general, type: cx33, location: fsn1, count: 2}
ingress:
  gateway_api: true
addons:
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
                  parentRefs: [{kind: Gateway, namespace: traefik, name: traefik-gateway}]
      ---
      # Every Gateway of this class shares Traefik's load balancer.
      apiVersion: gateway.networking.k8s.io/v1
      kind: Gateway
      metadata:
        name: shop
        annotations: {cert-manager.io/cluster-issuer: letsencrypt}
      spec:
        gatewayClassName: traefik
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
        parentRefs: [{name: shop}]
        rules:
          - backendRefs: [{name: shop, port: 8080}]
