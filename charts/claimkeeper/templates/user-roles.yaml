{{- /*
Kubernetes adds these to its own view, edit and admin roles. None may write status: a data plane
trusts Ready, and in a conflict the object that is already accepted keeps the name. None has any
right to ClusterHostnameClaims, which are an administrator's.
*/}}
{{- $routes := ne .Values.routes.mode "disabled" }}
{{- $takoform := .Values.takoform.enabled }}
{{- $name := include "claimkeeper.name" . }}
{{- $kinds := list "moduleworkers" "atleastoncequeues" "workercustomdomains" "queueconsumers" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-view
  labels: {{- include "claimkeeper.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  {{- if $takoform }}
  - apiGroups: [edge.forms.takoform.com]
    resources: {{ toJson $kinds }}
    verbs: [get, list, watch]
  - apiGroups: [edge.forms.takoform.com]
    resources: [workercustomdomains/status, queueconsumers/status]
    verbs: [get]
  {{- end }}
  {{- if $routes }}
  - apiGroups: [claimkeeper.takoform.com]
    resources: [hostnameclaims]
    verbs: [get, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}-edit
  labels: {{- include "claimkeeper.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  {{- if $takoform }}
  - apiGroups: [edge.forms.takoform.com]
    resources: {{ toJson $kinds }}
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  {{- end }}
  {{- if $routes }}
  - apiGroups: [claimkeeper.takoform.com]
    resources: [hostnameclaims]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  {{- end }}
