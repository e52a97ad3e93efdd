# Limits a namespace to hostnames under its own domains, in Ingresses, Gateway API routes and
# WorkerCustomDomains. The API server runs this by itself. To put a namespace under it:
#
#   kubectl annotate namespace shop example.com/domain-suffixes=shop.example.com,shop.example.org
#
# A namespace without the annotation is not limited, so keep the right to edit Namespaces from
# tenants. Hostnames that an object already has stay allowed.
#
# Use this for WorkerCustomDomains, or to confine only some namespaces. Otherwise give each team a
# zone (docs/claims.md#give-a-team-a-zone): a claim also keeps others out of the zone, covers
# aliases and controllers' own kinds, and names a contact.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: domain-suffixes
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [networking.k8s.io]
        apiVersions: [v1]
        resources: [ingresses]
        operations: [CREATE, UPDATE]
      - apiGroups: [gateway.networking.k8s.io]
        apiVersions: ["*"]
        resources: [httproutes, grpcroutes, tlsroutes]
        operations: [CREATE, UPDATE]
      - apiGroups: [edge.forms.takoform.com]
        apiVersions: ["*"]
        resources: [workercustomdomains]
        operations: [CREATE, UPDATE]
  variables:
    - name: annotation
      expression: namespaceObject.metadata.?annotations[?'example.com/domain-suffixes']
    - name: suffixes
      expression: variables.annotation.value().split(',').map(s, s.trim().lowerAscii())
    # The object's hostnames after the write, and before it.
    - name: hostnames
      expression: >-
        [dyn(object), dyn(oldObject)].map(o,
          o == null ? []
          : o.kind == 'WorkerCustomDomain' ? [o.spec.hostname]
          : o.kind == 'Ingress' ? o.spec.?rules.orValue([]).map(r, has(r.host), r.host)
          : o.spec.?hostnames.orValue([]))
    - name: outside
      expression: >-
        variables.hostnames[0].filter(h,
          !variables.suffixes.exists(s, h == s || h.endsWith('.' + s))
          && !(h in variables.hostnames[1]))
  validations:
    - expression: "!variables.annotation.hasValue() || size(variables.outside) == 0"
      messageExpression: >-
        'hostname ' + variables.outside[0] + ' is outside the domains of this namespace: '
        + variables.suffixes.join(', ')
      # The default is Invalid, a 422, on which Flux's `force` deletes the stored object.
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: domain-suffixes
spec:
  policyName: domain-suffixes
  validationActions: [Deny]
