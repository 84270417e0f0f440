# A Flink session cluster on Kubernetes. Beside each TaskManager runs a pool of birdseg workers. See docs/flink.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: birdseg-flink
data:
  # Only file names and models pass through Java, so it needs little memory.
  # By default each slot would reserve 16 MB of network buffers for each output of a step, and run out.
  # Without a restart strategy, one lost worker ends a batch job. This one gives up after ten failures in a row.
  FLINK_PROPERTIES: |
    jobmanager.rpc.address: birdseg-jobmanager
    jobmanager.memory.process.size: 2g
    blob.server.port: 6124
    taskmanager.memory.process.size: 3g
    taskmanager.numberOfTaskSlots: 4
    taskmanager.network.sort-shuffle.min-buffers: 64
    restart-strategy.type: exponential-delay
    restart-strategy.exponential-delay.attempts-before-reset-backoff: 10
    restart-strategy.exponential-delay.reset-backoff-threshold: 1 h
---
apiVersion: v1
kind: Service
metadata:
  name: birdseg-jobmanager
spec:
  selector: {app: birdseg-jobmanager}
  ports:
    - {name: rpc, port: 6123}
    - {name: blob, port: 6124}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: birdseg-jobmanager
spec:
  replicas: 1
  selector:
    matchLabels: {app: birdseg-jobmanager}
  template:
    metadata:
      labels: {app: birdseg-jobmanager}
    spec:
      containers:
        - name: jobmanager
          image: flink:2.1.3-java21
          args: [jobmanager]
          envFrom:
            - configMapRef: {name: birdseg-flink}
          resources:
            requests: {cpu: 500m, memory: 2Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: birdseg-taskmanager
spec:
  replicas: 2
  selector:
    matchLabels: {app: birdseg-taskmanager}
  template:
    metadata:
      labels: {app: birdseg-taskmanager}
    spec:
      # The workers read the archive and write the lake as this account.
      serviceAccountName: birdseg
      containers:
        - name: taskmanager
          image: flink:2.1.3-java21
          args: [taskmanager]
          envFrom:
            - configMapRef: {name: birdseg-flink}
          resources:
            requests: {cpu: 250m, memory: 3Gi}
        - name: workers
          image: birdseg-image
          args: [--worker_pool]
          resources:
            requests: {cpu: 4, memory: 4Gi}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: birdseg
---
# Flink and the worker pools run any code that they are sent, so only these pods may reach one another.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: birdseg-flink
spec:
  podSelector: &flink
    matchExpressions:
      - {key: app, operator: In, values: [birdseg-jobmanager, birdseg-taskmanager]}
  ingress:
    - from:
        - podSelector: *flink
