- id: compatgate-audit
  name: compatgate audit
  description: Checks that the images in Kubernetes manifests can run on your nodes.
  language: python
  # A commit may change only Services or ConfigMaps.
  entry: compatgate audit --allow-empty
  args: [--features, nodes.yaml]
  types_or: [yaml, json]
  # One process looks each image up once, and sees the policies beside the workloads.
  require_serial: true
