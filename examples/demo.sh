#!/usr/bin/env bash
# Walks through the rules on the cluster in KUBECONFIG; `make demo` runs it in a sandbox.
# The commands and their output are real, and the script fails if a verdict is not the expected one.
set -euo pipefail
cd "$(dirname "$0")"

step() { printf '\n== %s\n' "$1"; }
fail() { printf '%s\n' "$@"; exit 1; }
show() { printf '$ %s\n' "$1"; eval "$1" 2>&1; }
refused() {
  local output
  if output=$(show "$1") || [[ $output != *invalid_argument:* ]]; then
    fail "$output" "That should have been refused."
  fi
  printf '%s\n' "$output"
}
# Starts the commands at once, and fails unless one creates its object and the rest are refused.
# Prints their output, the winner's first.
race() {
  local command output
  output=$({ for command; do eval "$command" 2>&1 & done; wait; } | LC_ALL=C sort -r)
  printf '%s\n' "$output"
  [[ $(grep -c ' created$' <<<"$output") -eq 1 ]] &&
    [[ $(grep -c invalid_argument: <<<"$output") -eq $(($# - 1)) ]]
}

routes() {
  local team writes=()
  step "Two teams ask for one hostname at the same moment, and only one gets it"
  for team in team-a team-b; do
    kubectl create namespace $team >/dev/null
    writes+=("kubectl create ingress web -n $team --rule=www.example.com/=web:80")
  done
  printf '$ %s &\n' "${writes[@]}"
  race "${writes[@]}" || fail "Exactly one should have won."

  step "The winner can use its hostname as often as it likes"
  winner=$(kubectl get ingresses -A -o 'jsonpath={.items[?(@.metadata.name=="web")].metadata.namespace}')
  show "kubectl create ingress web-api -n $winner --rule=www.example.com/api=api:80"
  show "claimkeeper who www.example.com"
}

claims() {
  local loser="team-a" loan consent
  [[ $winner == team-a ]] && loser="team-b"
  step "A wildcard would receive the same requests"
  refused "kubectl create ingress all -n $loser '--rule=*.example.com/=web:80'"

  step "With a claim, the holder says whom to ask"
  show "kubectl apply -n $winner -f claim.yaml"
  refused "kubectl create ingress blog -n $loser --rule=www.example.com/blog=blog:80"

  step "The holder lends one path. The borrower consents, and gets that path and no other"
  loan='{"spec": {"paths": [{"prefix": "/blog", "sharedWith": {"namespaces": ["'$loser'"]}}]}}'
  consent="--annotation claimkeeper.takoform.com/claims=$winner/www"
  show "kubectl patch hostnameclaim www -n $winner --type=merge -p '$loan'"
  show "kubectl create ingress blog -n $loser --rule=www.example.com/blog=blog:80 $consent"
  refused "kubectl create ingress login -n $loser --rule=www.example.com/login=blog:80 $consent"
}

domains() {
  local n writes=() output
  kubectl apply -f 1-tenants.yaml >/dev/null
  step "The hostname of a WorkerCustomDomain, a Takoform resource, is stored in one spelling"
  show "kubectl apply -f 2-domain.yaml"

  step "It has one holder in each tenant, which is a group of namespaces"
  refused "kubectl apply -f 3-duplicate.yaml"
  show "kubectl apply -f 4-other-tenant.yaml"
  kubectl wait --for=condition=Ready --timeout=2m workercustomdomains --all -A >/dev/null
  show "claimkeeper who shop.example.com"

  step "Eight applies race for sale.example.com"
  for n in {1..8}; do
    writes+=("sed s/shop-preview/sale-$n/\;s/shop.example/sale.example/ 3-duplicate.yaml | kubectl apply -f -")
  done
  output=$(race "${writes[@]}") || fail "$output" "Exactly one should have won."
  n=$(kubectl get workercustomdomains -n acme-staging -o name | wc -l)
  echo "$n stored, $(grep -c invalid_argument: <<<"$output") refused"
  [[ $n -eq 1 ]]
}

queues() {
  step "Failed messages may go from queue to queue, but never in a circle"
  show "kubectl apply -f 5-queues.yaml >/dev/null"
  refused "kubectl apply -f 6-cycle.yaml"
}

# In warn mode, the path begins with /warn.
paths=$(kubectl get validatingwebhookconfigurations -o 'jsonpath={..webhooks[?(@.rules)].clientConfig.service.path}')
if [[ " $paths" == *" /validate-ingress/"* ]]; then
  routes
  claims
else
  step "Ingress hostnames are left out: the chart was installed without routes.mode=enforce"
fi
domains
queues
