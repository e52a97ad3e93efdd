{{/*
Which rules are on, as JSON: `takoform` and `routes` are each "disabled", "warn" or "enforce".
`strict` is false while the route rule is off, so that one value turns all of it off.

The defaults of values.yaml are repeated here, because `helm upgrade --reuse-values` does not read
that file, and the release that it upgrades may lack these values.
*/}}
{{- define "claimkeeper.rules" -}}
{{- $values := .Values | toJson | fromJson -}}
{{- dict
  "takoform" (dig "takoform" "enabled" true $values | ternary (dig "mode" "enforce" $values) "disabled")
  "routes" (dig "routes" "mode" "disabled" $values)
  "exempt" (dig "routes" "exemptNamespaces" (list "kube-system") $values)
  "reserved" (dig "routes" "reserved" list $values)
  "strict" (ne (dig "routes" "mode" "disabled" $values) "disabled")
  "allowCatchAll" (dig "routes" "allowCatchAll" false $values)
  "extraKinds" (dig "routes" "extraKinds" list $values)
  "maxHostnames" (dig "routes" "maxHostnamesPerNamespace" 250000 $values | int64 | toString)
  | toJson -}}
{{- end }}

{{/* The namespaces whose routes are not judged, as JSON. */}}
{{- define "claimkeeper.exempt" -}}
{{- append (include "claimkeeper.rules" . | fromJson).exempt .Release.Namespace | uniq | sortAlpha | toJson -}}
{{- end }}

{{/* Exactly `RouteRule.fingerprint`, in rules/routing.py. */}}
{{- define "claimkeeper.fingerprint" -}}
{{- $rules := include "claimkeeper.rules" . | fromJson }}
{{- $lines := list }}
{{- range include "claimkeeper.exempt" . | fromJsonArray }}
{{- $lines = append $lines (printf "exempt=%s" .) }}
{{- end }}
{{- range $rules.reserved }}
{{- $lines = append $lines (printf "reserved=%s=%s" .hostname (.namespaces | uniq | sortAlpha | join ",")) }}
{{- end }}
{{- if $rules.strict }}
{{- $lines = append $lines (printf "revision=%v" (.Files.Get "files/route-kinds.yaml" | fromYaml).revision) }}
{{- range $rules.extraKinds }}
{{- $lines = append $lines (printf "extra=%s %s %s %s %s %s" .group .version .kind .plural (join "," .fields) (join "," .annotations)) }}
{{- end }}
{{- if $rules.allowCatchAll }}{{ $lines = append $lines "catch-all" }}{{ end }}
{{- end }}
{{- sortAlpha $lines | join "\n" | sha256sum | trunc 12 -}}
{{- end }}

{{/*
The kinds of route that are judged, as JSON, by the handler that judges them. `spec` says whether
any name is read from the spec.
*/}}
{{- define "claimkeeper.routeKinds" -}}
{{- $rules := include "claimkeeper.rules" . | fromJson }}
{{- $by := dict "ingress" list "route" list "other" list }}
{{- range (.Files.Get "files/route-kinds.yaml" | fromYaml).kinds }}
{{- if or $rules.strict (not .strictOnly) }}
{{- $handler := .strictOnly | ternary "other" (eq .kind "Ingress" | ternary "ingress" "route") }}
{{- $_ := set . "annotations" ($rules.strict | ternary .annotations list) }}
{{- $_ = set $by $handler (append (get $by $handler) (set . "spec" true)) }}
{{- end }}
{{- end }}
{{- range $rules.strict | ternary $rules.extraKinds list }}
{{- $_ := set $by "other" (append $by.other (set . "spec" (not (empty .fields)))) }}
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
