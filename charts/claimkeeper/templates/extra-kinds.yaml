{{- /* Stops the install for an entry of routes.extraKinds that `serve` would refuse to start with. */}}
{{- $subdomain := `[a-z0-9]([a-z0-9-]*[a-z0-9])?(\.[a-z0-9]([a-z0-9-]*[a-z0-9])?)*` }}
{{- $label := "[a-z]([-a-z0-9]{0,61}[a-z0-9])?" }}
{{- $grammar := dict
  "group" (list (printf "(%s)?" $subdomain) `an API group such as k8s.nginx.org, or "" for the core group`)
  "version" (list $label "a version such as v1, without the group")
  "kind" (list "[A-Z][A-Za-z0-9]{0,62}" "a kind such as VirtualServer")
  "plural" (list $label "the resource's name in lower case, such as virtualservers")
  "fields" (list `spec(\.[A-Za-z0-9_-]+(\[\])?)+` "a path that starts with spec, such as spec.host or spec.rules[].hosts[]")
  "annotations" (list (printf "(%s/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?" $subdomain) "an annotation's key, such as external-dns.alpha.kubernetes.io/hostname")
}}
{{- $known := (.Files.Get "files/route-kinds.yaml" | fromYaml).kinds }}
{{- range $position, $entry := .Values.routes.extraKinds }}
{{- $where := printf "routes.extraKinds[%d]" $position }}

{{- range $key, $given := $entry }}
{{- $texts := kindIs "slice" $given | ternary $given (list $given) }}
{{- if gt (len $texts) 16 }}
{{- fail (printf "%s has %d %s; list at most 16" $where (len $texts) $key) }}
{{- end }}
{{- range $texts }}
{{- if or (gt (len .) 253) (not (regexMatch (printf "^(%s)$" (first (get $grammar $key))) .)) }}
{{- fail (printf "%s.%s has %q; write %s, in at most 253 characters" $where $key . (last (get $grammar $key))) }}
{{- end }}
{{- end }}
{{- end }}

{{- if not (or .fields .annotations) }}
{{- fail (printf "%s has no fields and no annotations; list at least one that holds hostnames" $where) }}
{{- end }}
{{- if has .group (list "edge.forms.takoform.com" "claimkeeper.takoform.com") }}
{{- fail (printf "%s is in %s, whose kinds have rules of their own; remove this entry" $where .group) }}
{{- end }}

{{- /* An entry with a built-in kind's group, kind and plural adds to it, and takes its place here. */}}
{{- $others := list }}
{{- range $known }}
{{- if not (and (hasKey . "webhook") (eq .group $entry.group) (eq .kind $entry.kind) (eq .plural $entry.plural)) }}
{{- $others = append $others . }}
{{- end }}
{{- end }}
{{- range $others }}
{{- /* A ledger names a core kind, and the four standard kinds of route, without their group. */}}
{{- $bare := and (not $entry.group) (has .kind (list "Ingress" "HTTPRoute" "GRPCRoute" "TLSRoute")) (hasSuffix "networking.k8s.io" .group) }}
{{- if or (and (eq .kind $entry.kind) (or $bare (eq .group $entry.group))) (and (eq .group $entry.group) (eq .plural $entry.plural)) }}
{{- fail (printf "%s clashes with %s (%s), which is %s; give each kind once, with its own group, kind and plural" $where .kind .plural (hasKey . "webhook" | ternary "built in" "an earlier entry")) }}
{{- end }}
{{- end }}
{{- $known = append $others $entry }}
{{- end }}
