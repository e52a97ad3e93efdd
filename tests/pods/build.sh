#!/usr/bin/env bash
# Builds the Dockerfile and a pause image. Run it in user and mount namespaces of its own.
# Usage: build.sh TOOLS BASE_NAME BASE_FILES CA_BUNDLE OUT, in the repository's root.
set -euo pipefail
tools=$1 base_name=$2 base_files=$3 ca_bundle=$4 out=$5

mount --no-mtab -t overlay overlay -o "lowerdir=$tools:/usr" /usr
# Whatever buildah writes is then gone with the namespace. /run stays: resolv.conf may lead there.
for folder in /var/cache /var/lib /var/tmp; do
  mount --no-mtab -t tmpfs tmpfs "$folder"
done
unset "${!XDG_@}"
export HOME=/var/lib TMPDIR=/var/tmp XDG_RUNTIME_DIR=/var/tmp BUILDAH_ISOLATION=chroot
buildah() {
  command buildah --root=/var/lib/images --runroot=/var/tmp/images --storage-driver=overlay "$@"
}
# No image is pulled, so the policy has only local ones to accept.
echo '{"default": [{"type": "insecureAcceptAnything"}]}' >/var/tmp/policy.json
policy=--signature-policy=/var/tmp/policy.json

base=$(buildah from "$policy" scratch)
buildah copy --quiet "$base" "$base_files" /
buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin "$base"
buildah commit "$policy" --quiet "$base" "$base_name"

buildah build "$policy" --pull=never --network=host --tag localhost/claimkeeper:built \
  --volume "$ca_bundle:/etc/ssl/certs/ca-certificates.crt:ro" .
buildah push "$policy" --quiet localhost/claimkeeper:built \
  "docker-archive:$out/claimkeeper.tar:localhost/claimkeeper:built"

pause=$(buildah from "$policy" scratch)
buildah copy --quiet "$pause" "$(command -v catatonit)" /pause
buildah config --entrypoint '["/pause", "-P"]' --user 65535:65535 "$pause"
buildah commit "$policy" --quiet "$pause" "docker-archive:$out/pause.tar:localhost/pause:built"
