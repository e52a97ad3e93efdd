# Chart values that put more kinds under the route rule:
#   helm upgrade claimkeeper charts/claimkeeper -n claimkeeper --reuse-values --wait \
#     --values examples/routes/extra-kinds.yaml
# Audit first, as for any change that refuses more. A kind must be namespaced. One whose CRD is not
# installed has no objects, and is judged as soon as it has.
routes:
  extraKinds:
    # F5's NGINX Ingress Controller. A VirtualServerRoute needs no entry: it receives only what a
    # VirtualServer passes on.
    - group: k8s.nginx.org
      version: v1
      kind: VirtualServer
      plural: virtualservers
      fields: [spec.host]
    # F5's BIG-IP Container Ingress Services has a kind of the same name.
    - group: cis.f5.com
      version: v1
      kind: VirtualServer
      plural: virtualservers
      fields: [spec.host, "spec.hostAliases[]"]
    # external-dns points these names at the Service. A Service without them asks for no name.
    - group: ""
      version: v1
      kind: Service
      plural: services
      annotations:
        - external-dns.alpha.kubernetes.io/hostname
        - external-dns.alpha.kubernetes.io/internal-hostname
