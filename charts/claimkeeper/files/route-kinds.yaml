# Generated from src/claimkeeper/rules/routes/kinds by `make generate`. Do not edit.
revision: 2
kinds:
- group: networking.k8s.io
  version: v1
  kind: Ingress
  plural: ingresses
  annotations:
  - nginx.ingress.kubernetes.io/server-alias
  - nginx.ingress.kubernetes.io/from-to-www-redirect
  - traefik.ingress.kubernetes.io/router.pathmatcher
  webhook: ingress
- group: gateway.networking.k8s.io
  version: '*'
  kind: HTTPRoute
  plural: httproutes
  annotations: []
  webhook: route
- group: gateway.networking.k8s.io
  version: '*'
  kind: GRPCRoute
  plural: grpcroutes
  annotations: []
  webhook: route
- group: gateway.networking.k8s.io
  version: '*'
  kind: TLSRoute
  plural: tlsroutes
  annotations: []
  webhook: route
- group: gateway.networking.k8s.io
  version: '*'
  kind: ListenerSet
  plural: listenersets
  annotations: []
  webhook: other
- group: gateway.networking.x-k8s.io
  version: '*'
  kind: XListenerSet
  plural: xlistenersets
  annotations: []
  webhook: other
- group: traefik.io
  version: '*'
  kind: IngressRoute
  plural: ingressroutes
  annotations: []
  webhook: other
- group: traefik.io
  version: '*'
  kind: IngressRouteTCP
  plural: ingressroutetcps
  annotations: []
  webhook: other
- group: traefik.containo.us
  version: '*'
  kind: IngressRoute
  plural: ingressroutes
  annotations: []
  webhook: other
- group: traefik.containo.us
  version: '*'
  kind: IngressRouteTCP
  plural: ingressroutetcps
  annotations: []
  webhook: other
- group: projectcontour.io
  version: '*'
  kind: HTTPProxy
  plural: httpproxies
  annotations: []
  webhook: other
- group: networking.istio.io
  version: '*'
  kind: VirtualService
  plural: virtualservices
  annotations: []
  webhook: other
