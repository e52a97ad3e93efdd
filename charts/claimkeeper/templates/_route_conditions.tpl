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

{{/* Takes "annotations" or "labels", and a key in CEL. Whether that is set, changed or removed. */}}
{{- define "claimkeeper.keyChanges" -}}
{{- printf "object.metadata.?%[1]s[?%[2]s] != oldObject.metadata.?%[1]s[?%[2]s]" (first .) (last .) -}}
{{- end }}

{{/* Whether the annotation `key` differs between the two objects. */}}
{{- define "claimkeeper.annotationChanges" -}}
{{ include "claimkeeper.keyChanges" (list "annotations" "key") }}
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

{{/*
For a list of kinds: an annotation that is read is new or changed, or a spec that is only compared
whole has changed. Removing an annotation adds no name.
*/}}
{{- define "claimkeeper.routeChanges" -}}
{{- $bySpec := list }}
{{- $byKeys := dict }}
{{- range . }}
{{- $resource := printf "%s.%s" .plural .group }}
{{- if .anySpecChange }}{{ $bySpec = append $bySpec $resource }}{{ end }}
{{- $keys := toJson .annotations }}
{{- $_ := set $byKeys $keys (append (get $byKeys $keys | default list) $resource) }}
{{- end -}}
[request.resource.resource + '.' + request.resource.group].exists(resource,
  resource in {{ toJson $bySpec }} && {{ include "claimkeeper.routeSpecChanges" . }}
  {{- range $keys, $resources := $byKeys }}
  || resource in {{ toJson $resources }} && has(object.metadata.annotations)
    && {{ $keys }}.exists(key, key in object.metadata.annotations
      && (oldObject == null || {{ include "claimkeeper.annotationChanges" . }}))
  {{- end }})
{{- end }}

{{/* Whether the annotation `key` of `o` may be a catch-all: it is no short list of plain names. */}}
{{- define "claimkeeper.annotationIsOdd" -}}
[o.metadata.annotations[key]].exists(text, key.endsWith('-regex') || size(text) > 4096
  || [text.split(',')].exists(names, size(names) > 128 || names.exists(name, size(name) > 253
    || !name.trim().matches('^(([*][.])?([A-Za-z0-9_-]+[.]?)+)?$'))))
{{- end }}

{{/* Whether the spec of `o` may ask for every name. */}}
{{- define "claimkeeper.ingressIsOdd" -}}
(!has(o.spec.rules) || size(o.spec.rules) > {{ include "claimkeeper.longestCompared" . }}
|| o.spec.rules.map(r, has(r.http), size(r.http.paths)).sum() > 8192
|| has(o.spec.tls) && (size(o.spec.tls) > 512 || o.spec.tls.map(t, has(t.hosts), size(t.hosts)).sum() > 1024)
|| o.spec.rules.exists(r, !has(r.host)
  || has(r.http) && r.http.paths.exists(p, has(p.path) && p.path.contains('`'))))
{{- end }}

{{/*
Neither Ingress is odd. A host that moves from TLS to a rule is new, since it may bring a www twin.
Kubernetes 1.30 can flatten a list only by joining and splitting it.
*/}}
{{- define "claimkeeper.ingressGainsAHost" -}}
[dyn(oldObject.spec.rules.map(r, r.host))].exists(before,
  object.spec.rules.exists(r, !(r.host in before))
  || has(object.spec.tls) && object.spec.?tls != oldObject.spec.?tls
    && [dyn(oldObject.spec.?tls.orValue([]).map(t, has(t.hosts), t.hosts.join(',')).join(',').split(','))].exists(listed,
      object.spec.tls.exists(t, has(t.hosts) && t.hosts.exists(host,
        !host.startsWith('*') && !(host in before) && !(host in listed)))))
{{- end }}

