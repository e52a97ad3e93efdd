{{/*
The replicas write caBundle, and the chart as a rule does not. This gives the exceptions, as JSON:
by webhook, the stored caBundle that the chart repeats. Both arise in an upgrade from 0.3.0.

- 0.3.0 rendered the field in secret mode, and Helm removes a field that it no longer renders.
- 0.3.0 left out the webhooks that were off, so one that is enforced at once has no caBundle yet.

For the first reason an exception lasts, and an annotation lists them. Under `helm template` there
are none.
*/}}
{{- define "claimkeeper.carried" -}}
{{- $name := include "claimkeeper.name" . }}
{{- $carried := dict }}
{{- with lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" $name }}
{{- $notes := .metadata.annotations | default dict }}
{{- $listed := get $notes "tls.claimkeeper.takoform.com/carried" | splitList "," }}
{{- $isOld := not (hasKey $notes "tls.claimkeeper.takoform.com/carried") }}
{{- $wasRendered := and $isOld (not (hasKey $notes "cert-manager.io/inject-ca-from")) (not (lookup "v1" "Secret" $.Release.Namespace (printf "%s-ca" $name))) }}
{{- $mutating := lookup "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "" $name }}
{{- $stored := dict }}
{{- $any := "" }}
{{- range concat (.webhooks | default list) ($mutating.webhooks | default list) }}
{{- $_ := set $stored (splitList "." .name | first) .clientConfig.caBundle }}
{{- $any = $any | default .clientConfig.caBundle }}
{{- end }}
{{- range $webhooks := include "claimkeeper.webhooks" $ | fromYaml }}
{{- range $webhooks }}
{{- $isAdded := and $isOld (eq .mode "enforce") (not (hasKey $stored .id)) }}
{{- if or $wasRendered $isAdded (has .id $listed) }}
{{- $_ := set $carried .id (get $stored .id | default $any) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $carried -}}
{{- end }}
