# Generated from src/claimkeeper/rules/routes/kinds by `make generate`. Do not edit.
revision: 2
kinds:
- group: networking.k8s.io
  version: v1
  kind: Ingress
  plural: ingresses
  annotations:
  - nginx.ingress.kubernetes.io/server-alias
  - konghq.com/host-aliases
  - appgw.ingress.kubernetes.io/hostname-extension
  - haproxy-ingress.github.io/server-alias
  - haproxy-ingress.github.io/redirect-from
  - ingress.kubernetes.io/server-alias
  - ingress.kubernetes.io/redirect-from
  - haproxy-ingress.github.io/server-alias-regex
  - haproxy-ingress.github.io/redirect-from-regex
  - ingress.kubernetes.io/server-alias-regex
  - ingress.kubernetes.io/redirect-from-regex
  - nginx.ingress.kubernetes.io/from-to-www-redirect
  - traefik.ingress.kubernetes.io/router.pathmatcher
  - alb.ingress.kubernetes.io/conditions.
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: ingress
- group: gateway.networking.k8s.io
  version: '*'
  kind: HTTPRoute
  plural: httproutes
  annotations:
  - konghq.com/host-aliases
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: route
- group: gateway.networking.k8s.io
  version: '*'
  kind: GRPCRoute
  plural: grpcroutes
  annotations:
  - konghq.com/host-aliases
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: route
- group: gateway.networking.k8s.io
  version: '*'
  kind: TLSRoute
  plural: tlsroutes
  annotations:
  - konghq.com/host-aliases
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: route
- group: gateway.networking.k8s.io
  version: '*'
  kind: ListenerSet
  plural: listenersets
  annotations:
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: other
- group: gateway.networking.x-k8s.io
  version: '*'
  kind: XListenerSet
  plural: xlistenersets
  annotations:
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: other
- group: traefik.io
  version: '*'
  kind: IngressRoute
  plural: ingressroutes
  annotations:
  - external-dns.alpha.kubernetes.io/target
  - external-dns.kubernetes.io/target
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: other
- group: traefik.io
  version: '*'
  kind: IngressRouteTCP
  plural: ingressroutetcps
  annotations:
  - external-dns.alpha.kubernetes.io/target
  - external-dns.kubernetes.io/target
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: other
- group: traefik.containo.us
  version: '*'
  kind: IngressRoute
  plural: ingressroutes
  annotations:
  - external-dns.alpha.kubernetes.io/target
  - external-dns.kubernetes.io/target
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: other
- group: traefik.containo.us
  version: '*'
  kind: IngressRouteTCP
  plural: ingressroutetcps
  annotations:
  - external-dns.alpha.kubernetes.io/target
  - external-dns.kubernetes.io/target
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: other
- group: projectcontour.io
  version: '*'
  kind: HTTPProxy
  plural: httpproxies
  annotations:
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: other
- group: networking.istio.io
  version: '*'
  kind: VirtualService
  plural: virtualservices
  annotations:
  - external-dns.alpha.kubernetes.io/target
  - external-dns.kubernetes.io/target
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: other
- group: route.openshift.io
  version: v1
  kind: Route
  plural: routes
  annotations:
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: other
- group: k8s.nginx.org
  version: '*'
  kind: VirtualServer
  plural: virtualservers
  annotations:
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: other
- group: k8s.nginx.org
  version: '*'
  kind: TransportServer
  plural: transportservers
  annotations:
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: other
- group: cis.f5.com
  version: '*'
  kind: VirtualServer
  plural: virtualservers
  annotations:
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: other
- group: cis.f5.com
  version: '*'
  kind: TransportServer
  plural: transportservers
  annotations:
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: other
- group: serving.knative.dev
  version: '*'
  kind: DomainMapping
  plural: domainmappings
  annotations:
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: other
- group: externaldns.k8s.io
  version: '*'
  kind: DNSEndpoint
  plural: dnsendpoints
  annotations:
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: other
- group: ''
  version: v1
  kind: Service
  plural: services
  annotations:
  - external-dns.alpha.kubernetes.io/hostname
  - external-dns.alpha.kubernetes.io/internal-hostname
  - external-dns.kubernetes.io/hostname
  - external-dns.kubernetes.io/internal-hostname
  webhook: other
