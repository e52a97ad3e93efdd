#!/usr/bin/env bash
# A CNI plugin that joins a Pod to the node's bridge, with an address in 127.0.0.0/8. A Pod's devices
# go with its network namespace, so there is nothing to delete. No address is given twice.
set -euo pipefail
cat >/dev/null
[[ $CNI_COMMAND == ADD ]] || exit 0
in_pod() { nsenter "--net=$CNI_NETNS" "$@"; }

if [[ $CNI_IFNAME == lo ]]; then
  in_pod ip link set lo up
  echo '{"cniVersion": "0.3.1"}'
  exit
fi

exec 9</run/cni/last-address
flock 9
number=$(($(cat /run/cni/last-address) + 1))
echo "$number" >/run/cni/last-address
address=127.254.0.$number

ip link add "pod$number" up master pods type veth peer name eth0 netns "$CNI_NETNS"
in_pod sh -c 'echo 1 >/proc/sys/net/ipv4/conf/all/route_localnet'
in_pod ip link set eth0 up
in_pod ip address add "$address/32" dev eth0 scope global
# These routes are more specific than lo's. The Services' addresses are the node's.
in_pod ip route add table local 127.254.0.0/24 dev eth0 src "$address"
in_pod ip route add table local "$SERVICES" dev eth0 src "$address"
cat <<JSON
{"cniVersion": "0.3.1", "interfaces": [{"name": "eth0", "sandbox": "$CNI_NETNS"}],
 "ips": [{"version": "4", "address": "$address/24", "interface": 0}]}
JSON
