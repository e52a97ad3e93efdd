# Prepares claims for a rollback to 0.3.0, which would drop `ownNameOnly` and `paths`, and so open
# a zone for any name. It closes such a zone, and ends each loan of a path.
#
#   kubectl get hostnameclaims,clusterhostnameclaims -A -o json | jq -f examples/rollback.jq \
#     | kubectl replace -f -
.items |= map(
  select(.spec.openTo.ownNameOnly or .spec.paths)
  # Without its version, so that a write of its status meanwhile is no conflict.
  | del(.spec.paths, .metadata.resourceVersion)
  | if .spec.openTo.ownNameOnly then del(.spec.openTo) else . end
)
