{{- /* Templated, because Helm never upgrades a chart's crds/ folder. */}}
{{- $wanted := dict "edge.forms.takoform.com" .Values.takoform.enabled "claimkeeper.takoform.com" (ne .Values.routes.mode "disabled") }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- if and $.Values.crds.install (get $wanted $crd.spec.group) }}
{{- $_ := set $crd.metadata "labels" (include "claimkeeper.labels" $ | fromYaml) }}
{{- /* Deleting a CRD deletes its objects, so neither Helm nor Argo CD may. */}}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false") }}
{{- if semverCompare "<1.31.0-0" $.Capabilities.KubeVersion.Version }}
{{- range $crd.spec.versions }}{{ $_ := unset . "selectableFields" }}{{ end }}
{{- end }}
---
{{ toYaml $crd }}
{{- end }}
{{- end }}
