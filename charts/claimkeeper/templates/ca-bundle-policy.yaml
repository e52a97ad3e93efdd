{{- /*
The replicas patch their webhooks' caBundle, and RBAC cannot narrow a right to one field. Whoever
can change the rest can point a mutating webhook at any resource, and so is a cluster's admin.

The expressions go by an object's keys, so they also cover the fields of later Kubernetes releases.
*/}}
{{- $name := include "claimkeeper.name" . }}

{{- /* CEL for: the two maps differ in these keys alone. */}}
{{- define "claimkeeper.sameBut" -}}
{{- printf "%[1]s.all(k, k in %[3]s || (k in %[2]s && %[1]s[k] == %[2]s[k])) && %[2]s.all(k, k in %[3]s || k in %[1]s)" (index . 0) (index . 1) (toJson (slice . 2)) -}}
{{- end }}

{{- define "claimkeeper.policyMetadata" -}}
name: {{ include "claimkeeper.name" . }}-ca-bundle
labels: {{- include "claimkeeper.labels" . | nindent 2 }}
annotations:
  {{- /* Before the right that it narrows, and deleted after it. */}}
  argocd.argoproj.io/sync-wave: "-1"
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "claimkeeper.policyMetadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- /* The defaults of this one atomic field, so that a GitOps tool sees no difference. */}}
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: ["*"]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
        operations: [UPDATE]
        scope: "*"
  matchConditions:
    - name: is-a-replica
      expression: {{ printf "request.userInfo.username == 'system:serviceaccount:%s:%s'" .Release.Namespace $name | quote }}
  variables:
    - {name: after, expression: dyn(object)}
    - {name: before, expression: dyn(oldObject)}
  validations:
    {{- /* The API server itself writes generation and managedFields. */}}
    {{- range list
      (include "claimkeeper.sameBut" (list "variables.after" "variables.before" "metadata" "webhooks"))
      (include "claimkeeper.sameBut" (list "variables.after.metadata" "variables.before.metadata" "generation" "managedFields"))
      "variables.after.?webhooks.orValue([]).map(w, w.name) == variables.before.?webhooks.orValue([]).map(w, w.name)"
      (printf "variables.after.?webhooks.orValue([]).all(a, variables.before.webhooks.all(b, a.name != b.name || (%s && %s)))"
        (include "claimkeeper.sameBut" (list "a" "b" "clientConfig"))
        (include "claimkeeper.sameBut" (list "a.clientConfig" "b.clientConfig" "caBundle"))) }}
    - expression: {{ quote . }}
      message: claimkeeper's replicas may change caBundle alone; make other changes through the chart
      reason: Forbidden
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "claimkeeper.policyMetadata" . | nindent 2 }}
spec:
  policyName: {{ $name }}-ca-bundle
  validationActions: [Deny]
