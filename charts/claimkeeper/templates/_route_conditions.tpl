{{/*
The route webhooks' match conditions, where a route that can match any host asks for "*". They follow
rules/routes/kinds, and may call claimkeeper needlessly but never skip a write that adds a name.

An object that is too large to compare within CEL's cost limit calls on any change. The sizes below
also keep the rest under the 20,000 list entries past which an object counts as a catch-all.

A template about one object takes "object" or "oldObject". `[x].exists(name, ...)` gives x a
name, so that it is computed once.
*/}}

{{/*
CEL has no sets, so finding a new hostname takes time in proportion to the product of the two
lengths, and an expression that passes its cost limit fails the write. Longer lists than this are
only compared whole, and claimkeeper works out what a change to them adds.
*/}}
{{- define "claimkeeper.longestCompared" }}2048{{ end }}

{{/* The API server raises it for any change of a spec. It is far cheaper to compare than rules. */}}
{{- define "claimkeeper.newGeneration" -}}
(!has(object.metadata.generation) || !has(oldObject.metadata.generation)
|| object.metadata.generation != oldObject.metadata.generation)
{{- end }}

{{/* A mesh route has no Gateway, not even a default one. */}}
{{- define "claimkeeper.isMeshRoute" -}}
(has({{ . }}.spec.parentRefs) && size({{ . }}.spec.parentRefs) > 0
&& (!has({{ . }}.spec.useDefaultGateways) || {{ . }}.spec.useDefaultGateways in ['', 'None'])
&& {{ . }}.spec.parentRefs.all(p, has(p.kind) && has(p.group) && p.group + '/' + p.kind in [
  '/Service', 'core/Service', 'policy.linkerd.io/Server', 'policy.linkerd.io/EgressNetwork',
  'networking.istio.io/ServiceEntry']))
{{- end }}

{{/* Whether the annotation `key` of the object is new or changed. Removing one adds no name. */}}
{{- define "claimkeeper.keyIsSet" -}}
(oldObject == null || !has(oldObject.metadata.annotations) || !(key in oldObject.metadata.annotations)
|| object.metadata.annotations[key] != oldObject.metadata.annotations[key])
{{- end }}

{{/* Whether the annotation or label that is named second is set, changed or removed. */}}
{{- define "claimkeeper.keyChanges" -}}
{{- printf "object.metadata.?%[1]s[?%[2]s] != oldObject.metadata.?%[1]s[?%[2]s]" (first .) (last .) -}}
{{- end }}

{{- define "claimkeeper.claimsKey" }}'claimkeeper.takoform.com/claims'{{ end }}
{{- define "claimkeeper.solverKey" }}'acme.cert-manager.io/http01-solver'{{ end }}

{{- define "claimkeeper.routeSpecChanges" -}}
(oldObject == null || object.?spec != oldObject.?spec)
{{- end }}

{{/*
A route that names a claim, or is a solver, may have been admitted for its paths, and almost any
annotation can widen those. So it is reviewed at every such change, and when it drops its mark.
*/}}
{{- define "claimkeeper.markedRouteChanges" -}}
[object, oldObject].exists(o, o != null
  && (o.metadata.?annotations[?{{ include "claimkeeper.claimsKey" . }}].hasValue()
    || o.metadata.?labels[?{{ include "claimkeeper.solverKey" . }}].hasValue()))
&& ({{ include "claimkeeper.routeSpecChanges" . }}
  || object.metadata.?annotations != oldObject.metadata.?annotations
  || {{ include "claimkeeper.keyChanges" (list "labels" (include "claimkeeper.solverKey" .)) }})
{{- end }}

{{- define "claimkeeper.claimChanges" -}}
{{ include "claimkeeper.specChanges" . }}
|| {{ include "claimkeeper.keyChanges" (list "annotations" (include "claimkeeper.claimsKey" .)) }}
{{- end }}

{{/* An Ingress without rules has a default backend, which is like a rule without a host. */}}
{{- define "claimkeeper.ingressRules" -}}
(has({{ . }}.spec.rules) ? {{ . }}.spec.rules : dyn([{}]))
{{- end }}

{{- define "claimkeeper.ingressIsLarge" -}}
has({{ . }}.spec.rules) && (size({{ . }}.spec.rules) > {{ include "claimkeeper.longestCompared" . }}
  || {{ . }}.spec.rules.map(r, has(r.http), size(r.http.paths)).sum() > 8192)
{{- end }}

{{- define "claimkeeper.ingressNames" -}}
dyn({{ include "claimkeeper.ingressRules" . }}.map(r, has(r.host) ? r.host : '*')
+ ({{ include "claimkeeper.ingressRules" . }}.exists(r,
  has(r.http) && r.http.paths.exists(p, has(p.path) && p.path.contains('`'))) ? ['*'] : []))
{{- end }}

