apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: claimkeeper
  namespace: argocd
  # Deleting the Application then uninstalls claimkeeper. The CRDs and their objects stay.
  finalizers:
    - resources-finalizer.argocd.argoproj.io
spec:
  project: default
  source:
    # Your copy of this repository.
    repoURL: https://git.example.com/initech/claimkeeper.git
    targetRevision: main
    path: charts/claimkeeper
    helm:
      releaseName: claimkeeper
      valuesObject:
        image:
          repository: registry.example.com/claimkeeper
        routes:
          mode: warn
  destination:
    server: https://kubernetes.default.svc
    namespace: claimkeeper
  syncPolicy:
    automated:
      # An upgrade that turns a rule off has objects to remove.
      prune: true
      # This also undoes an emergency bypass, so turn it off before one.
      selfHeal: true
    # Never add Replace=true: it empties the CA and caBundle, which the replicas fill in.
    syncOptions:
      - CreateNamespace=true
      - ServerSideApply=true
    retry:
      limit: 5
      refresh: true
      backoff:
        duration: 5s
        factor: 2
        maxDuration: 1m
