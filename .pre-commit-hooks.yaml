# A conflict has two sides and a commit may change only one, so the hooks read every manifest.
# A chart's helpers, a packed chart and a generator's settings can change a route too.
- id: claimkeeper-check
  name: claimkeeper check
  description: Finds conflicts of routes, hostnames and queues in manifests and charts.
  entry: claimkeeper check
  args: [.]
  language: python
  pass_filenames: false
  files: (?i)(\.(ya?ml|json|tpl|tgz|env)|Kustomization)$
- id: claimkeeper-fix
  name: claimkeeper check --fix
  description: Rewrites hostnames in canonical form, and then finds the same conflicts.
  entry: claimkeeper check --fix
  args: [.]
  language: python
  pass_filenames: false
  files: (?i)(\.(ya?ml|json|tpl|tgz|env)|Kustomization)$
