{{- if eq .Values.tls.mode "certManager" }}
{{- $name := include "claimkeeper.name" . }}
{{- $issuer := .Values.tls.certManager.issuerRef }}
{{- if not $issuer }}
{{- /*
A self-signed serving certificate would change caBundle at each renewal. A CA whose key stays the
same verifies the old certificate and the new alike.
*/}}
{{- $issuer = dict "name" $name "kind" "Issuer" "group" "cert-manager.io" }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}-self-signed
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "claimkeeper.labels" . | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}-issuer
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "claimkeeper.labels" . | nindent 4 }}
spec:
  isCA: true
  commonName: {{ $name }} CA
  secretName: {{ $name }}-issuer
  duration: 43800h0m0s
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-self-signed, kind: Issuer, group: cert-manager.io}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "claimkeeper.labels" . | nindent 4 }}
spec:
  ca:
    secretName: {{ $name }}-issuer
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "claimkeeper.labels" . | nindent 4 }}
spec:
  secretName: {{ $name }}-tls
  {{- $dnsName := printf "%s.%s.svc" $name .Release.Namespace }}
  dnsNames: [{{ $dnsName }}]
  {{- /* Vault's and Venafi's issuers need a common name, and X.509 allows it 64 bytes. */}}
  {{- with .Values.tls.certManager.commonName | default (le (len $dnsName) 64 | ternary $dnsName "") }}
  commonName: {{ quote . }}
  {{- end }}
  {{- with .Values.tls.certManager.durationSeconds }}
  {{- /* As cert-manager writes it, so that a GitOps tool sees no difference. */}}
  duration: {{ duration (int64 .) }}
  {{- end }}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{- toYaml $issuer | nindent 4 }}
{{- end }}
