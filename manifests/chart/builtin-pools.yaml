# The plugin's built-in pools, for the scheduler's own pods and its admission policy.
# TestChartKnowsTheBuiltInPools keeps this the same as the plugin's defaults.
system:
  name: system
  nodeSelectors:
  - matchLabels: {kubernetes.azure.com/mode: system}
  - matchLabels: {karpenter.sh/nodepool: system}
  taints:
  - {key: CriticalAddonsOnly}
spot:
  name: spot
  nodeSelectors:
  - matchLabels: {kubernetes.azure.com/priority: spot}
  - matchLabels: {kubernetes.azure.com/scalesetpriority: spot}
  - matchLabels: {eks.amazonaws.com/capacityType: SPOT}
  - matchLabels: {karpenter.sh/capacity-type: spot}
  - matchLabels: {cloud.google.com/gke-spot: "true"}
  - matchLabels: {cloud.google.com/gke-preemptible: "true"}
  - matchLabels: {oci.oraclecloud.com/oke-is-preemptible: "true"}
  - matchLabels: {node-role.kubernetes.io/spot-worker: "true"}
  - matchExpressions: [{key: machine.openshift.io/interruptible-instance, operator: Exists}]
  taints:
  - {key: kubernetes.azure.com/scalesetpriority, value: spot, effect: NoSchedule}
  - {key: cloud.google.com/gke-spot, value: "true", effect: NoSchedule}
  - {key: cloud.google.com/gke-preemptible, value: "true", effect: NoSchedule}
  - {key: oci.oraclecloud.com/oke-is-preemptible, effect: NoSchedule}
