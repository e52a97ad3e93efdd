# Chart values that put more kinds, fields and annotations under the route rule:
#   helm upgrade claimkeeper charts/claimkeeper -n claimkeeper --reuse-values --wait \
#     --values examples/routes/extra-kinds.yaml
# Audit first, as for any change that refuses more. A kind must be namespaced. One whose CRD is not
# installed has no objects, and is judged as soon as it has.
routes:
  extraKinds:
    # Apache APISIX. A field that is left out is no name, so a match without hosts is not judged.
    - group: apisix.apache.org
      version: v2
      kind: ApisixRoute
      plural: apisixroutes
      fields: ["spec.http[].match.hosts[]"]
    # An entry for a built-in kind adds to what is read of it, in every version. This one suits an
    # external-dns that runs with --annotation-prefix=dns.example.com/.
    - group: ""
      version: v1
      kind: Service
      plural: services
      annotations: [dns.example.com/hostname, dns.example.com/internal-hostname]