{{/* A key is read in any case, and U+212A is the one letter outside ASCII whose lower case is in it. */}}
{{- define "claimkeeper.ingressWidens" -}}
{{- $keys := (first (include "claimkeeper.routeKinds" . | fromJson).ingress).annotations | toJson -}}
oldObject == null
|| {{ include "claimkeeper.markedRouteChanges" . }}
|| has(object.metadata.annotations)
  && (!has(oldObject.metadata.annotations) || object.metadata.annotations != oldObject.metadata.annotations)
  && (size(object.metadata.annotations) > {{ include "claimkeeper.longestCompared" . }}
    || object.metadata.annotations.exists(key,
      key.lowerAscii().replace('\u212a', 'k') in {{ $keys }} && {{ include "claimkeeper.keyIsSet" . }}))
|| {{ include "claimkeeper.newGeneration" . }}
  && {{ include "claimkeeper.ingressRules" "object" }} != {{ include "claimkeeper.ingressRules" "oldObject" }}
  && ({{ include "claimkeeper.ingressIsLarge" "object" }} || {{ include "claimkeeper.ingressIsLarge" "oldObject" }}
    || has(object.metadata.annotations) && {{ $keys }}.exists(key,
      key in object.metadata.annotations && size(object.metadata.annotations[key]) > 8192)
    || [{{ include "claimkeeper.ingressNames" "oldObject" }}].exists(before,
      {{ include "claimkeeper.ingressNames" "object" }}.exists(name, !(name in before))))
{{- end }}

{{/* Each size is at least twice what Gateway API's own CRDs allow. */}}
{{- define "claimkeeper.routeIsLarge" -}}
has({{ . }}.spec.hostnames) && size({{ . }}.spec.hostnames) > {{ include "claimkeeper.longestCompared" . }}
|| has({{ . }}.spec.rules) && (size({{ . }}.spec.rules) > 256
  || {{ . }}.spec.rules.map(r, has(r.matches), size(r.matches)).sum() > 256
  || {{ . }}.spec.rules.exists(r, has(r.matches) && r.matches.exists(m,
    has(m.headers) && size(m.headers) > 32 || has(m.queryParams) && size(m.queryParams) > 32)))
{{- end }}

{{- define "claimkeeper.routeNames" -}}
dyn((has({{ . }}.spec.hostnames) && size({{ . }}.spec.hostnames) > 0 ? {{ . }}.spec.hostnames : ['*'])
+ (has({{ . }}.spec.rules) && {{ . }}.spec.rules.exists(r, has(r.matches) && r.matches.exists(m,
  has(m.path) && has(m.path.value) && m.path.value.contains('`')
  || has(m.method) && type(m.method) == map && m.method.exists(part, m.method[part].contains('`'))
  || has(m.headers) && m.headers.exists(h, h.value.contains('`'))
  || has(m.queryParams) && m.queryParams.exists(q, q.value.contains('`')))) ? ['*'] : []))
{{- end }}

{{- define "claimkeeper.routeWidens" -}}
{{ include "claimkeeper.markedRouteChanges" . }}
|| !{{ include "claimkeeper.isMeshRoute" "object" }}
&& (oldObject == null || object.spec != oldObject.spec
  && ({{ include "claimkeeper.isMeshRoute" "oldObject" }}
    || {{ include "claimkeeper.routeIsLarge" "object" }} || {{ include "claimkeeper.routeIsLarge" "oldObject" }}
    || [{{ include "claimkeeper.routeNames" "oldObject" }}].exists(before,
      {{ include "claimkeeper.routeNames" "object" }}.exists(name, !(name in before)))))
{{- end }}

{{/* Every other kind: a change to the spec, if names are read from it, or to such an annotation. */}}
{{- define "claimkeeper.otherRouteChanges" -}}
{{- $bySpec := list }}
{{- $keys := dict }}
{{- range (include "claimkeeper.routeKinds" . | fromJson).other }}
{{- $resource := printf "%s.%s" .plural .group }}
{{- if .spec }}{{ $bySpec = append $bySpec $resource }}{{ end }}
{{- if .annotations }}{{ $_ := set $keys $resource .annotations }}{{ end }}
{{- end -}}
{{ include "claimkeeper.markedRouteChanges" . }}
|| [request.resource.resource + '.' + request.resource.group].exists(resource,
  resource in {{ toJson $bySpec }}
  && (oldObject == null || has(object.spec) != has(oldObject.spec)
    || has(object.spec) && object.spec != oldObject.spec)
  {{- range $resource, $read := $keys }}
  || resource == '{{ $resource }}' && has(object.metadata.annotations)
    && {{ toJson $read }}.exists(key, key in object.metadata.annotations && {{ include "claimkeeper.keyIsSet" . }})
  {{- end }})
{{- end }}
