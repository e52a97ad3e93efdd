{{- /*
The mode is in a webhook's path, so it changes for all replicas at once, even during a rollout.
Enforcing webhooks fail closed, and warning ones fail open.

A webhook that is turned off is here too, with no rule, so that nothing calls it. It thus has its
caBundle already when an upgrade turns it on.
*/}}
{{- $name := include "claimkeeper.name" . }}
{{- $carried := include "claimkeeper.carried" . | fromJson }}
{{- range $kind, $webhooks := include "claimkeeper.webhooks" . | fromYaml }}
{{- range $webhooks }}
{{- if ne .mode "disabled" }}
{{- $text := include (printf "claimkeeper.%s" (last .when)) $ }}
{{- $_ := set . "expression" (regexReplaceAll `\s+` $text " ") }}
{{- if .neverWarns }}{{ $_ := set . "mode" "enforce" }}{{ end }}
{{- end }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- include "claimkeeper.labels" $ | nindent 4 }}
  annotations:
    {{- /* Without this, AKS adds a namespace selector to every webhook. */}}
    admissions.enforcer/disabled: "true"
    {{- /* From these the replicas can tell that a match condition has been edited. */}}
    {{- range $webhooks }}
    {{- if .expression }}
    condition.claimkeeper.takoform.com/{{ .id }}: {{ sha256sum .expression | quote }}
    {{- end }}
    {{- end }}
    {{- if eq $kind "Validating" }}
    {{- /* From these a replica can tell that its own settings have been replaced. */}}
    {{- $takoform := printf "%s %t %t" $.Values.tenantLabel $.Values.singleTenant ($.Values.strictReferences | default false) | sha256sum | trunc 12 }}
    {{- $routes := printf "%s-%d" (include "claimkeeper.fingerprint" $) (int64 $.Values.routes.maxHostnamesPerNamespace) }}
    settings.claimkeeper.takoform.com/takoform: {{ $.Values.takoform.enabled | ternary $takoform "disabled" | quote }}
    settings.claimkeeper.takoform.com/routes: {{ ne $.Values.routes.mode "disabled" | ternary $routes "disabled" | quote }}
    tls.claimkeeper.takoform.com/carried: {{ keys $carried | sortAlpha | join "," | quote }}
    {{- with $.Values.tls.secret.caBundle }}
    {{- /* The replicas add these CAs to caBundle. */}}
    tls.claimkeeper.takoform.com/ca-bundle: {{ quote . }}
    {{- end }}
    {{- end }}
webhooks:
  {{- range $webhooks }}
  - name: {{ .id }}.claimkeeper.takoform.com
    admissionReviewVersions: [v1]
    failurePolicy: {{ if or .bestEffort (ne .mode "enforce") }}Ignore{{ else }}Fail{{ end }}
    matchPolicy: Equivalent
    timeoutSeconds: {{ if .bestEffort }}{{ min 3 $.Values.timeoutSeconds }}{{ else }}{{ $.Values.timeoutSeconds }}{{ end }}
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ $.Release.Namespace | quote }}
        port: {{ $.Values.service.port }}
        path: {{ if eq .mode "warn" }}/warn{{ end }}/{{ .handler | default .id }}{{ if ne .mode "disabled" }}{{ .suffix }}{{ end }}
      {{- with get $carried .id }}
      caBundle: {{ . }}
      {{- end }}
    {{- if eq $kind "Mutating" }}
    sideEffects: None
    reinvocationPolicy: IfNeeded
    {{- else }}
    sideEffects: NoneOnDryRun
    {{- end }}
    {{- if ne .mode "disabled" }}
    rules: {{- toYaml .rules | nindent 6 }}
    {{- with .exempt }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ toJson . }}}
    {{- end }}
    matchConditions:
      - name: {{ first .when }}
        expression: {{ quote .expression }}
    {{- end }}
  {{- end }}
{{- end }}
