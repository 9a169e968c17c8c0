image:
  # No image is published: build and push one with `make image`, and name it here.
  repository: addon-scheduler
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The plugin's arguments. docs/configuration.md describes each field.
args:
  pools: []
  addons: []
  trustPodLabel: true
  writeTolerations: true

rescue:
  # Add tolerations to add-ons that are Unschedulable under any scheduler.
  enabled: true

routing:
  # Give marked pods our schedulerName at creation. auto does so where the cluster serves
  # MutatingAdmissionPolicy v1. `helm template` sees no cluster, so there say true or false.
  enabled: auto
  # Also route pods with a positive priority that may preempt. The default scheduler cannot see our
  # nominations, and may give away the room that we preempt for.
  preemptingPods: false

# Admission policies that confine the account. Turn one off if a mutating webhook adds to our requests.
confinement:
  updates: true
  bindings: true

replicas: 2
clientConnection:
  qps: 200
  burst: 400
# Keep Lease renewals from queueing behind our other calls in a busy API server.
flowSchema: true
resources:
  requests:
    cpu: 100m
    memory: 256Mi
priorityClassName: system-cluster-critical
# GKE admits critical pods outside kube-system only under a ResourceQuota that names their class.
criticalPodsQuota: false
# Added to the tolerations of every configured pool.
tolerations: []
# Added to kubernetes.io/os: linux.
nodeSelector: {}
podLabels: {}
podAnnotations: {}
# More flags of kube-scheduler, such as --v=2.
extraArgs: []

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
