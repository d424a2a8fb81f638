# TF Serving, which loads each new version in /data/out/serving by itself. It has no
# authentication, so the Service is reachable only from inside the cluster.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: intentrec-serving
spec:
  replicas: 2
  selector:
    matchLabels: {app: intentrec-serving}
  template:
    metadata:
      labels: {app: intentrec-serving}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsUser: 1000
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: serving
          image: tensorflow/serving:latest
          env:
            - {name: MODEL_NAME, value: intentrec}
          args: [--file_system_poll_wait_seconds=10]
          ports:
            - {name: grpc, containerPort: 8500}
            - {name: rest, containerPort: 8501}
          readinessProbe:
            httpGet: {path: /v1/models/intentrec/metadata, port: rest}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            limits: {cpu: "2", memory: 4Gi}  # Two versions are loaded while one takes over.
          volumeMounts:
            # Only `serving`: the rest of the folder holds a copy of the log. Run a round first.
            - {name: data, subPath: out/serving, mountPath: /models/intentrec, readOnly: true}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: intentrec}}
---
apiVersion: v1
kind: Service
metadata:
  name: intentrec-serving
spec:
  selector: {app: intentrec-serving}
  ports:
    - {name: grpc, port: 8500}
    - {name: rest, port: 8501}
