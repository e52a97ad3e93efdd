#!/usr/bin/env bash
# Makes new user, mount, network, process, UTS and IPC namespaces fit for a node, then runs COMMAND.
# Usage: prepare.sh TOOLS COMMAND...
set -euo pipefail
tools=$1
shift
here=$(dirname "$0")

mount --no-mtab -t overlay overlay -o "lowerdir=$tools:/usr" /usr
export PATH=/usr/sbin:/usr/bin
for folder in /run /var/lib /var/log; do
  mount --no-mtab -t tmpfs tmpfs "$folder"
done

# Root in here may be the machine's root, and a kubelet would change the kernel's settings and its
# cgroups. Only the settings of the network are this namespace's own.
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
under_sys=$(findmnt --submounts --list --noheadings --output TARGET /sys)
for folder in /proc/sys $under_sys; do
  mount -o remount,bind,ro "$folder"
done
mount --make-rshared /

# The node is 127.254.0.1, and its Pods are the rest of that /24. A route in the table `local` takes
# them away from lo.
ip link set lo up
# A bridge with no hardware address of its own would change it as Pods come and go.
ip link add pods up address 02:00:00:00:00:01 type bridge
echo 1 >/proc/sys/net/ipv4/conf/all/route_localnet
ip address add 127.254.0.1/32 dev pods scope global
ip route add table local 127.254.0.0/24 dev pods src 127.254.0.1

mkdir -p /run/cni/bin
install "$here/cni.sh" /run/cni/bin/pods
install "$here/cni.sh" /run/cni/bin/loopback
echo '{"cniVersion": "0.3.1", "name": "pods", "type": "pods"}' >/run/cni/pods.conf
echo 1 >/run/cni/last-address

exec "$@"
