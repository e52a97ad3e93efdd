{{- /* Values that depend on each other. A schema can neither compare two nor give a remedy. */}}
{{- $tls := .Values.tls }}
{{- $ports := .Values.ports }}
{{- $routes := .Values.routes }}

{{- /* `helm template` and `helm lint` also count as installs, and `lookup` finds nothing for them. */}}
{{- if and .Release.IsInstall (eq .Release.Namespace "default") }}
{{- if lookup "v1" "Namespace" "" "default" }}
{{- fail "claimkeeper needs a namespace of its own, not `default`: the routes in its namespace are never judged, and whoever can write Leases or Secrets there can defeat the rules; add `-n claimkeeper --create-namespace`" }}
{{- end }}
{{- end }}

{{- /* Another release's image becomes ready, and then may judge no route. */}}
{{- with lookup "apps/v1" "Deployment" .Release.Namespace (include "claimkeeper.name" .) }}
{{- $running := dig "metadata" "labels" "app.kubernetes.io/version" $.Chart.AppVersion . }}
{{- $image := include "claimkeeper.image" $ }}
{{- $mayChange := and (eq $.Values.image.pullPolicy "Always") (not $.Values.image.digest) (ne (toString $.Values.image.tag) $running) }}
{{- if and (ne $running $.Chart.AppVersion) (eq (first .spec.template.spec.containers).image $image) (not $mayChange) }}
{{- fail (printf "the values still name the image of %s, %s, which cannot serve this chart's webhooks; set image.tag or image.digest to that of %s" $running $image $.Chart.AppVersion) }}
{{- end }}
{{- end }}

{{- if not .Values.takoform.enabled }}
{{- if eq $routes.mode "disabled" }}
{{- fail "takoform.enabled=false with routes.mode=disabled leaves no rule turned on; set routes.mode to warn or enforce" }}
{{- end }}
{{- if and (eq .Values.mode "warn") (eq $routes.mode "enforce") }}
{{- fail "mode=warn has no effect with takoform.enabled=false, and routes would be refused; set routes.mode=warn, or mode=enforce" }}
{{- end }}
{{- if .Values.strictReferences }}
{{- fail "strictReferences has no effect with takoform.enabled=false; turn it off, or set takoform.enabled=true" }}
{{- end }}
{{- end }}

{{- $seen := dict }}
{{- $label := "[a-z0-9]([a-z0-9-]*[a-z0-9])?" }}
{{- range $routes.reserved }}
{{- if or (gt (len .hostname) 253) (not (regexMatch (printf `^(\*\.)?%[1]s(\.%[1]s)*$` $label) .hostname)) }}
{{- fail (printf "routes.reserved has the invalid hostname %q; write it as a route does: in lower-case ASCII, without a root dot, and in at most 253 characters" .hostname) }}
{{- end }}
{{- if hasKey $seen .hostname }}
{{- fail (printf "routes.reserved has %q twice; name all its namespaces in one entry" .hostname) }}
{{- end }}
{{- $_ := set $seen .hostname true }}
{{- end }}

{{- /*
--reuse-values carries 0.3.0's default of false into every later release. Setting it to null does
not remove it where the user once set it, so the steps overwrite it.
*/}}
{{- if and (eq $routes.mode "enforce") (eq (toString $routes.strict) "false") }}
{{- $upgrade := printf "helm upgrade %s charts/claimkeeper -n %s --reuse-values --set routes.strict=true" .Release.Name .Release.Namespace }}
{{- fail (join "\n" (list
  "routes.mode=enforce with routes.strict=false, which was 0.3.0's default, asks for a rule that no longer exists."
  "The one route rule also refuses a wildcard over another namespace's hostname and a route with no host, so it could refuse writes that pass today."
  "Nothing has been changed, and no step changes a stored route. Give helm the same chart and image as just now."
  "1. Audit, with this release's command:"
  "     claimkeeper check --cluster --routes"
  "2. Warn, which refuses no route, while you mend the findings or add claims:"
  (printf "     %s --set routes.mode=warn" $upgrade)
  "3. Enforce:"
  (printf "     %s --set routes.mode=enforce" $upgrade)
  "If you keep your values in a file, delete routes.strict there and change routes.mode in the same steps.")) }}
{{- end }}

{{- if eq $tls.mode "secret" }}
{{- if not $tls.secret.name }}
{{- fail "tls.mode=secret needs tls.secret.name; set it to a kubernetes.io/tls Secret in the release's namespace" }}
{{- end }}
{{- $bundle := $tls.secret.caBundle | default "" }}
{{- if not (contains "-----BEGIN CERTIFICATE-----" $bundle) }}
{{- fail "tls.mode=secret needs tls.secret.caBundle as PEM, not base64 or a path; pass --set-file tls.secret.caBundle=ca.crt" }}
{{- end }}
{{- if gt (len $bundle) 65536 }}
{{- fail "tls.secret.caBundle is over 64 KiB; pass only the CAs that sign the webhook's certificate" }}
{{- end }}
{{- if contains "PRIVATE KEY-----" $bundle }}
{{- fail "tls.secret.caBundle holds a private key, which the webhook configurations would publish; pass only the certificates" }}
{{- end }}
{{- else if or $tls.secret.name $tls.secret.caBundle }}
{{- fail (printf "tls.secret has no effect with tls.mode=%s; set tls.mode=secret, or empty tls.secret.name and tls.secret.caBundle" $tls.mode) }}
{{- end }}

{{- range $key, $value := $tls.certManager }}
{{- if and $value (ne $tls.mode "certManager") }}
{{- fail (printf "tls.certManager.%s has no effect with tls.mode=%s; set tls.mode=certManager, or remove it" $key $tls.mode) }}
{{- end }}
{{- end }}

{{- if gt (len ($tls.certManager.commonName | default "")) 64 }}
{{- fail "tls.certManager.commonName is longer than the 64 bytes that a certificate allows; shorten it" }}
{{- end }}

{{- if and $tls.certManager.durationSeconds (lt (int64 $tls.certManager.durationSeconds) 3600) }}
{{- fail "tls.certManager.durationSeconds is under the hour that cert-manager requires; set at least 3600, or 0 for its default" }}
{{- end }}

{{- if and (eq $tls.mode "builtin") (gt (int64 $tls.builtin.leafLifetimeSeconds) (int64 $tls.builtin.caLifetimeSeconds)) }}
{{- fail "tls.builtin.leafLifetimeSeconds exceeds tls.builtin.caLifetimeSeconds; shorten the first or lengthen the second" }}
{{- end }}

{{- if and $tls.clientAuth.names (not $tls.clientAuth.caConfigMap) }}
{{- fail "tls.clientAuth.names needs tls.clientAuth.caConfigMap; set it to a ConfigMap whose ca.crt signs the API server's client certificate" }}
{{- end }}

{{- if has (int $ports.metrics) (list (int $ports.webhook) (int .Values.service.port)) }}
{{- fail "ports.metrics is the same as ports.webhook or service.port; give it a port of its own" }}
{{- end }}

{{- if and .Values.hostNetwork (lt (min $ports.webhook $ports.metrics) 1024) }}
{{- fail "with hostNetwork, a pod that is not root cannot listen below port 1024; raise ports.webhook and ports.metrics" }}
{{- end }}

{{- if and .Values.hostNetwork (has 10250 (list (int $ports.webhook) (int $ports.metrics))) }}
{{- fail "with hostNetwork, port 10250 is the kubelet's; choose another for ports.webhook and ports.metrics" }}
{{- end }}
