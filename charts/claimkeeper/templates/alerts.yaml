{{- if .Values.monitoring.alerts }}
{{- $name := include "claimkeeper.name" . }}
{{- /* Where every rule only warns, a failure of claimkeeper's stops no write but a claim's. */}}
{{- $urgent := has "enforce" (list (include "claimkeeper.takoformMode" .) .Values.routes.mode) | ternary "critical" "warning" }}
{{- $tls := .Values.tls }}
{{- $expiry := 604800 }}
{{- with get (dict "builtin" $tls.builtin.leafLifetimeSeconds "certManager" $tls.certManager.durationSeconds) $tls.mode }}
{{- /* Renewal is due with a third of the life left, so at a sixth it is well overdue. */}}
{{- $expiry = min $expiry (div . 6) }}
{{- end }}
{{- $expiry = .Values.monitoring.certificateExpirySeconds | default $expiry | int64 }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "claimkeeper.monitoringLabels" . | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml"
    | replace "$OURS" (printf `job="%s", namespace="%s"` $name .Release.Namespace)
    | replace "$NAMESPACE" .Release.Namespace
    | replace "$URGENT" $urgent
    | replace "$REPLICAS" (toString (int .Values.replicas))
    | replace "$EXPIRY_SECONDS" (toString $expiry)
    | fromYaml | toYaml | nindent 2 }}
{{- end }}
