# Turns the output of `kubectl get -o json` into a list to restore. See docs/operating.md.

def is_claim: .kind | endswith("HostnameClaim");
def reference: [.metadata.namespace // empty, .metadata.name] | join("/");
# The wildcards above a hostname, the nearest first.
def wildcards: split(".") | (if .[0] == "*" then .[1:] else . end)
  | range(1; length + 1) as $n | ["*"] + .[$n:] | join(".");

# Each object comes after those that it may rest on. For claims, that is from general to specific.
def place:
  if .kind == "Namespace" then [0]
  elif .kind == "ModuleWorker" or .kind == "AtLeastOnceQueue" then [1]
  elif is_claim then
    [2, (.spec.hostnames | map(split(".") | [length, .[0] != "*"]) | min), .kind == "HostnameClaim"]
  else [3] end;

# A claim that is stored beneath another namespace's may lack the annotation that a new one needs.
def name_lenders($by_hostname):
  .metadata.namespace as $own
  | [ .spec.hostnames[]
      | first(
          ($by_hostname[.] // [] | map(select(.kind != "HostnameClaim"))), $by_hostname[wildcards]
          | select(length > 0)
        )[]
    ] as $nearest
  | if any($nearest[]; .kind == "HostnameClaim" and .metadata.namespace != $own) then
      .metadata.annotations["claimkeeper.takoform.com/claims"]
        //= ($nearest | map(reference) | unique | join(","))
    else . end;

.items |= (
  # Leave out what was being deleted, and what had lost a conflict or broke another rule.
  map(select(
    .metadata.deletionTimestamp == null
    and all(.status.conditions[]?; .type != "Stalled" or .status != "True")
  ))
  # An object that changed after its status was written goes last, so it displaces no holder.
  | sort_by((.status.observedGeneration // .metadata.generation) != .metadata.generation, place)
  | (reduce (.[] | select(is_claim)) as $claim ({}; .[$claim.spec.hostnames[]] += [$claim])) as $claims
  | map(if .kind == "HostnameClaim" then name_lenders($claims) else . end)
  # An owner's uid would be wrong in the new cluster, and the garbage collector would act on it.
  | map(del(.status) | .metadata |= ({name, namespace, labels, annotations} | map_values(values)))
)
