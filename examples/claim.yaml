# Keeps a hostname for the namespace that it is applied in.
apiVersion: claimkeeper.takoform.com/v1beta1
kind: HostnameClaim
metadata:
  name: www
spec:
  hostnames: [www.example.com]
  contact: "#web-oncall"
