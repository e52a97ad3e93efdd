# A route and its claim, for the route rule. The Service and its pods are left out.
---
apiVersion: v1
kind: Namespace
metadata:
  name: initech-website
---
# Keeps the name for this namespace while no route has it, as during a rename.
apiVersion: claimkeeper.takoform.com/v1beta1
kind: HostnameClaim
metadata:
  name: website
  namespace: initech-website
spec:
  hostnames: [www.initech.example.com]
  contact: "#initech-web"
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: website
  namespace: initech-website
  annotations:
    # After a rename, Argo CD deletes this only once the new Ingress is healthy.
    argocd.argoproj.io/sync-options: PruneLast=true
spec:
  rules:
    - host: www.initech.example.com
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: web
                port:
                  number: 80
