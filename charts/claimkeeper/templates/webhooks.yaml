{{- /*
The mode is in a webhook's path, so it changes for all replicas at once, even during a rollout.
Enforcing webhooks fail closed, and warning ones fail open.
*/}}
{{- $name := include "claimkeeper.name" . }}
{{- range $kind, $webhooks := include "claimkeeper.webhooks" . | fromYaml }}
{{- range $webhooks }}
{{- $text := include (printf "claimkeeper.%s" (last .when)) $ }}
{{- $_ := set . "expression" (regexReplaceAll `\s+` $text " ") }}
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
    {{- if eq $.Values.tls.mode "certManager" }}
    cert-manager.io/inject-ca-from: {{ $.Release.Namespace }}/{{ $name }}
    {{- end }}
    {{- /* From these the replicas can tell that a match condition has been edited. */}}
    {{- range $webhooks }}
    condition.claimkeeper.takoform.com/{{ .id }}: {{ sha256sum .expression | quote }}
    {{- end }}
    {{- /* From these a stopping replica can tell that its own settings have been replaced. */}}
    {{- if and (eq $kind "Validating") $.Values.takoform.enabled }}
    {{- $settings := printf "%s %t %t" $.Values.tenantLabel $.Values.singleTenant ($.Values.strictReferences | default false) }}
    settings.claimkeeper.takoform.com/takoform: {{ sha256sum $settings | trunc 12 | quote }}
    {{- end }}
    {{- if and (eq $kind "Validating") (ne $.Values.routes.mode "disabled") }}
    settings.claimkeeper.takoform.com/routes: "{{ include "claimkeeper.fingerprint" $ }}-{{ int64 $.Values.routes.maxHostnamesPerNamespace }}"
    {{- end }}
webhooks:
  {{- range $webhooks }}
  - name: {{ .id }}.claimkeeper.takoform.com
    admissionReviewVersions: [v1]
    failurePolicy: {{ if or .bestEffort (eq .mode "warn") }}Ignore{{ else }}Fail{{ end }}
    matchPolicy: Equivalent
    timeoutSeconds: {{ if .bestEffort }}{{ min 3 $.Values.timeoutSeconds }}{{ else }}{{ $.Values.timeoutSeconds }}{{ end }}
    clientConfig:
      service:
        name: {{ $name }}
        namespace: {{ $.Release.Namespace | quote }}
        port: {{ $.Values.service.port }}
        path: {{ if eq .mode "warn" }}/warn{{ end }}/{{ .handler | default .id }}{{ .suffix }}
      {{- if eq $.Values.tls.mode "secret" }}
      caBundle: {{ b64enc $.Values.tls.secret.caBundle }}
      {{- end }}
    {{- if eq $kind "Mutating" }}
    sideEffects: None
    reinvocationPolicy: IfNeeded
    {{- else }}
    sideEffects: NoneOnDryRun
    {{- end }}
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
