image:
  # No image is published: build the Dockerfile, push it, and name it here.
  repository: claimkeeper
  # Defaults to the chart's appVersion.
  tag: ""
  # Such as sha256:..., which then wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets for a private registry.
  pullSecrets: []

# Any one replica can answer every review. Two keep writes going through a failure.
replicas: 2

takoform:
  # The rules for WorkerCustomDomains and QueueConsumers. False leaves out the four CRDs and their
  # webhooks, for a cluster that wants only the route rule.
  enabled: true
# For those rules. enforce refuses a write that breaks one, and fails closed. warn admits it with a
# warning, and fails open.
mode: enforce
# Refuse a write that adds a reference to a worker or queue that does not exist.
strictReferences: false

# A hostname belongs to one namespace. A route is judged by every request that it could receive:
# wildcards, catch-alls and host annotations count. Covers Ingress, Gateway API, the kinds of
# Traefik, Contour, Istio, OpenShift, F5 and Knative, and external-dns's names, on Services too.
routes:
  # warn admits a route that breaks the rule, with a warning, and admits every route while
  # claimkeeper is down. enforce refuses it, and fails closed. Both enforce hostname claims and the
  # limits. disabled judges nothing, and leaves out the CRDs of claims.
  mode: warn
  # Their routes are never refused, and hold only the exact names that they serve. The release's
  # own namespace always is exempt.
  exemptNamespaces: [kube-system]
  # An Ingress whose ingressClassName is one of these asks for no hostname, but for those of DNS
  # annotations. List a class only if each Ingress gets a proxy of its own, as with tailscale.
  exemptIngressClasses: []
  # Hostnames that these namespaces may all use and no other may, such as
  #   - {hostname: www.example.com, namespaces: [shop, blog]}
  reserved: []
  # Admit routes that can match any host.
  allowCatchAll: false
  # More kinds to judge, or more to read in a built-in kind, such as
  #   - {group: apisix.apache.org, version: v2, kind: ApisixRoute, plural: apisixroutes,
  #      fields: ["spec.http[].match.hosts[]"]}
  #   - {group: "", version: v1, kind: Service, plural: services,
  #      annotations: [dns.example.com/hostname]}
  extraKinds: []
  # Bounds a replica's memory. A name counts once for each route or claim that has it, and a claim's
  # shares and loans count too: see docs/guarantees.md#limits.
  maxHostnamesPerNamespace: 250000

# The Namespace label that names the tenant. Capsule's is capsule.clastix.io/tenant.
tenantLabel: edge.forms.takoform.com/tenant
# Make the whole cluster one tenant, so that namespaces need no label.
singleTenant: false

crds:
  # Turn off where something else installs the CRDs. Uninstalling never removes them.
  install: true

tls:
  # builtin, certManager or secret. In each, the replicas keep the webhooks' caBundle.
  mode: builtin
  builtin:
    # A CA or a serving certificate is renewed when a third of its life is left.
    caLifetimeSeconds: 31536000
    leafLifetimeSeconds: 604800
  certManager:
    # An issuer that fills in ca.crt, as {name, kind, group}. Empty: the chart makes its own CA.
    issuerRef: {}
    # At most 64 bytes. Empty: <service>.<namespace>.svc, if that fits.
    commonName: ""
    # The life to ask for, at least 3600. 0: cert-manager's default of 90 days.
    durationSeconds: 0
  secret:
    # A kubernetes.io/tls Secret for <service>.<namespace>.svc.
    name: ""
    # The PEM of the CAs that sign it, at most 64 KiB.
    caBundle: ""
  clientAuth:
    # A ConfigMap whose ca.crt signs the API server's client certificate. Empty: no check.
    caConfigMap: ""
    # If not empty, the certificate's common name must be one of these.
    names: []

# A Pod that calls the webhook port gets 403, unless it is on the host network, in the release's
# namespace or in one of these. Name the one in which a tunnel to the control plane runs, such as
# konnectivity-agent. With tls.clientAuth, the certificate decides instead.
trustedCallerNamespaces: [kube-system]

# How long the API server waits for a decision, up to 30.
timeoutSeconds: 10
# How long a stopping replica serves on, while the Service drops it.
shutdownDelaySeconds: 5
# debug, info, warning or error. Refusals are logged at info.
logLevel: info

service:
  port: 443
ports:
  # The control plane must be able to reach this one on the pods.
  webhook: 9443
  # Also serves the probes.
  metrics: 8080
# For clusters whose API server cannot reach the pod network. The ports above must be free on the
# nodes, and the namespace needs the privileged Pod Security profile.
hostNetwork: false

# Enough for 100,000 held names. There is no CPU limit, since throttling would delay every write.
resources:
  requests:
    cpu: 100m
    memory: 256Mi
  limits:
    memory: 512Mi

priorityClassName: ""
nodeSelector: {}
tolerations: []
podAnnotations: {}

# Gives claimkeeper's API calls a priority level of their own. Otherwise they can queue behind
# the very writes that are waiting for claimkeeper.
flowControl:
  enabled: true

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may reach each port. Empty: anyone.
  webhookFrom: []
  metricsFrom: []

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Alert when a certificate has less than this left. 0: 7 days, or a sixth of the life that the
  # tls values give it if that is less.
  certificateExpirySeconds: 0
  # Added to the ServiceMonitor, the alerts and the dashboard, for the operator's selectors.
  labels: {}
