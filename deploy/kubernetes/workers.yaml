# Two machines that train together, for the setting
#   training.workers: [intentrec-worker-0.intentrec-worker:2222, intentrec-worker-1.intentrec-worker:2222]
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: intentrec-worker
spec:
  replicas: 2
  serviceName: intentrec-worker
  selector:
    matchLabels: {app: intentrec-worker}
  template:
    metadata:
      labels: {app: intentrec-worker}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        fsGroup: 1000
        # Or each mount would change every file's ctime, and the whole log would look changed.
        fsGroupChangePolicy: OnRootMismatch
      containers:
        - name: worker
          image: intentrec:0.2.0  # Yours, built from the Dockerfile.
          args: [worker, /data/out, $(INDEX)]
          env:
            - name: INDEX
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            limits: {cpu: "8", memory: 16Gi}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: intentrec}}
---
apiVersion: v1
kind: Service
metadata:
  name: intentrec-worker
spec:
  clusterIP: None
  selector: {app: intentrec-worker}
---
# TensorFlow's servers run whatever they are sent, so only the workers may reach one another.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: intentrec-worker
spec:
  podSelector:
    matchLabels: {app: intentrec-worker}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: intentrec-worker}
