apiVersion: batch/v1
kind: Job
metadata:
  name: admission-create
  annotations: {helm.sh/hook: "pre-install,pre-upgrade"}
spec:
  template:
    spec:
      restartPolicy: OnFailure
      nodeSelector: {kubernetes.io/os: linux}
      containers:
      - {name: create, image: example.com/certgen:1}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: controller
spec:
  replicas: 2
  selector:
    matchLabels: {app: controller}
  template:
    metadata:
      labels: {app: controller}
    spec:
      nodeSelector: {kubernetes.io/os: linux}
      containers:
      - name: controller
        image: example.com/controller:1
        resources:
          requests: {cpu: 100m, memory: 90Mi}
