{{/*
Fit to name a Service, which a release's name need not be: it starts with a letter and has no dot.
Short enough for the longest suffix, "-conformance", to fit in 63 characters.
*/}}
{{- define "claimkeeper.name" -}}
{{- $name := contains "claimkeeper" .Release.Name | ternary .Release.Name (printf "%s-claimkeeper" .Release.Name) -}}
{{- if regexMatch "^[0-9]" $name }}{{ $name = printf "claimkeeper-%s" .Release.Name }}{{ end -}}
{{- $name | replace "." "-" | trunc 50 | trimAll "-" -}}
{{- end }}

{{- define "claimkeeper.selector" -}}
app.kubernetes.io/name: claimkeeper
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: webhook
{{- end }}

{{- define "claimkeeper.labels" -}}
app.kubernetes.io/name: claimkeeper
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Merged, so that a key which the user repeats appears once. */}}
{{- define "claimkeeper.monitoringLabels" -}}
{{- merge (dict) (.Values.monitoring.labels | default dict) (include "claimkeeper.labels" . | fromYaml) | toYaml -}}
{{- end }}

{{- define "claimkeeper.image" -}}
{{- with .Values.image -}}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ .tag | default $.Chart.AppVersion }}{{ end -}}
{{- end -}}
{{- end }}

{{/* What every pod of the chart shares: the restricted Pod Security profile, and placement. */}}
{{- define "claimkeeper.pod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "claimkeeper.container" -}}
image: {{ include "claimkeeper.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  {{- /* The user is left to the image or the platform. One that the image does not know gets group 0. */}}
  runAsGroup: 65532
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{- define "claimkeeper.tenancyArgs" -}}
- --tenant-label={{ .Values.tenantLabel }}
{{- if .Values.singleTenant }}
- --single-tenant
{{- end }}
{{- end }}
