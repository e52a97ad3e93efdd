"""Manifests on disk: reading, checking, fixing and drawing.

Each subpackage imports only those before it: `text`, `read`, `repository`, `judge`, `live`. Only
`live` talks to a cluster.
"""
