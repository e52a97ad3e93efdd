{{/*
The webhooks' match conditions, in CEL. The API server calls claimkeeper only where one is true, so
every other write, such as removing a finalizer, works while claimkeeper is down.
*/}}

{{- define "claimkeeper.specChanges" -}}
oldObject == null || !has(object.spec) || object.spec != oldObject.spec
{{- end }}

{{/* Takes "object" or "oldObject", and the tenant label. */}}
{{- define "claimkeeper.tenantOf" -}}
{{- printf `(has(%[1]s.metadata.labels) && '%[2]s' in %[1]s.metadata.labels ? %[1]s.metadata.labels['%[2]s'] : '')` (first .) (last .) -}}
{{- end }}

{{- define "claimkeeper.tenantChanges" -}}
{{ include "claimkeeper.tenantOf" (list "object" .Values.tenantLabel) }}
!= {{ include "claimkeeper.tenantOf" (list "oldObject" .Values.tenantLabel) }}
{{- end }}

{{- define "claimkeeper.hasTenant" -}}
{{ include "claimkeeper.tenantOf" (list "object" .Values.tenantLabel) }} != ''
{{- end }}

{{/*
Mutation spells the hostname and copies the tenant label. A replica mends a stored domain by
patching it, so its own writes always match. With one tenant there is no label to copy, and a
canonical hostname needs no call. The schema has not been checked yet, so any type can arrive.
*/}}
{{- define "claimkeeper.needsMutation" -}}
{{- $label := "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?" -}}
({{ include "claimkeeper.specChanges" . }}
|| request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "claimkeeper.name" . }}'
{{- if .Values.singleTenant }})
&& has(object.spec) && type(object.spec) == map && has(object.spec.hostname)
&& !(type(object.spec.hostname) == string && size(object.spec.hostname) <= 253
  && object.spec.hostname.matches('^{{ $label }}([.]{{ $label }})+$'))
{{- else }}
|| {{ include "claimkeeper.tenantChanges" . }})
{{- end }}
{{- end }}
