{{/*
A replica's settings, as the arguments of its container. `serve` starts from this list, and `who`
and `check` read it back from the Deployment, all through `Settings` in cluster/settings.py.
*/}}
{{- define "claimkeeper.settings" -}}
{{- $routes := .Values.routes }}
{{- $tls := .Values.tls -}}
- serve
- --namespace={{ .Release.Namespace }}
- --name={{ include "claimkeeper.name" . }}
{{ include "claimkeeper.tenancyArgs" . }}
{{- if not .Values.takoform.enabled }}
- --no-takoform
{{- else if eq .Values.mode "warn" }}
- --mode=warn
{{- end }}
{{- if .Values.strictReferences }}
- --strict-references
{{- end }}
{{- if ne $routes.mode "disabled" }}
- --routes={{ $routes.mode }}
{{- range $routes.exemptNamespaces }}
- --route-exempt-namespace={{ . }}
{{- end }}
{{- range $routes.exemptIngressClasses }}
- --route-exempt-ingress-class={{ . }}
{{- end }}
{{- range $routes.reserved }}
- --route-reserved={{ .hostname }}={{ join "," .namespaces }}
{{- end }}
{{- if $routes.allowCatchAll }}
- --route-allow-catch-all
{{- end }}
{{- range $routes.extraKinds }}
- {{ printf "--route-extra-kind=%s" (toJson .) | quote }}
{{- end }}
- --route-max-hostnames={{ int64 $routes.maxHostnamesPerNamespace }}
{{- end }}
- --port={{ .Values.ports.webhook }}
- --metrics-port={{ .Values.ports.metrics }}
- --shutdown-delay={{ .Values.shutdownDelaySeconds }}
- --log-level={{ .Values.logLevel }}
{{- if eq $tls.mode "builtin" }}
- --ca-lifetime={{ int64 $tls.builtin.caLifetimeSeconds }}
- --leaf-lifetime={{ int64 $tls.builtin.leafLifetimeSeconds }}
{{- else }}
- --tls-dir=/etc/claimkeeper/tls
{{- end }}
{{- if $tls.clientAuth.caConfigMap }}
- --client-ca-file=/etc/claimkeeper/client-ca/ca.crt
{{- end }}
{{- /* Left out at its default, which is also what --reuse-values from 0.3.0 gets. */}}
{{- $callers := .Values.trustedCallerNamespaces }}
{{- if and (kindIs "slice" $callers) (ne (join "," $callers) "kube-system") }}
- --trusted-caller-namespaces={{ join "," $callers }}
{{- end }}
{{- range $tls.clientAuth.names }}
{{- /* The kubelet expands $(NAME) in arguments, and reads $$ as $. */}}
- {{ printf "--client-name=%s" . | replace "$" "$$" | quote }}
{{- end }}
{{- end }}

{{/* The mode of the rules for domains and queue consumers: disabled, warn or enforce. */}}
{{- define "claimkeeper.takoformMode" -}}
{{- .Values.takoform.enabled | ternary .Values.mode "disabled" -}}
{{- end }}

{{/* The namespaces whose routes are not judged, as JSON. */}}
{{- define "claimkeeper.exempt" -}}
{{- append .Values.routes.exemptNamespaces .Release.Namespace | uniq | sortAlpha | toJson -}}
{{- end }}

{{/* Exactly `RouteRule.fingerprint`, in rules/routes/rule.py. */}}
{{- define "claimkeeper.fingerprint" -}}
{{- $routes := .Values.routes }}
{{- $lines := list (printf "revision=%v" (.Files.Get "files/route-kinds.yaml" | fromYaml).revision) }}
{{- range include "claimkeeper.exempt" . | fromJsonArray }}
{{- $lines = append $lines (printf "exempt=%s" .) }}
{{- end }}
{{- range $routes.exemptIngressClasses | default list | uniq }}
{{- $lines = append $lines (printf "class=%s" .) }}
{{- end }}
{{- range $routes.reserved }}
{{- $lines = append $lines (printf "reserved=%s=%s" .hostname (.namespaces | uniq | sortAlpha | join ",")) }}
{{- end }}
{{- range $routes.extraKinds }}
{{- $lines = append $lines (printf "extra=%s %s %s %s %s %s" .group .version .kind .plural (join "," .fields) (join "," .annotations)) }}
{{- end }}
{{- if $routes.allowCatchAll }}{{ $lines = append $lines "catch-all" }}{{ end }}
{{- sortAlpha $lines | join "\n" | sha256sum | trunc 12 -}}
{{- end }}

{{/*
The kinds of route that are judged, as JSON, by the webhook that judges them. An entry of
routes.extraKinds for a built-in kind adds to it. Every kind has the annotations of a Service.
`anySpecChange` says that the match conditions cannot tell what a change of the spec adds.
*/}}
{{- define "claimkeeper.routeKinds" -}}
{{- $by := dict "ingress" list "route" list "other" list }}
{{- $kinds := dict }}
{{- range (.Files.Get "files/route-kinds.yaml" | fromYaml).kinds }}
{{- $_ := set . "anySpecChange" (and (eq .webhook "other") (ne .kind "Service")) }}
{{- $_ := set $kinds (printf "%s.%s" .plural .group) . }}
{{- $_ := set $by .webhook (append (get $by .webhook) .) }}
{{- end }}
{{- $everywhere := (get $kinds "services.").annotations }}
{{- range .Values.routes.extraKinds }}
{{- $kind := get $kinds (printf "%s.%s" .plural .group) }}
{{- if not $kind }}
{{- $kind = set (pick . "group" "version" "kind" "plural") "annotations" $everywhere }}
{{- $_ := set $by "other" (append $by.other $kind) }}
{{- end }}
{{- $_ := set $kind "annotations" (concat $kind.annotations (.annotations | default list) | uniq) }}
{{- if .fields }}{{ $_ := set $kind "anySpecChange" true }}{{ end }}
{{- end }}
{{- toJson $by -}}
{{- end }}

{{/* The RBAC rules for a list of kinds, given with the verbs. */}}
{{- define "claimkeeper.routeRights" -}}
{{- $plurals := dict }}
{{- range first . }}
{{- $_ := set $plurals .group (append (get $plurals .group | default list) .plural) }}
{{- end }}
{{- $rights := list }}
{{- range $group, $resources := $plurals }}
{{- $rights = append $rights (dict "apiGroups" (list $group) "resources" $resources "verbs" (last $)) }}
{{- end }}
{{- toYaml $rights -}}
{{- end }}
