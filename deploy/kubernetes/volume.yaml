# Holds the logs and the output folder, where there is no bucket. User 1000 must be able to write it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: intentrec
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 100Gi
