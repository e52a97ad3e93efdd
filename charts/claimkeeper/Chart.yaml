apiVersion: v2
name: claimkeeper
description: An admission webhook that gives a hostname one holder and a queue one consumer, even under races
type: application
version: 0.4.0
appVersion: 0.4.0
# Match conditions on webhooks are stable from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [admission, webhook, takoform]