{{/*
An Ingress that asks for no name or for every name is reviewed at each change of its spec, and of an
annotation that is read. A key is read in any case, and U+212A is the one letter outside ASCII whose
lower case is in it. One that ends in a dot is the start of a key.
*/}}
{{- define "claimkeeper.ingressWidens" -}}
{{- $kinds := include "claimkeeper.routeKinds" . | fromJson }}
{{- $keys := (first $kinds.ingress).annotations }}
{{- $isRead := printf `key in %s || key.lowerAscii().replace('\u212a', 'k') == 'traefik.ingress.kubernetes.io/router.pathmatcher'` (toJson $keys) }}
{{- range $keys }}
{{- if hasSuffix "." . }}{{ $isRead = printf "%s || key.startsWith('%s')" $isRead . }}{{ end }}
{{- end -}}
oldObject == null
|| {{ include "claimkeeper.markedRouteChanges" . }}
|| [{{ include "claimkeeper.newGeneration" . }} && object.spec != oldObject.spec].exists(respecified,
  (respecified || object.metadata.?annotations != oldObject.metadata.?annotations) && (
    {{- if (first $kinds.ingress).anySpecChange }} respecified || {{ end }}
    [object, oldObject].exists(o, size(o.metadata.?annotations.orValue({})) > 512)
    || [[object, oldObject].map(o, o.metadata.?annotations.orValue({}).filter(key, {{ $isRead }}))].exists(read,
      size(read[0]) > 16 || size(read[1]) > 16
      || read[0].exists(key, {{ include "claimkeeper.annotationChanges" . }})
      || (respecified || size(read[0]) != size(read[1]))
        && ([object, oldObject].exists(o, {{ include "claimkeeper.ingressIsOdd" . }})
          || [oldObject].exists(o, read[1].exists(key, {{ include "claimkeeper.annotationIsOdd" . }}))
          || respecified && {{ include "claimkeeper.ingressGainsAHost" . }}))
    {{- with .Values.routes.exemptIngressClasses }}
    || [object, oldObject].exists(o, o.spec.?ingressClassName.orValue('') in {{ toJson . }})
      && (respecified || [
        'kubernetes.io/ingress.class', 'projectcontour.io/ingress.class',
        'external-dns.alpha.kubernetes.io/target', 'external-dns.kubernetes.io/target'
      ].exists(key, {{ include "claimkeeper.annotationChanges" . }}))
    {{- end }}))
{{- end }}

{{/* Whether the spec of `o` may ask for every name. Each size is twice what Gateway API allows, or more. */}}
{{- define "claimkeeper.routeIsOdd" -}}
(!has(o.spec.hostnames) || size(o.spec.hostnames) == 0 || size(o.spec.hostnames) > {{ include "claimkeeper.longestCompared" . }}
|| has(o.spec.rules) && (size(o.spec.rules) > 256
  || o.spec.rules.map(r, has(r.matches), size(r.matches)).sum() > 256
  || o.spec.rules.exists(r, has(r.matches) && r.matches.exists(m,
    has(m.headers) && size(m.headers) > 32 || has(m.queryParams) && size(m.queryParams) > 32))
  || o.spec.rules.exists(r, has(r.matches) && r.matches.exists(m,
    has(m.path) && has(m.path.value) && m.path.value.contains('`')
    || has(m.method) && type(m.method) == map && m.method.exists(part, m.method[part].contains('`'))
    || has(m.headers) && m.headers.exists(h, h.value.contains('`'))
    || has(m.queryParams) && m.queryParams.exists(q, q.value.contains('`'))))))
{{- end }}

{{/*
A redirect to HTTPS has no hostnames, so it is reviewed as a catch-all is. A mesh route's spec asks
for nothing whatever else it says, so it may change while claimkeeper is down.
*/}}
{{- define "claimkeeper.routeWidens" -}}
{{- $kinds := (include "claimkeeper.routeKinds" . | fromJson).route }}
{{- $keys := list }}
{{- range $kinds }}{{ $keys = concat $keys .annotations | uniq }}{{ end -}}
{{ include "claimkeeper.markedRouteChanges" . }}
|| {{ include "claimkeeper.routeChanges" $kinds }}
|| !{{ include "claimkeeper.isMeshRoute" "object" }}
&& (oldObject == null
  || [{{ toJson $keys }}.filter(key, oldObject.metadata.?annotations[?key].hasValue())].exists(read,
    (object.spec != oldObject.spec || read.exists(key, {{ include "claimkeeper.annotationChanges" . }}))
    && ({{ include "claimkeeper.isMeshRoute" "oldObject" }} || size(read) > 5
      || [object, oldObject].exists(o, {{ include "claimkeeper.routeIsOdd" . }})
      || [oldObject].exists(o, read.exists(key, {{ include "claimkeeper.annotationIsOdd" . }}))
      || [dyn(oldObject.spec.hostnames)].exists(before, object.spec.hostnames.exists(name, !(name in before))))))
{{- end }}

{{- define "claimkeeper.otherRouteChanges" -}}
{{ include "claimkeeper.markedRouteChanges" . }}
|| {{ include "claimkeeper.routeChanges" (include "claimkeeper.routeKinds" . | fromJson).other }}
{{- end }}
