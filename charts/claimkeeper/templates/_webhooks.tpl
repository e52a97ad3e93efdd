{{/*
What each webhook matches while it is turned on, by configuration. `when` names a match condition and
its template in _conditions.tpl or _route_conditions.tpl. No webhook is called for a DELETE.

A route webhook's path ends in the fingerprint of the settings. The API server so picks the
rules for all replicas at once, and a replica that has other settings does not judge.
*/}}
{{- define "claimkeeper.webhooks" -}}
{{- $mode := include "claimkeeper.takoformMode" . }}
{{- $moves := .Values.singleTenant | ternary "disabled" $mode }}
{{- $routes := .Values.routes.mode }}
{{- $takoform := "apiGroups: [edge.forms.takoform.com], apiVersions: [v1beta1]" }}
{{- $namespaces := `apiGroups: [""], apiVersions: [v1], scope: Cluster` }}
{{- $writes := "operations: [CREATE, UPDATE], scope: Namespaced" }}
Mutating:
  - id: mutate-domain
    mode: {{ $mode }}
    rules: [{ {{ $takoform }}, resources: [workercustomdomains], {{ $writes }} }]
    when: [spec-or-tenant-label-changes, needsMutation]
Validating:
  - id: validate-consumer
    mode: {{ $mode }}
    rules: [{ {{ $takoform }}, resources: [queueconsumers], {{ $writes }} }]
    when: [spec-changes, specChanges]
  - id: validate-domain
    mode: {{ $mode }}
    rules: [{ {{ $takoform }}, resources: [workercustomdomains], {{ $writes }} }]
    when: [spec-changes, specChanges]
  # Both subresources can change labels too.
  - id: validate-namespace
    mode: {{ $moves }}
    rules: [{ {{ $namespaces }}, resources: [namespaces, namespaces/status, namespaces/finalize], operations: [UPDATE] }]
    when: [tenant-changes, tenantChanges]
  # A domain can outlive a Namespace that was finalized by force, and joins the tenant again with a
  # new Namespace of that name. Creating a namespace must not depend on claimkeeper, though.
  - id: validate-new-namespace
    handler: validate-namespace
    bestEffort: true
    mode: {{ $moves }}
    rules: [{ {{ $namespaces }}, resources: [namespaces], operations: [CREATE] }]
    when: [has-a-tenant, hasTenant]
  {{- $exempt := include "claimkeeper.exempt" . }}
  {{- $kinds := include "claimkeeper.routeKinds" . | fromJson }}
  {{- $suffix := printf "/%s" (include "claimkeeper.fingerprint" .) | quote }}
  - id: validate-ingress
    mode: {{ $routes }}
    suffix: {{ $suffix }}
    exempt: {{ $exempt }}
    rules: {{ include "claimkeeper.routeWrites" $kinds.ingress }}
    when: [adds-a-hostname, ingressWidens]
  - id: validate-route
    mode: {{ $routes }}
    suffix: {{ $suffix }}
    exempt: {{ $exempt }}
    rules: {{ include "claimkeeper.routeWrites" $kinds.route }}
    when: [adds-a-hostname, routeWidens]
  - id: validate-other-route
    mode: {{ $routes }}
    suffix: {{ $suffix }}
    exempt: {{ $exempt }}
    rules: {{ include "claimkeeper.routeWrites" $kinds.other }}
    when: [may-add-a-hostname, otherRouteChanges]
  # An exemption covers routes alone: a claim keeps others out, wherever it is. So does warn: a
  # claim that was stored with a warning would be in force once routes are enforced.
  - id: validate-claim
    mode: {{ $routes }}
    neverWarns: true
    suffix: {{ $suffix }}
    rules:
      - { apiGroups: [claimkeeper.takoform.com], apiVersions: ["*"], resources: [hostnameclaims], {{ $writes }} }
      - { apiGroups: [claimkeeper.takoform.com], apiVersions: ["*"], resources: [clusterhostnameclaims], operations: [CREATE, UPDATE], scope: Cluster }
    when: [spec-or-lender-changes, claimChanges]
{{- end }}

{{/*
A webhook's rules for a list of kinds, as JSON: one for each group and version. On a built-in kind,
a write to the status can change annotations too.
*/}}
{{- define "claimkeeper.routeWrites" -}}
{{- $rules := dict }}
{{- range . }}
{{- $key := printf "%s/%s" .group .version }}
{{- $resources := concat (dig $key "resources" list $rules) (list .plural (printf "%s/status" .plural)) }}
{{- $_ := set $rules $key (dict "apiGroups" (list .group) "apiVersions" (list .version) "resources" $resources "operations" (list "CREATE" "UPDATE") "scope" "Namespaced") }}
{{- end }}
{{- $sorted := list }}
{{- range $rules }}{{ $sorted = append $sorted . }}{{ end }}
{{- toJson $sorted -}}
{{- end }}
