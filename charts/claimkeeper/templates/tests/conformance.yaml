{{- /*
`helm test` runs `claimkeeper conformance`. Everything here is a test hook, so its rights exist only
during a test. All hooks have the pod's name, because `helm test --logs` asks for a pod of each
hook's name, whatever its kind. Only the pod stays afterwards, for its log.

The checks expect refusals, so they cover only the rules that are enforced. If none is, there is no test.
*/}}
{{- $name := printf "%s-conformance" (include "claimkeeper.name" .) }}
{{- $takoform := eq (include "claimkeeper.takoformMode" .) "enforce" }}
{{- $routes := eq .Values.routes.mode "enforce" }}

{{- define "claimkeeper.testHook" -}}
{{- $root := index . 0 -}}
name: {{ include "claimkeeper.name" $root }}-conformance
labels:
  {{- include "claimkeeper.labels" $root | nindent 2 }}
  app.kubernetes.io/component: conformance
annotations:
  helm.sh/hook: test
  helm.sh/hook-weight: {{ index . 1 | quote }}
  helm.sh/hook-delete-policy: {{ index . 2 }}
{{- end }}
{{- $passing := "before-hook-creation,hook-succeeded,hook-failed" }}
{{- if or $takoform $routes }}
# RBAC cannot grant rights by a name's prefix, so this policy narrows the ClusterRole below.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{- include "claimkeeper.testHook" (list . -4 $passing) | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [edge.forms.takoform.com, networking.k8s.io, gateway.networking.k8s.io, claimkeeper.takoform.com]
        apiVersions: ["*"]
        resources: ["*"]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: is-the-test
      expression: {{ printf "request.userInfo.username == 'system:serviceaccount:%s:%s'" .Release.Namespace $name | quote }}
  variables:
    - name: target
      expression: "object == null ? oldObject : object"
    - name: isZone
      expression: "request.resource.resource == 'clusterhostnameclaims'"
  validations:
    - expression: >-
        (request.resource.group == '' || variables.isZone ? variables.target.metadata.name : request.namespace)
        .startsWith('claimkeeper-conformance-')
      message: the conformance test writes only to namespaces named claimkeeper-conformance-*
      reason: Forbidden
    - expression: "!variables.isZone || variables.target.spec.hostnames.all(name, name.endsWith('.invalid'))"
      message: the conformance test claims for the cluster only names under .invalid
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {{- include "claimkeeper.testHook" (list . -3 $passing) | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "claimkeeper.testHook" (list . -2 $passing) | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "claimkeeper.testHook" (list . -2 $passing) | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [create, get, delete{{ if and $takoform (not .Values.singleTenant) }}, patch{{ end }}]
  {{- if $takoform }}
  - apiGroups: [edge.forms.takoform.com]
    resources: [moduleworkers, atleastoncequeues]
    verbs: [create]
  - apiGroups: [edge.forms.takoform.com]
    resources: [workercustomdomains, queueconsumers]
    verbs: [create, get, patch, delete]
  {{- end }}
  {{- if $routes }}
  {{- $kinds := include "claimkeeper.routeKinds" . | fromJson }}
  {{- include "claimkeeper.routeRights" (list (concat $kinds.ingress $kinds.route) (list "create" "get" "patch" "delete")) | nindent 2 }}
  - apiGroups: [claimkeeper.takoform.com]
    resources: [hostnameclaims]
    verbs: [create, get, patch, delete]
  - apiGroups: [claimkeeper.takoform.com]
    resources: [clusterhostnameclaims]
    verbs: [create, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "claimkeeper.testHook" (list . -1 $passing) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: v1
kind: Pod
metadata:
  {{- include "claimkeeper.testHook" (list . 0 "before-hook-creation") | nindent 2 }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  restartPolicy: Never
  serviceAccountName: {{ $name }}
  {{- include "claimkeeper.pod" . | nindent 2 }}
  containers:
    - name: conformance
      {{- include "claimkeeper.container" . | nindent 6 }}
      args:
        - conformance
        {{- include "claimkeeper.tenancyArgs" . | nindent 8 }}
        {{- if not $takoform }}
        - --no-takoform
        {{- end }}
        {{- if $routes }}
        - --routes
        {{- end }}
        {{- if and $routes .Values.routes.allowCatchAll }}
        - --allow-catch-all
        {{- end }}
      resources: {{- toYaml .Values.resources | nindent 8 }}
{{- end }}
