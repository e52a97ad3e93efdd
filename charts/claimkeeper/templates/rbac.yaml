{{- $name := include "claimkeeper.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "claimkeeper.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "claimkeeper.labels" . | nindent 4 }}
rules:
  {{- if .Values.takoform.enabled }}
  - apiGroups: [edge.forms.takoform.com]
    resources: [moduleworkers, atleastoncequeues, workercustomdomains, queueconsumers]
    verbs: [get, list, watch]
  # Patching a domain adopts it: its hostname's spelling, and the copy of the tenant label.
  - apiGroups: [edge.forms.takoform.com]
    resources: [workercustomdomains, workercustomdomains/status, queueconsumers/status]
    verbs: [patch]
  {{- end }}
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  {{- if ne .Values.routes.mode "disabled" }}
  - apiGroups: [claimkeeper.takoform.com]
    resources: [hostnameclaims, clusterhostnameclaims]
    verbs: [get, list, watch]
  - apiGroups: [claimkeeper.takoform.com]
    resources: [hostnameclaims/status, clusterhostnameclaims/status]
    verbs: [patch]
  {{- $kinds := include "claimkeeper.routeKinds" . | fromJson }}
  {{- include "claimkeeper.routeRights" (list (concat $kinds.ingress $kinds.route $kinds.other) (list "get" "list" "watch")) | nindent 2 }}
  # Only the CRD itself says reliably whether a kind of route can exist.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      {{- range concat $kinds.route $kinds.other }}
      {{- if .group }}
      - {{ .plural }}.{{ .group }}
      {{- end }}
      {{- end }}
      - hostnameclaims.claimkeeper.takoform.com
      - clusterhostnameclaims.claimkeeper.takoform.com
    verbs: [get]
  {{- end }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- if not .Values.tls.clientAuth.caConfigMap }}
  # To tell whether a caller's address is a Pod's, or an API server's.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [kubernetes]
    verbs: [get]
  {{- end }}
  # A replica notices a bypass in its own configurations, and keeps their caBundle. The policy in
  # ca-bundle-policy.yaml lets it change nothing else there.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ $name }}]
    verbs: [get, patch]
  # To notice a second release.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "claimkeeper.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
  # Another replica's CA stays trusted until a rollout has ended.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [{{ $name }}]
    verbs: [get]
  {{- if not .Values.tls.clientAuth.caConfigMap }}
  # The API server calls only over the Service's IP families.
  - apiGroups: [""]
    resources: [services]
    resourceNames: [{{ $name }}]
    verbs: [get]
  {{- end }}
  {{- if eq .Values.tls.mode "builtin" }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-ca]
    verbs: [get, patch]
  {{- end }}
{{- range list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  name: {{ $name }}
  {{- if eq . "Role" }}
  namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "claimkeeper.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ . }}
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
