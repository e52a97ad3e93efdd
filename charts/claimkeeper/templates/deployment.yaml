{{- $name := include "claimkeeper.name" . }}
{{- $tls := .Values.tls }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "claimkeeper.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "claimkeeper.selector" . | nindent 6 }}
  strategy:
    rollingUpdate:
      {{- /* On the host's network a surge pod may find its ports taken on every node. */}}
      maxSurge: {{ ternary 0 1 .Values.hostNetwork }}
      maxUnavailable: {{ ternary 1 0 .Values.hostNetwork }}
  template:
    metadata:
      labels: {{- include "claimkeeper.selector" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "claimkeeper.pod" . | nindent 6 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds .Values.timeoutSeconds 5 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "claimkeeper.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: claimkeeper
          {{- include "claimkeeper.container" . | nindent 10 }}
          args: {{- include "claimkeeper.settings" . | nindent 12 }}
          ports:
            - name: webhook
              containerPort: {{ .Values.ports.webhook }}
            - name: metrics
              containerPort: {{ .Values.ports.metrics }}
          {{- /* Only readiness waits for the API server: a restart would not bring that back. */}}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 3
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if ne $tls.mode "builtin" }}
            - {name: tls, mountPath: /etc/claimkeeper/tls, readOnly: true}
            {{- end }}
            {{- if $tls.clientAuth.caConfigMap }}
            - {name: client-ca, mountPath: /etc/claimkeeper/client-ca, readOnly: true}
            {{- end }}
      volumes:
        {{- /* A serving key passes through /tmp on its way into OpenSSL, so keep it off disk. */}}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 4Mi}
        {{- if ne $tls.mode "builtin" }}
        - name: tls
          secret:
            secretName: {{ eq $tls.mode "secret" | ternary $tls.secret.name (printf "%s-tls" $name) | quote }}
        {{- end }}
        {{- with $tls.clientAuth.caConfigMap }}
        - name: client-ca
          configMap:
            name: {{ . | quote }}
        {{- end }}
